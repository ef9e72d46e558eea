//! Rewrites a regular expression in Go's syntax for the `regex` crate. The two syntaxes look alike, but some patterns
//! have another meaning and give no error.

use std::fmt::Write;

/// `None` if Go would refuse the expression, or if the `regex` crate has no equivalent.
pub(super) fn translated(source: &str) -> Option<String> {
    let (mut out, mut rest) = (String::new(), source);
    while let Some(next) = take(&mut rest) {
        match next {
            '\\' if rest.starts_with('Q') => {
                let (quoted, after) = rest[1..].split_once(r"\E").unwrap_or((&rest[1..], ""));
                (out, rest) = (out + &regex::escape(quoted), after);
            }
            '\\' if rest.starts_with(['b', 'B', 'A', 'z']) => write!(out, r"(?-u:\{})", take(&mut rest)?).ok()?,
            '\\' => out += &escape(&mut rest)?.text(),
            '[' => out += &class(&mut rest)?,
            // A brace that does not start a repetition count is a literal character.
            '{' => match rest.split_once('}').filter(|(count, _)| is_count(count)) {
                Some((count, after)) => (out, rest) = (out + "{" + count + "}", after),
                None => out += r"\{",
            },
            // Drop the group's name. Go accepts some names that the crate refuses, and nothing here needs the names.
            '(' if rest.starts_with("?P<") || rest.starts_with("?<") => {
                (out, rest) = (out + "(", rest.split_once('>')?.1)
            }
            other => out.push(other),
        }
    }
    Some(out)
}

enum Item {
    Character(char),
    Class(String),
}

impl Item {
    fn text(self) -> String {
        match self {
            Self::Character(character) => format!(r"\x{{{:x}}}", u32::from(character)),
            Self::Class(class) => class,
        }
    }
}

fn take(rest: &mut &str) -> Option<char> {
    let mut characters = rest.chars();
    let first = characters.next()?;
    *rest = characters.as_str();
    Some(first)
}

fn is_count(text: &str) -> bool {
    let is_number = |it: &str| it.bytes().all(|byte| byte.is_ascii_digit()) && (it == "0" || !it.starts_with('0'));
    let (least, most) = text.split_once(',').unwrap_or((text, ""));
    !least.is_empty() && is_number(least) && is_number(most)
}

/// Reads what follows a backslash.
fn escape(rest: &mut &str) -> Option<Item> {
    let whole = *rest;
    let letter = take(rest)?;
    let negation = if letter.is_ascii_uppercase() { "^" } else { "" };
    let mut argument = |length: usize| {
        let (argument, after) = match rest.strip_prefix('{') {
            Some(braced) => braced.split_once('}')?,
            None => rest.split_at_checked(length)?,
        };
        *rest = after;
        Some(argument)
    };
    Some(match letter {
        // In Go these are ASCII only.
        'd' | 'D' => Item::Class(format!("[{negation}0-9]")),
        's' | 'S' => Item::Class(format!(r"[{negation}\t\n\f\r ]")),
        'w' | 'W' => Item::Class(format!("[{negation}0-9A-Za-z_]")),
        'p' | 'P' => Item::Class(match argument(1)? {
            name if name.starts_with('^') => format!(r"[{negation}\P{{{}}}]", &name[1..]),
            name => format!(r"[{negation}\p{{{name}}}]"),
        }),
        'x' => Item::Character(char::from_u32(u32::from_str_radix(argument(2)?, 16).ok()?)?),
        '0'..='7' => {
            let digits = whole.bytes().take(3).take_while(|byte| matches!(byte, b'0'..=b'7')).count();
            let (octal, after) = whole.split_at_checked(digits).filter(|_| letter == '0' || digits > 1)?;
            *rest = after;
            Item::Character(char::from_u32(u32::from_str_radix(octal, 8).ok()?)?)
        }
        _ if letter.is_ascii() && !letter.is_ascii_alphanumeric() => Item::Character(letter),
        _ => Item::Character("afnrtv".chars().zip("\x07\x0c\n\r\t\x0b".chars()).find(|(name, _)| *name == letter)?.1),
    })
}

/// Reads what follows a `[`. Go has no nested classes and no operators such as `&&`, so each character is written by
/// its code.
fn class(rest: &mut &str) -> Option<String> {
    let mut out = String::from("[");
    if let Some(after) = rest.strip_prefix('^') {
        (out, *rest) = (out + "^", after);
    }
    let item = |rest: &mut &str| match take(rest)? {
        '\\' => escape(rest),
        character => Some(Item::Character(character)),
    };
    loop {
        if let Some((name, after)) = rest.strip_prefix("[:").and_then(|named| named.split_once(":]")) {
            (out, *rest) = (out + "[:" + name + ":]", after);
        } else {
            let first = item(rest)?;
            let range =
                rest.strip_prefix('-').filter(|end| matches!(first, Item::Character(_)) && !end.starts_with(']'));
            out += &first.text();
            if let Some(end) = range {
                *rest = end;
                out = out + "-" + &item(rest)?.text();
            }
        }
        if let Some(after) = rest.strip_prefix(']') {
            *rest = after;
            return Some(out + "]");
        }
    }
}
