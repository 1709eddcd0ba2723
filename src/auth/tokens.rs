//! The two tokens: the person's, and the one for agents.

use std::path::PathBuf;

use subtle::ConstantTimeEq;

use super::Caller;
use crate::{
    base::Result,
    context::Context,
    settings::{random_token, replace_file},
};

impl Caller {
    fn token_file(self) -> &'static str {
        match self {
            Self::Person => "token",
            Self::Agent => "agent-token",
        }
    }
}

pub fn token(context: &Context, caller: Caller) -> Result<String> {
    context.home.secret(caller.token_file())
}

/// A new token. For the person's, every browser has to pair again.
pub fn rotate_token(context: &Context, caller: Caller) -> Result<String> {
    replace_file(&context.home.private.join(caller.token_file()), random_token().as_bytes())?;
    agent_header_file(context)?;
    context.store.announce();
    token(context, caller)
}

/// A private file from which `curl -H @FILE` reads the agent's token.
pub fn agent_header_file(context: &Context) -> Result<PathBuf> {
    let path = context.home.private.join("agent-header");
    replace_file(&path, format!("Authorization: Bearer {}\n", token(context, Caller::Agent)?).as_bytes()).map(|()| path)
}

/// Whose token this is.
pub fn bearer(context: &Context, given: &str) -> Option<Caller> {
    let matches = |caller: &Caller| {
        token(context, *caller).is_ok_and(|own| !own.is_empty() && own.as_bytes().ct_eq(given.as_bytes()).into())
    };
    [Caller::Agent, Caller::Person].into_iter().find(matches)
}
