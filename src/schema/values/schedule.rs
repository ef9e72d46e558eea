//! A CronJob's schedule, as the API server's cron library reads it.

const SHORTHANDS: [&str; 7] = ["@yearly", "@annually", "@monthly", "@weekly", "@daily", "@midnight", "@hourly"];
/// For each field: its minimum, its maximum, and the names of its values, starting at the minimum.
const FIELDS: [(u32, u32, &str); 5] = [
    (0, 59, ""),
    (0, 23, ""),
    (1, 31, ""),
    (1, 12, "jan feb mar apr may jun jul aug sep oct nov dec"),
    (0, 6, "sun mon tue wed thu fri sat"),
];

pub(super) fn is_valid(schedule: &str) -> bool {
    if let Some(duration) = schedule.strip_prefix("@every ") {
        return duration == "0"
            || duration.ends_with(['s', 'm', 'h']) && duration.contains(|c: char| c.is_ascii_digit());
    }
    let fields: Vec<_> = schedule.split_whitespace().collect();
    let is_field =
        |(field, bounds): (&&str, _)| field.split(',').all(|range| range.is_empty() || is_range(range, bounds));
    SHORTHANDS.contains(&schedule) || fields.len() == FIELDS.len() && fields.iter().zip(FIELDS).all(is_field)
}

fn is_range(text: &str, (least, most, names): (u32, u32, &str)) -> bool {
    let (range, step) = text.split_once('/').unwrap_or((text, "1"));
    let (first, last) = range.split_once('-').unwrap_or((range, range));
    let value = |word: &str| {
        let named = names.split_whitespace().zip(least..).find(|(name, _)| name.eq_ignore_ascii_case(word));
        named.map(|(_, value)| value).or(word.parse().ok()).filter(|value| (least..=most).contains(value))
    };
    step.parse::<u64>().is_ok_and(|step| step > 0)
        && (matches!(first, "*" | "?") || value(first).zip(value(last)).is_some_and(|(first, last)| first <= last))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn five_fields_in_their_ranges_or_a_shorthand() {
        for schedule in ["0 3 * * *", "*/15 0-6,22 ? JAN-mar Sun", "5/10 * * * 1-5", "@daily", "@every 1h30m"] {
            assert!(is_valid(schedule), "{schedule}");
        }
        for schedule in
            ["0 3 * *", "0 0 3 * * *", "60 * * * *", "* * 0 * *", "* * * * 7", "*/0 * * * *", "5-1 * * * *", "@Daily"]
        {
            assert!(!is_valid(schedule), "{schedule}");
        }
    }
}
