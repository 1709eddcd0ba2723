use proptest::prelude::*;

use super::*;

fn hours(text: &str) -> Hours {
    text.parse().unwrap()
}

#[test]
fn every_spelling_prints_in_one_form() {
    for (text, shown) in [
        ("", "all day"),
        (" All Day ", "all day"),
        ("終日", "all day"),
        ("22時-7時", "22:00-07:00"),
        ("22時半〜7時5分", "22:30-07:05"),
        ("10pm-7am", "22:00-07:00"),
        ("12am - 12:30 pm", "00:00-12:30"),
        ("0-24", "all day"),
        ("8-20, 20-8", "all day"),
        ("9-17", "09:00-17:00"),
        ("9:00 – 17:30", "09:00-17:30"),
        ("22~7", "22:00-07:00"),
        ("22:00〜24:00", "22:00-24:00"),
        ("22-0", "22:00-24:00"),
        ("24:00-6", "00:00-06:00"),
        ("22:00-07:00, 12:00-13:00", "12:00-13:00, 22:00-07:00"),
        ("9-12、11-14", "09:00-14:00"),
    ] {
        assert_eq!(hours(text).to_string(), shown, "{text}");
    }
}

#[test]
fn an_error_names_the_bad_part() {
    for (text, part) in [
        ("9-17, night", "\"night\""),
        ("1-5pm", "\"1-5pm\""),
        ("9am-13pm", "\"13pm\""),
        ("9-25", "\"25\""),
        ("9:60-17", "\"9:60\""),
        ("9:5-17", "\"9:5\""),
        ("+9-17", "\"+9\""),
        ("9-24:01", "\"24:01\""),
        ("9-9", "\"9-9\""),
    ] {
        let error = text.parse::<Hours>().unwrap_err();
        assert!(error.contains(part), "{error}");
    }
}

#[test]
fn a_range_crosses_midnight_in_local_time() {
    let night = hours("22:00-07:00");
    assert!(night.allows(instant("2027-01-04T06:59:59+09:00"), &tokyo()));
    assert!(!night.allows(instant("2027-01-04T07:00+09:00"), &tokyo()));
    assert_eq!(night.next_start(instant("2027-01-04T18:43:20+09:00"), &tokyo()), instant("2027-01-04T22:00+09:00"));
}

#[test]
fn a_change_of_the_clocks_skips_or_repeats_a_range() {
    let next = |text, from| hours(text).next_start(instant(from), &new_york());
    assert_eq!(next("9-17", "2027-03-13T20:00-05:00"), instant("2027-03-14T09:00-04:00"));
    assert_eq!(next("2:30-4", "2027-03-14T01:00-05:00"), instant("2027-03-14T03:00-04:00"));
    assert_eq!(next("2:15-2:45", "2027-03-14T01:00-05:00"), instant("2027-03-15T02:15-04:00"));
    assert_eq!(next("1:00-1:30", "2027-11-07T01:45-04:00"), instant("2027-11-07T01:00-05:00"));
}

fn any_hours() -> impl Strategy<Value = Hours> {
    let range = (0..1440, 1..600).prop_map(|(start, length): (i32, i32)| {
        let end = (start + length) % 1440;
        format!("{}:{:02}-{}:{:02}", start / 60, start % 60, end / 60, end % 60)
    });
    prop::collection::vec(range, 1..4).prop_map(|ranges| hours(&ranges.join(",")))
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn what_is_printed_parses_back(allowed in any_hours()) {
        prop_assert_eq!(hours(&allowed.to_string()), allowed);
    }

    #[test]
    fn next_start_is_the_first_allowed_minute(allowed in any_hours(), autumn: bool, minute in 0..2880i64) {
        let now = instant(if autumn { "2027-11-06T00:00Z" } else { "2027-03-13T00:00Z" }) + minute * MINUTE;
        let zone = new_york();
        let first = (now..).step_by(60).find(|&at| allowed.allows(at, &zone));
        prop_assert_eq!(Some(allowed.next_start(now, &zone)), first);
    }

    #[test]
    fn allowed_time_adds_up(allowed in any_hours(), from in 0..1440i64, length in 0..3000i64) {
        let (from, zone) = (MONDAY + from * MINUTE, tokyo());
        let counted = (0..length).filter(|minute| allowed.allows(from + minute * MINUTE, &zone)).count();
        prop_assert_eq!(allowed.seconds_between(from, from + length * MINUTE, &zone), counted as i64 * MINUTE);
    }
}
