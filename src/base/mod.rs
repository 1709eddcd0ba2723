//! The vocabulary that every layer shares: bilingual text, errors, limits and typed input.

mod code;
mod error;
pub mod limits;
pub mod log;
pub mod panics;
mod text;
pub mod time;
pub mod typed;

pub use code::Code;
pub use error::{Cause, Error, Kind, Result};
pub use text::{Lang, Text, clip, first_line, named, printable, shell_word};
pub use time::{DAY, HOUR, MINUTE, Time, clock, duration, rfc3339, timestamp};

/// For `skip_serializing_if`, which keeps stored rows small.
pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// A hexadecimal digest of `parts`, of which callers keep as much as they need.
pub fn digest<P: AsRef<[u8]>>(parts: impl IntoIterator<Item = P>) -> String {
    use sha2::Digest;
    let mut hasher = sha2::Sha256::new();
    for part in parts {
        hasher.update(part);
        hasher.update([0]);
    }
    hasher.finalize().as_chunks().0.iter().map(|half| format!("{:032x}", u128::from_be_bytes(*half))).collect()
}

/// Whether a host's name or address means this machine.
pub fn is_loopback_host(host: &str) -> bool {
    host.eq_ignore_ascii_case("localhost")
        || host.trim_matches(['[', ']']).parse::<std::net::IpAddr>().is_ok_and(|ip| ip.is_loopback())
}

/// A request to such a URL must not go through a proxy.
pub fn is_loopback_url(url: &str) -> bool {
    reqwest::Url::parse(url).is_ok_and(|url| url.host_str().is_some_and(is_loopback_host))
}

/// Our locks guard nothing that a panic elsewhere could leave half made.
pub fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
