//! Unquoted scalars by the YAML 1.1 rules that kubectl and Helm follow.

use serde_json::Number;

use crate::json::Json;

/// The null, boolean or number that an unquoted scalar means. `None` if the text is an ordinary string.
pub fn resolve(text: &str) -> Option<Json<'static>> {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Some(Json::Null),
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => Some(Json::Bool(true)),
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => Some(Json::Bool(false)),
        _ if text.starts_with("._") => None,
        _ if text.starts_with(|c: char| c.is_ascii_digit() || matches!(c, '-' | '+' | '.')) => {
            if text.contains('_') { number(&text.replace('_', "")) } else { number(text) }.map(Json::Number)
        }
        _ => None,
    }
}

fn number(text: &str) -> Option<Number> {
    let (sign, unsigned) =
        text.strip_prefix('-').map_or((1, text.strip_prefix('+').unwrap_or(text)), |rest| (-1, rest));
    let (radix, digits) = [("0x", 16), ("0X", 16), ("0o", 8), ("0O", 8), ("0b", 2), ("0B", 2), ("0", 8)]
        .into_iter()
        .find_map(|(prefix, radix)| Some((radix, unsigned.strip_prefix(prefix).filter(|rest| !rest.is_empty())?)))
        .unwrap_or((10, unsigned));
    // `from_str_radix` would accept a second sign, as in `0+1`.
    let magnitude = u64::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'));
    let integer = magnitude.and_then(|magnitude| Number::from_i128(sign * i128::from(magnitude)));
    integer.or_else(|| Number::from_f64(text.parse().ok()?))
}
