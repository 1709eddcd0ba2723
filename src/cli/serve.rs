//! Starting the daemon, and opening its page.

use std::{
    io::{IsTerminal, Write},
    process::{Command, Stdio},
    sync::Arc,
};

use qrcode::render::unicode::Dense1x2;
use serde_json::json;

use super::{args::Serve, output::Out};
use crate::{
    auth,
    base::{Code, Error, Result, Text},
    context::{Context, address},
    say, server,
};

pub fn serve(context: &Arc<Context>, options: &Serve, out: &mut Out) -> Result<()> {
    let served = server::serve(context, options.port, || {
        out.line(format_args!("offpeak is serving on {}", address::local_url(context)))?;
        if let Some(problem) = &context.settings().problem {
            eprintln!("The queue waits: {problem}");
        }
        let is_logged = options.no_link || std::fs::metadata("/dev/stdout").is_ok_and(|output| output.is_file());
        // A run could read a link from a log, and pair itself.
        let shown = if is_logged {
            out.line("To pair a browser, run: offpeak open")
        } else {
            show_link(context, options.no_open, out)
        };
        // A store that cannot be written must not keep the page, which says why, from being served.
        shown.or_else(|error| out.line(error))?;
        Ok(out.flush()?)
    })?;
    if served {
        return Ok(());
    }
    if options.no_open || options.no_link || options.port.is_some_and(|port| port != address::port(context)) {
        let url = address::local_url(context);
        return Err(Error::conflict(
            Code::DaemonRuns,
            say!("offpeak is already running, at {url}.", "offpeak はすでに {url} で動いています。"),
        )
        .hint(say!("offpeak open opens its page.", "offpeak open でページを開けます。")));
    }
    out.line("offpeak is already running.")?;
    show_link(context, false, out)
}

pub fn open(context: &Context, phone: bool, no_open: bool, out: &mut Out) -> Result<()> {
    if !context.daemon_runs() {
        return Err(Error::conflict(Code::NoDaemon, say!("No daemon is running.", "デーモンが動いていません。"))
            .hint(say!("Start one: offpeak serve", "offpeak serve で起動してください。")));
    }
    if !phone {
        return show_link(context, no_open, out);
    }
    let link = auth::pairing_link(context, true)?;
    let code = qrcode::QrCode::new(&link).map_err(|error| Error::failed(Code::Qr, Text::verbatim(error)))?;
    let picture = code.render::<Dense1x2>().dark_color(Dense1x2::Light).light_color(Dense1x2::Dark).build();
    out.either(&json!({ "url": link }), format_args!("{picture}\nScan this within 15 minutes, or open: {link}"))
}

fn show_link(context: &Context, no_open: bool, out: &mut Out) -> Result<()> {
    let link = auth::pairing_link(context, false)?;
    if !no_open && !out.json && std::io::stdout().is_terminal() {
        let mut opener = Command::new(if cfg!(target_os = "macos") { "open" } else { "xdg-open" });
        opener.arg(&link).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        // The browser may be its child, and must outlive a Ctrl-C meant for us.
        if let Ok(mut opener) = std::os::unix::process::CommandExt::process_group(&mut opener, 0).spawn() {
            std::thread::spawn(move || opener.wait());
        }
    }
    out.either(&json!({ "url": link }), format_args!("This link pairs a browser, once: {link}"))
}
