//! Where the daemon listens, and the addresses at which its page is reached.

use super::Context;
use crate::{base::Result, settings::replace_file};

/// The port that the daemon listens on, else the one that it would.
pub fn port(context: &Context) -> u16 {
    if context.daemon_runs()
        && let Ok(noted) = std::fs::read_to_string(context.home.private.join("port"))
        && let Ok(port) = noted.parse()
    {
        return port;
    }
    context.settings().port
}

pub fn note_port(context: &Context, port: u16) -> Result<()> {
    replace_file(&context.home.private.join("port"), port.to_string().as_bytes())
}

pub fn local_url(context: &Context) -> String {
    match context.settings().bind.parse::<std::net::IpAddr>() {
        Ok(address) if !address.is_unspecified() => {
            format!("http://{}", std::net::SocketAddr::new(address, port(context)))
        }
        _ => format!("http://localhost:{}", port(context)),
    }
}

/// The page's address as a phone would reach it, if one can.
pub fn remote_url(context: &Context) -> Option<String> {
    let settings = context.settings();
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
        std::net::SocketAddr::new(if bound.is_unspecified() { own()? } else { bound }, port(context))
    ))
}
