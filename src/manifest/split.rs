//! Splits a stream into documents. Only one document is in memory at a time.

use std::io::{BufRead, BufReader, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;

use super::{Document, Position, Unreadable};

/// The API server accepts 3 MiB for one object. This limit leaves room for a `kind: List` of a whole cluster.
const MAX_DOCUMENT_BYTES: u64 = 64 << 20;
const BUFFER_BYTES: usize = 32 << 10;
const BOM: &[u8] = "\u{feff}".as_bytes();

/// Turns UTF-16 with a byte order mark, as PowerShell writes it, into UTF-8.
pub fn decoded(input: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new().utf8_passthru(true).build(input)
}

/// The documents of a stream. A broken document does not end the stream; a failed read does.
pub fn split(input: impl Read) -> impl Iterator<Item = Result<Document, Unreadable>> {
    Splitter {
        input: BufReader::with_capacity(BUFFER_BYTES, decoded(input)),
        separator: Vec::new(),
        lines_read: 0,
        ended: false,
        is_at_start: true,
        repaired: None,
        repaired_separator: None,
    }
}

struct Splitter<R> {
    input: R,
    /// The `---` line that ended the last document and starts the next.
    separator: Vec<u8>,
    lines_read: usize,
    ended: bool,
    /// kubectl has read no line of its next document yet: it is at the start of the stream, or just after a separator.
    is_at_start: bool,
    /// See [`Document::repaired`]. A repair in a separator belongs to the next document.
    repaired: Option<(usize, &'static str)>,
    repaired_separator: Option<(usize, &'static str)>,
}

impl<R: BufRead> Splitter<R> {
    /// Copies the buffered lines up to the first that may be a separator, a directive or a byte order mark.
    fn copy_ordinary_lines(&mut self, bytes: &mut Vec<u8>) -> std::io::Result<()> {
        let (buffered, mut length) = (self.input.fill_buf()?, 0);
        for end in memchr::memchr_iter(b'\n', buffered) {
            if matches!(buffered[length..], [b'-', b'-', ..] | [b'%' | 0xEF, ..]) {
                break;
            }
            (length, self.is_at_start) = (end + 1, false);
            self.lines_read += 1;
        }
        bytes.extend_from_slice(&buffered[..length]);
        self.input.consume(length);
        Ok(())
    }

    fn read_document(&mut self) -> Result<Vec<u8>, String> {
        let mut bytes = std::mem::take(&mut self.separator);
        let mut after_directive = false;
        self.repaired = self.repaired_separator.take();
        loop {
            if !after_directive {
                self.copy_ordinary_lines(&mut bytes).map_err(|error| error.to_string())?;
            }
            let start = bytes.len();
            let room = (MAX_DOCUMENT_BYTES + 1).saturating_sub(start as u64);
            let length =
                (&mut self.input).take(room).read_until(b'\n', &mut bytes).map_err(|error| error.to_string())?;
            if bytes.len() as u64 > MAX_DOCUMENT_BYTES {
                return Err(format!("the document is larger than {} MiB", MAX_DOCUMENT_BYTES >> 20));
            }
            if length == 0 {
                self.ended = true;
                return Ok(bytes);
            }
            self.lines_read += 1;
            let mut repaired = None;
            // Files joined with `cat` have byte order marks in the middle too.
            if bytes[start..].starts_with(BOM) {
                bytes.drain(start..start + BOM.len());
                repaired =
                    (!self.is_at_start).then_some("there is a byte order mark in the middle of the file: remove it");
            }
            // kubectl reads `---#` as a separator and a comment. A YAML parser would read it as text, so insert a
            // space.
            if bytes[start..].starts_with(b"---#") {
                bytes.insert(start + 3, b' ');
                repaired = repaired.or(self.is_at_start.then_some("a space is missing after ---"));
            }
            let line = &bytes[start..];
            let is_separator =
                line.strip_prefix(b"---").is_some_and(|rest| rest.first().is_none_or(u8::is_ascii_whitespace));
            self.is_at_start = is_separator && !self.is_at_start;
            if is_separator && start > 0 && !after_directive {
                self.repaired_separator = repaired.map(|reason| (0, reason));
                self.separator = bytes.split_off(start);
                return Ok(bytes);
            }
            self.repaired = self.repaired.or(repaired.map(|reason| (start, reason)));
            after_directive = line.starts_with(b"%") || after_directive && matches!(line.trim_ascii(), [] | [b'#', ..]);
        }
    }
}

impl<R: BufRead> Iterator for Splitter<R> {
    type Item = Result<Document, Unreadable>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.ended {
            return None;
        }
        let first_line = self.lines_read + usize::from(self.separator.is_empty());
        Some(match self.read_document() {
            Ok(bytes) => decode(bytes, first_line).map(|document| Document { repaired: self.repaired, ..document }),
            Err(reason) => {
                self.ended = true;
                Err(Unreadable { position: Position { line: first_line, column: 1 }, reason })
            }
        })
    }
}

fn decode(bytes: Vec<u8>, first_line: usize) -> Result<Document, Unreadable> {
    let (text, bad_offset) = match String::from_utf8(bytes) {
        Ok(text) => {
            // A NUL is a sign of UTF-16 without a byte order mark.
            let nul = text.find('\0');
            (text, nul)
        }
        Err(error) => (String::from_utf8_lossy(error.as_bytes()).into_owned(), Some(error.utf8_error().valid_up_to())),
    };
    let document = Document { first_line, ..Document::new(text) };
    match bad_offset {
        None => Ok(document),
        Some(offset) => Err(Unreadable {
            position: document.locate(offset).0,
            reason: "this is neither UTF-8 nor UTF-16 with a byte order mark: save the file as UTF-8".into(),
        }),
    }
}
