//! Tells whether two values are spellings of the same thing.

use jiff::SignedDuration;

use crate::json::Json;

const SUFFIXES: [(&str, f64); 15] = [
    ("Ki", 1024.0),
    ("Mi", 1_048_576.0),
    ("Gi", 1_073_741_824.0),
    ("Ti", 1_099_511_627_776.0),
    ("Pi", 1_125_899_906_842_624.0),
    ("Ei", 1_152_921_504_606_846_976.0),
    ("n", 1e-9),
    ("u", 1e-6),
    ("m", 1e-3),
    ("k", 1e3),
    ("M", 1e6),
    ("G", 1e9),
    ("T", 1e12),
    ("P", 1e15),
    ("E", 1e18),
];

/// Whether both are the same Kubernetes quantity, such as `1000m` and `1`. Kubernetes rounds those up to a
/// thousandth.
pub fn is_same_quantity(a: &Json<'_>, b: &Json<'_>) -> bool {
    matches!((quantity(a), quantity(b)), (Some(a), Some(b)) if (a - b).abs() < 0.000_999_9)
}

/// Whether both are the same quantity, or the same duration such as `1h` and `1h0m0s`, or differ only in letter
/// case, outer space or quotes.
pub fn has_same_meaning(a: &Json<'_>, b: &Json<'_>) -> bool {
    let durations = (a.text().parse::<SignedDuration>(), b.text().parse::<SignedDuration>());
    // Without a unit, `1.10` and `1.1` may be versions.
    let has_unit = [a, b].iter().any(|value| value.text().ends_with(char::is_alphabetic));
    has_unit && is_same_quantity(a, b)
        || matches!(durations, (Ok(a), Ok(b)) if a == b)
        || unquoted(a).trim().eq_ignore_ascii_case(unquoted(b).trim())
}

pub fn is_quantity(text: &str) -> bool {
    quantity(&Json::String(text.into())).is_some()
}

fn quantity(value: &Json<'_>) -> Option<f64> {
    let text = unquoted(value);
    let scaled = SUFFIXES.iter().find_map(|(suffix, factor)| Some((text.strip_suffix(suffix)?, *factor)));
    let (number, factor) = scaled.unwrap_or((&text, 1.0));
    Some(number.parse::<f64>().ok()? * factor)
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
