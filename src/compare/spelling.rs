//! Tells whether two values are spellings of the same thing.

use jiff::SignedDuration;

use crate::json::Json;
use crate::object::quantity;

/// Whether both values are the same Kubernetes quantity, such as `1000m` and `1`. Kubernetes rounds a quantity up to a
/// thousandth.
pub fn is_same_quantity(a: &Json<'_>, b: &Json<'_>) -> bool {
    matches!((quantity::of(a), quantity::of(b)), (Some(a), Some(b)) if (a - b).abs() < 0.000_999_9)
}

/// Whether the values mean the same. They may be the same quantity, or the same duration, such as `1h` and `1h0m0s`. Or
/// they may differ only in letter case, surrounding whitespace or quotes.
pub fn has_same_meaning(a: &Json<'_>, b: &Json<'_>) -> bool {
    let durations = (a.text().parse::<SignedDuration>(), b.text().parse::<SignedDuration>());
    // Without a unit, `1.10` and `1.1` may be versions.
    let has_unit = [a, b].iter().any(|value| value.text().ends_with(char::is_alphabetic));
    has_unit && is_same_quantity(a, b)
        || matches!(durations, (Ok(a), Ok(b)) if a == b)
        || unquoted(a).trim().eq_ignore_ascii_case(unquoted(b).trim())
}

pub fn is_duration(text: &str) -> bool {
    text.parse::<SignedDuration>().is_ok()
}

fn unquoted(value: &Json<'_>) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::manifest::yaml;

    #[test]
    fn spellings_of_one_value_are_told_from_different_values() {
        let compare = |pair: &str| {
            let pair = yaml(pair);
            let [a, b] = pair.items() else { panic!() };
            (is_same_quantity(a, b), has_same_meaning(a, b))
        };
        for pair in ["[1000m, 1]", "[0.5Gi, 512Mi]", "[0.1, 100m]", "[1e3, 1k]", "[1.1Gi, 1181116006400m]"] {
            assert_eq!(compare(pair), (true, true), "{pair}");
        }
        for pair in ["[1h, 1h0m0s]", "[90s, 1m30s]", "[tcp, TCP]", "[true, 'true']"] {
            assert_eq!(compare(pair), (false, true), "{pair}");
        }
        assert_eq!(compare("['1.10', '1.1']"), (true, false));
        for pair in ["[1m, 2m]", "[1G, 1Gi]", "[1h, 1m]", "[nan, inf]", "[a, b]"] {
            assert_eq!(compare(pair), (false, false), "{pair}");
        }
    }
}
