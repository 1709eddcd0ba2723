//! Keeps the machine from idle sleep, on mains power only. It does not beat a closed lid, and is never fatal.

use std::{
    fs,
    process::{Child, Command, Stdio},
};

use crate::base::log;

#[derive(Default)]
pub struct Awake(Option<Child>);

impl Awake {
    pub fn set(&mut self, wanted: bool) {
        match self.0.take() {
            Some(holder) if wanted && on_mains() => self.0 = Some(holder),
            // Waiting closes its input, which ends `cat`. So does our death.
            Some(mut holder) => {
                log::failure("letting the machine sleep", holder.wait());
            }
            None if wanted && on_mains() => {
                let words: &[&str] = if cfg!(target_os = "macos") {
                    &["caffeinate", "-s", "cat"]
                } else {
                    &["systemd-inhibit", "--what=idle:sleep", "--who=offpeak", "--why=A task runs or is due", "cat"]
                };
                let mut holder = Command::new(words[0]);
                self.0 = holder
                    .args(&words[1..])
                    .stdin(Stdio::piped())
                    .stdout(Stdio::null())
                    .stderr(Stdio::null())
                    .spawn()
                    .ok();
            }
            None => {}
        }
    }
}

impl Drop for Awake {
    fn drop(&mut self) {
        self.set(false);
    }
}

/// On macOS this is always true, since `caffeinate -s` itself holds only on mains power.
fn on_mains() -> bool {
    let supplies = fs::read_dir("/sys/class/power_supply").into_iter().flatten().flatten();
    !supplies.into_iter().any(|supply| {
        let says =
            |file: &str, word: &str| fs::read_to_string(supply.path().join(file)).is_ok_and(|text| text.trim() == word);
        // A mouse's battery has the scope "Device".
        says("status", "Discharging") && !says("scope", "Device")
    })
}
