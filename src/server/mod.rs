//! The daemon: one HTTP server for the page, the API, the pull API and MCP, with the runner and maintenance beside it.

mod guard;
mod peer;

use std::{
    fs::File,
    io,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, TcpListener},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use axum::{Router, extract::DefaultBodyLimit, routing::get};
use jiff::tz::TimeZone;
use rustix::process::{Resource, Rlimit};
use tokio::signal::unix::{SignalKind, signal};
use tower_http::compression::{CompressionLayer, CompressionLevel};

use self::peer::Peer;
use crate::{
    api, auth,
    base::{Code, Error, Result, limits, log, panics, time},
    context::{Context, DAEMON_LOCK, LANDING_LOCK, address},
    mcp, notify, pull,
    runner::{Runner, maintenance, supervise},
    say,
    schedule::{Stall, Wait},
    web,
};

/// Serves until a signal asks it to stop. `ready` is called once requests are answered.
/// Returns false at once if this home has a daemon already.
pub fn serve(context: &Arc<Context>, port: Option<u16>, ready: impl FnOnce() -> Result<()>) -> Result<bool> {
    let Some(_format_lock) = take_lock(context, &Context::format_lock())? else { return Ok(false) };
    let Some(_lock) = take_lock(context, DAEMON_LOCK)? else {
        let why = Wait::Stalled(Stall::OutdatedDaemon).explain(time::now(), &TimeZone::UTC);
        return Err(Error::conflict(Code::DaemonRuns, why.text));
    };
    context.become_daemon();
    let settings = context.settings();
    let listeners = listen(&settings.bind, port.unwrap_or(settings.port))?;
    address::note_port(context, listeners[0].local_addr()?.port())?;
    auth::agent_header_file(context)?;
    allow_many_files();

    let stop = Arc::new(AtomicBool::new(false));
    let mut runner = Runner::new(context.clone(), stop.clone())?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().max_blocking_threads(32).build()?;
    let _entered = runtime.enter();
    // Not SIGHUP: listening for it would undo `nohup`.
    let (mut term, mut int) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let app = routes(context).into_make_service_with_connect_info::<Peer>();
    let mut servers = tokio::task::JoinSet::new();
    for listener in listeners {
        listener.set_nonblocking(true)?;
        servers.spawn(axum::serve(tokio::net::TcpListener::from_std(listener)?, app.clone()).into_future());
    }
    supervise::spawn(context, |context| context.listen());
    supervise::spawn(context, |context| maintenance::serve(context));
    for channel in notify::Channel::ALL {
        supervise::spawn(context, |context| notify::serve(context, *channel));
    }
    let runner = supervise::spawn(context, move |_| runner.serve());
    ready()?;
    tracing::info!(version = env!("CARGO_PKG_VERSION"), "the daemon has started");
    // A listener cannot be started again, so the daemon ends with it.
    let was_asked = runtime.block_on(async {
        tokio::select! { _ = term.recv() => true, _ = int.recv() => true, _ = servers.join_next() => false }
    });

    // The task that runs is paused with its work saved, and a landing is seen through.
    stop.store(true, Ordering::Relaxed);
    context.wake();
    let ended_well = runner.join().is_ok() && was_asked;
    let _no_landing = log::failure("waiting for a landing", context.home.lock(LANDING_LOCK));
    drop(_entered);
    runtime.shutdown_background();
    tracing::info!("the daemon has stopped");
    if ended_well { Ok(true) } else { Err(panics::bug("the server stopped")) }
}

/// Tries a few times, since another process may hold a lock for an instant, only to see whether a daemon runs.
fn take_lock(context: &Context, name: &str) -> Result<Option<File>> {
    for attempt in 0..10 {
        std::thread::sleep(Duration::from_millis(attempt * 5));
        if let Some(lock) = context.home.try_lock(name)? {
            return Ok(Some(lock));
        }
    }
    Ok(None)
}

fn routes(context: &Arc<Context>) -> Router {
    let for_people = Router::new().merge(web::routes()).nest(api::PREFIX, api::routes()).with_state(context.clone());
    for_people
        .layer(CompressionLayer::new().quality(CompressionLevel::Fastest))
        .layer(DefaultBodyLimit::max(limits::REQUEST_BYTES))
        .merge(pull::routes(context.clone()))
        .route_service("/mcp", mcp::http(context.clone()))
        .route("/healthz", get(async || axum::Json(serde_json::json!({ "ok": true }))))
        .layer(axum::middleware::from_fn_with_state(context.clone(), guard::guard))
}

/// `localhost` is both loopback addresses, since clients differ in which they try.
fn listen(bind: &str, port: u16) -> Result<Vec<TcpListener>> {
    let refused = |port: u16, error: io::Error| match error.kind() {
        io::ErrorKind::AddrInUse => Error::conflict(
            Code::PortInUse,
            say!("Port {port} is in use by another program.", "ポート {port} は別のプログラムが使用中です。"),
        )
        .hint(say!(
            "Stop that program, or choose another port: offpeak serve --port N, or offpeak config set port N.",
            "そのプログラムを止めるか、offpeak serve --port N で別のポートを指定してください。"
        )),
        _ => Error::invalid(
            Code::CannotListen,
            say!(
                "Cannot listen on {bind}, port {port}: {error}.",
                "{bind} のポート {port} で待ち受けできません: {error}。"
            ),
        )
        .hint(say!("Check the settings bind and port.", "設定の bind と port を確認してください。")),
    };
    let address: IpAddr = bind.parse().unwrap_or(Ipv4Addr::LOCALHOST.into());
    let mut listeners = vec![TcpListener::bind((address, port)).map_err(|error| refused(port, error))?];
    let port = listeners[0].local_addr()?.port();
    let loopbacks: [IpAddr; 2] = [Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()];
    let is_covered = |loopback: &IpAddr| {
        *loopback == address || (address.is_unspecified() && (address.is_ipv6() || loopback.is_ipv4()))
    };
    for loopback in loopbacks.into_iter().filter(|loopback| !is_covered(loopback)) {
        match TcpListener::bind((loopback, port)) {
            Ok(listener) => listeners.push(listener),
            // Another program there would get some of our callers. A machine without IPv6 is fine.
            Err(error) if error.kind() == io::ErrorKind::AddrInUse => return Err(refused(port, error)),
            Err(_) => {}
        }
    }
    Ok(listeners)
}

/// macOS starts a process with room for 256 files, which is fewer than the connections that we allow.
fn allow_many_files() {
    let (Rlimit { current, maximum }, wanted) =
        (rustix::process::getrlimit(Resource::Nofile), 4 * limits::CONNECTIONS as u64);
    if current.is_some_and(|current| current < wanted) {
        let raised = rustix::process::setrlimit(
            Resource::Nofile,
            Rlimit { current: Some(maximum.map_or(wanted, |most| most.min(wanted))), maximum },
        );
        log::failure("raising the limit on open files", raised.map_err(io::Error::from));
    }
}
