use proptest::prelude::*;

use super::*;

fn home_with(text: &[u8]) -> (tempfile::TempDir, Home) {
    let dir = tempfile::tempdir().unwrap();
    let home = Home::at(dir.path()).unwrap();
    std::fs::write(&home.settings_file, text).unwrap();
    (dir, home)
}

#[test]
fn a_file_as_people_save_it_reads_like_a_clean_one() {
    let messy = "\u{feff}Hours = ['９:００－１７:００']\r\nAPPROVE = 'Ask'\r\n[Quota]\r\nfive-hour-cap = '６０％'\r\npacing = 'off'\r\n";
    let utf16: Vec<u8> = messy.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [messy.as_bytes(), &utf16] {
        let settings = Settings::load(&home_with(bytes).1).unwrap();
        assert_eq!(settings.problem, None);
        assert_eq!((&*settings.hours, &*settings.approve), ("09:00-17:00", "ask"));
        assert_eq!((settings.quota.five_hour_cap, settings.quota.pacing), (60.0, false));
    }
}

#[test]
fn edits_keep_comments_and_are_all_or_nothing() {
    let (_dir, home) = home_with(b"# mine\n[Quota]\nweekly-cap = 70 # why\n");
    assert!(Settings::set(&home, &[("quota.weekly_cap", Some("10")), ("port", Some("many"))]).is_err());
    Settings::set(&home, &[("quota.weekly_cap", Some("75%")), ("folders./a/b.c.check", Some("make"))]).unwrap();
    let text = std::fs::read_to_string(&home.settings_file).unwrap();
    assert_eq!(text, "# mine\n[Quota]\nweekly-cap = 75 # why\n\n[folders.\"/a/b.c\"]\ncheck = \"make\"\n");
}

#[test]
fn a_misspelt_key_is_named_with_the_likely_one() {
    let settings = Settings::load(&home_with(b"[quota]\nweekly_cpa = 5\n").1).unwrap();
    assert!(settings.expect_valid().unwrap_err().to_string().contains("Did you mean quota.weekly_cap?"));
}

#[test]
fn passwords_are_never_shown() {
    let (_dir, home) = home_with(b"database_url = 'postgres://me:hunter2@db/x'\n");
    let shown = Settings::load(&home).unwrap().get(&home, "database_url").unwrap().shown();
    assert_eq!(shown, "postgres://me:****@db/x");
    assert_eq!(
        Settings::set(&home, &[("database_url", Some(&shown))]).unwrap_err().code,
        crate::base::Code::MaskedValue
    );
    assert!(std::fs::read_to_string(&home.settings_file).unwrap().contains("hunter2"));
    let broken = Settings::load(&home_with(b"database_url = postgres://me:hunter2@db/x\n").1).unwrap_err();
    assert!(!broken.to_string().contains("hunter2") && broken.to_string().contains("line 1"));
}

proptest! {
    #![proptest_config(crate::testing::seeded(300))]

    #[test]
    fn what_a_key_accepts_it_reads_back(key in 0..KEYS.len(), typed in "[0-9０-９%:. ,-]{0,12}|\\PC{0,12}|on|ask") {
        if let Ok(value) = KEYS[key].read(&typed) {
            prop_assert_eq!(KEYS[key].read(&KEYS[key].show(&value)), Ok(value));
        }
    }
}
