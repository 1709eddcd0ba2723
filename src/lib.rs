//! offpeak runs Claude Code on the quota that you would not have used. `docs/architecture.md` has the map.
//!
//! Imports point one way, down this list.

#[cfg(not(any(target_os = "linux", target_os = "macos")))]
compile_error!("offpeak runs on Linux and macOS. On Windows, use WSL.");

// Doors
mod api;
pub mod cli;
mod http;
mod install;
mod mcp;
mod pull;
mod server;
mod web;

// Daemon
mod notify;
mod runner;

// Services
mod queue;
mod transfer;

// Shared by the services
mod auth;
mod context;
mod view;

// Adapters
mod agent;
mod delivery;
mod planner;
mod process;
mod settings;
mod store;
mod workspace;

// Rules
mod patrol;
pub mod quota;
mod schedule;
mod task;

mod base;

#[cfg(test)]
mod testing {
    use proptest::test_runner::{Config, RngSeed};

    /// Property tests draw the same cases at every run. `PROPTEST_CASES` asks for more.
    pub fn seeded(cases: u32) -> Config {
        let cases = std::env::var("PROPTEST_CASES").ok().and_then(|cases| cases.parse().ok()).unwrap_or(cases);
        Config { cases, rng_seed: RngSeed::Fixed(2999), failure_persistence: None, ..Config::default() }
    }
}
