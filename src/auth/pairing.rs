//! Browsers that were paired by a one-time code.

use serde::{Deserialize, Serialize};

use super::{Caller, tokens};
use crate::{
    base::{Code, Error, MINUTE, Result, Time, digest},
    context::{Context, address},
    say,
    settings::random_token,
    store::Record,
};

const CODE_LIFE: i64 = 15 * MINUTE;

/// What a browser gets for its code. Browsers send a localhost cookie to every port, so the cookie only lets it
/// look; a change needs the key too, which the page keeps where no other origin can read it.
#[derive(Debug)]
pub struct Pairing {
    pub cookie: String,
    pub key: String,
}

#[derive(Serialize, Deserialize)]
struct PairingCode {
    expires: Time,
}

impl Record for PairingCode {
    const KIND: &str = "local:code";
    const IS_NEWS: bool = false;
}

#[derive(Serialize, Deserialize)]
struct Browser {
    key: String,
}

impl Record for Browser {
    const KIND: &str = "local:browser";
    const IS_NEWS: bool = false;
}

/// The store holds only digests, keyed with this machine's token, so rotating that token voids them all.
fn sealed(context: &Context, secret: &str) -> Result<String> {
    Ok(digest([tokens::token(context, Caller::Person)?.as_str(), secret]))
}

pub fn pairing_code(context: &Context) -> Result<String> {
    let code = random_token();
    context.store.write(|tx| {
        let now = tx.now;
        for (name, _) in tx.each::<PairingCode>()?.iter().filter(|(_, code)| code.expires < now) {
            tx.delete::<PairingCode>(name)?;
        }
        tx.put(&sealed(context, &code)?, &PairingCode { expires: now + CODE_LIFE })
    })?;
    Ok(code)
}

pub fn pair(context: &Context, code: &str) -> Result<Pairing> {
    let (code, pairing) = (sealed(context, code)?, Pairing { cookie: random_token(), key: random_token() });
    context.store.write(|tx| {
        if tx.get::<PairingCode>(&code)?.is_none_or(|code| code.expires < tx.now) {
            return Err(Error::forbidden(
                Code::BadPairingLink,
                say!("This link has been used, or has expired.", "このリンクは使用済みか、期限切れです。"),
            )
            .hint(say!("Run offpeak open for a new one.", "offpeak open で新しいリンクを作ってください。")));
        }
        tx.delete::<PairingCode>(&code)?;
        tx.put(&sealed(context, &pairing.cookie)?, &Browser { key: sealed(context, &pairing.key)? })
    })?;
    Ok(pairing)
}

/// Whether the cookie is a paired browser's, and, if a key is given, that browser's key.
pub fn is_paired(context: &Context, cookie: &str, key: Option<&str>) -> Result<bool> {
    let browser = context.store.read(|tx| tx.get::<Browser>(&sealed(context, cookie)?))?;
    let key = key.map(|key| sealed(context, key)).transpose()?;
    Ok(browser.is_some_and(|browser| key.is_none_or(|key| key == browser.key)))
}

/// A link that pairs one browser. The code is in the fragment, so a link preview cannot use it up.
pub fn pairing_link(context: &Context, for_phone: bool) -> Result<String> {
    let base = if for_phone { address::remote_url(context) } else { Some(address::local_url(context)) };
    let base = base.ok_or_else(|| {
        Error::conflict(
            Code::LoopbackOnly,
            say!("Only this machine can reach the page.", "ページはこのマシンからしか開けません。"),
        )
        .hint(say!(
            "Set public_url (Tailscale or a reverse proxy), or bind to 0.0.0.0 and restart.",
            "public_url を設定する（Tailscale やリバースプロキシ）か、bind を 0.0.0.0 にして再起動してください。"
        ))
    })?;
    Ok(format!("{base}/pair#{}", pairing_code(context)?))
}
