//! Parses `--register-url`. With a plain function for that, clap would quote a refused URL, password and all.

use std::ffi::OsStr;

use clap::builder::TypedValueParser;
use clap::error::ErrorKind;
use hyper::Uri;

#[derive(Clone)]
pub struct UrlParser;

impl TypedValueParser for UrlParser {
    type Value = Uri;

    fn parse_ref(&self, command: &clap::Command, _: Option<&clap::Arg>, text: &OsStr) -> Result<Uri, clap::Error> {
        // The API server takes neither a user nor a query, and its refusal would quote them.
        let url = text.to_str().filter(|text| !text.contains(['@', '?'])).and_then(|text| text.parse::<Uri>().ok());
        url.filter(|url| url.scheme_str() == Some("https") && url.host().is_some()).ok_or_else(|| {
            let message = "invalid value for '--register-url': expected an https URL with no query and with no user, \
                           such as https://127.0.0.1:8443";
            command.clone().error(ErrorKind::ValueValidation, message)
        })
    }
}
