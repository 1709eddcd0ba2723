//! The store and the service, through the real binary's doors.
//!
//! Every test gets a SQLite file, or a fresh database on the server that `OFFPEAK_TEST_POSTGRES` names:
//! `scripts/with-postgres cargo test --test suite`.

mod access;
mod contention;
mod crashes;
mod decisions;
mod desktop;
mod draining;
mod formats;
mod import;
mod in_place;
mod interruptions;
mod kept_work;
mod landing;
mod layout;
mod listing;
mod machines;
mod noticing;
mod patrols;
mod projects;
mod pull;
mod recovery;
mod retention;
mod runs;
mod stalls;
mod support;
mod tasks;
mod transfer;
mod trouble;
mod trust;
mod typing;
mod unusual_repositories;
mod upgrade;
mod workers;
mod workspaces;
