//! Who is calling: the two tokens, and browsers that were paired by a one-time code.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use subtle::ConstantTimeEq;

use super::Queue;
use crate::{
    base::{Code, Error, MINUTE, Result, Time, digest},
    say,
    settings::{random_token, replace_file},
    store::Record,
};

const CODE_LIFE: i64 = 15 * MINUTE;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Caller {
    Person,
    Agent,
}

impl Caller {
    fn token_file(self) -> &'static str {
        match self {
            Self::Person => "token",
            Self::Agent => "agent-token",
        }
    }
}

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

impl Queue {
    pub fn token(&self, caller: Caller) -> Result<String> {
        self.home.secret(caller.token_file())
    }

    /// A new token. For the person's, every browser has to pair again.
    pub fn rotate_token(&self, caller: Caller) -> Result<String> {
        replace_file(&self.home.private.join(caller.token_file()), random_token().as_bytes())?;
        self.agent_header_file()?;
        self.store.announce();
        self.token(caller)
    }

    /// A private file from which `curl -H @FILE` reads the agent's token.
    pub fn agent_header_file(&self) -> Result<PathBuf> {
        let path = self.home.private.join("agent-header");
        replace_file(&path, format!("Authorization: Bearer {}\n", self.token(Caller::Agent)?).as_bytes()).map(|()| path)
    }

    pub fn bearer(&self, token: &str) -> Option<Caller> {
        let matches = |caller: &Caller| {
            self.token(*caller).is_ok_and(|own| !own.is_empty() && own.as_bytes().ct_eq(token.as_bytes()).into())
        };
        [Caller::Agent, Caller::Person].into_iter().find(matches)
    }

    /// The store holds only digests, keyed with this machine's token, so rotating that token voids them all.
    fn sealed(&self, secret: &str) -> Result<String> {
        Ok(digest([self.token(Caller::Person)?.as_str(), secret]))
    }

    pub fn pairing_code(&self) -> Result<String> {
        let code = random_token();
        self.store.write(|tx| {
            let now = tx.now;
            tx.each::<PairingCode>()?
                .iter()
                .filter(|(_, code)| code.expires < now)
                .try_for_each(|(name, _)| tx.delete::<PairingCode>(name))?;
            tx.put(&self.sealed(&code)?, &PairingCode { expires: now + CODE_LIFE })
        })?;
        Ok(code)
    }

    pub fn pair(&self, code: &str) -> Result<Pairing> {
        let (code, pairing) = (self.sealed(code)?, Pairing { cookie: random_token(), key: random_token() });
        self.store.write(|tx| {
            if tx.get::<PairingCode>(&code)?.is_none_or(|code| code.expires < tx.now) {
                return Err(Error::forbidden(
                    Code::BadCode,
                    say!("This link has been used, or has expired.", "このリンクは使用済みか、期限切れです。"),
                )
                .hint(say!("Run offpeak open for a new one.", "offpeak open で新しいリンクを作ってください。")));
            }
            tx.delete::<PairingCode>(&code)?;
            tx.put(&self.sealed(&pairing.cookie)?, &Browser { key: self.sealed(&pairing.key)? })
        })?;
        Ok(pairing)
    }

    /// Whether the cookie is a paired browser's, and, if a key is given, that browser's key.
    pub fn is_paired(&self, cookie: &str, key: Option<&str>) -> Result<bool> {
        let browser = self.store.read(|tx| tx.get::<Browser>(&self.sealed(cookie)?))?;
        let key = key.map(|key| self.sealed(key)).transpose()?;
        Ok(browser.is_some_and(|browser| key.is_none_or(|key| key == browser.key)))
    }

    /// The port that the daemon listens on, else the one that it would.
    pub fn port(&self) -> u16 {
        let noted = std::fs::read_to_string(self.home.private.join("port")).ok().filter(|_| self.daemon_runs());
        noted.and_then(|port| port.parse().ok()).unwrap_or(self.settings().port)
    }

    pub fn note_port(&self, port: u16) -> Result<()> {
        replace_file(&self.home.private.join("port"), port.to_string().as_bytes())
    }

    pub fn local_url(&self) -> String {
        match self.settings().bind.parse::<std::net::IpAddr>() {
            Ok(address) if !address.is_unspecified() => {
                format!("http://{}", std::net::SocketAddr::new(address, self.port()))
            }
            _ => format!("http://localhost:{}", self.port()),
        }
    }

    /// The page's address as a phone would reach it, if one can.
    pub fn remote_url(&self) -> Option<String> {
        let settings = self.settings();
        if !settings.public_url.is_empty() {
            return Some(settings.public_url.trim_end_matches('/').to_owned());
        }
        let bound = settings.bind.parse::<std::net::IpAddr>().ok().filter(|address| !address.is_loopback())?;
        let own = || {
            let interfaces = if_addrs::get_if_addrs().ok()?.into_iter();
            interfaces.map(|interface| interface.ip()).find(|address| address.is_ipv4() && !address.is_loopback())
        };
        Some(format!(
            "http://{}",
            std::net::SocketAddr::new(if bound.is_unspecified() { own()? } else { bound }, self.port())
        ))
    }

    /// A link that pairs one browser. The code is in the fragment, so a link preview cannot use it up.
    pub fn pairing_link(&self, for_phone: bool) -> Result<String> {
        let base = if for_phone { self.remote_url() } else { Some(self.local_url()) };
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
        Ok(format!("{base}/pair#{}", self.pairing_code()?))
    }
}
