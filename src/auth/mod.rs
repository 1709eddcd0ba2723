//! Who is calling, and what they may do.

mod pairing;
mod rights;
mod tokens;

pub use self::{
    pairing::{is_paired, pair, pairing_link},
    rights::{Caller, Deed, needs_person},
    tokens::{agent_header_file, bearer, rotate_token, token},
};
