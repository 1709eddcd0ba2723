//! Who is at the other end of a connection.

use std::{
    net::SocketAddr,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicUsize, Ordering},
    },
};

use axum::{extract::connect_info::Connected, serve::IncomingStream};
use tokio::net::TcpListener;

use crate::{base::log, process::shell::untrusted_processes};

static OPEN: AtomicUsize = AtomicUsize::new(0);

#[derive(Clone)]
pub struct Peer(Arc<Connection>);

struct Connection {
    remote: SocketAddr,
    local: Option<SocketAddr>,
    /// How many were open when this one came.
    ordinal: usize,
    is_same_user: OnceLock<bool>,
}

impl Connected<IncomingStream<'_, TcpListener>> for Peer {
    fn connect_info(stream: IncomingStream<'_, TcpListener>) -> Self {
        log::failure("setting up a connection", stream.io().set_nodelay(true));
        let plain = |address: SocketAddr| SocketAddr::new(address.ip().to_canonical(), address.port());
        let (remote, local) = (plain(*stream.remote_addr()), stream.io().local_addr().ok().map(plain));
        Self(Arc::new(Connection {
            remote,
            local,
            ordinal: OPEN.fetch_add(1, Ordering::Relaxed),
            is_same_user: OnceLock::new(),
        }))
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        OPEN.fetch_sub(1, Ordering::Relaxed);
    }
}

impl Peer {
    pub fn is_over_limit(&self) -> bool {
        self.0.ordinal >= crate::base::limits::CONNECTIONS
    }

    pub fn reached_us_at(&self, host: &str) -> bool {
        self.0.local.is_some_and(|local| host.trim_matches(['[', ']']).parse() == Ok(local.ip()))
    }

    /// Whether a process of our own OS user, on this machine, made the connection. Asked of the system once.
    /// A check runs as that user too, and is an agent's code, so it does not count.
    pub fn is_same_user(&self) -> bool {
        let Connection { remote, local, is_same_user, .. } = &*self.0;
        let owner = || if remote.ip().is_loopback() { owner(*remote, (*local)?, &untrusted_processes()) } else { None };
        *is_same_user.get_or_init(|| owner() == Some(rustix::process::geteuid().as_raw()))
    }
}

/// Asks the kernel for that one socket, which takes microseconds however many are open.
#[cfg(target_os = "linux")]
fn owner(client: SocketAddr, server: SocketAddr, excluded: &[u32]) -> Option<u32> {
    use netlink_packet_core::{NLM_F_REQUEST, NetlinkMessage, NetlinkPayload};
    use netlink_packet_sock_diag::{
        AF_INET, AF_INET6, IPPROTO_TCP, SockDiagMessage,
        inet::{ExtensionFlags, InetRequest, SocketId, StateFlags},
    };

    let socket_id = SocketId {
        source_port: client.port(),
        destination_port: server.port(),
        source_address: client.ip(),
        destination_address: server.ip(),
        interface_id: 0,
        cookie: [0xff; 8],
    };
    let family = if client.is_ipv4() { AF_INET } else { AF_INET6 };
    let request = InetRequest {
        family,
        protocol: IPPROTO_TCP,
        extensions: ExtensionFlags::empty(),
        states: StateFlags::all(),
        socket_id,
    };
    let mut message = NetlinkMessage::from(SockDiagMessage::InetRequest(request));
    message.header.flags = NLM_F_REQUEST;
    message.finalize();
    let mut bytes = vec![0; message.buffer_len()];
    message.serialize(&mut bytes);

    let socket = netlink_sys::Socket::new(netlink_sys::protocols::NETLINK_SOCK_DIAG).ok()?;
    socket.send_to(&bytes, &netlink_sys::SocketAddr::new(0, 0), 0).ok()?;
    match NetlinkMessage::<SockDiagMessage>::deserialize(&socket.recv_from_full().ok()?.0).ok()?.payload {
        // A socket that its process has closed has no inode and claims to be root's; a listener has no destination.
        NetlinkPayload::InnerMessage(SockDiagMessage::InetResponse(found)) => {
            let (header, name) = (&found.header, format!("socket:[{}]", found.header.inode));
            let mut files =
                excluded.iter().filter_map(|pid| std::fs::read_dir(format!("/proc/{pid}/fd")).ok()).flatten().flatten();
            let is_excluded =
                files.any(|file| file.path().read_link().is_ok_and(|target| target.as_os_str() == name.as_str()));
            (header.inode != 0 && header.socket_id.destination_port == server.port() && !is_excluded)
                .then_some(header.uid)
        }
        _ => None,
    }
}

#[cfg(target_os = "macos")]
fn owner(client: SocketAddr, server: SocketAddr, excluded: &[u32]) -> Option<u32> {
    use netstat2::{AddressFamilyFlags, ProtocolFlags, ProtocolSocketInfo};
    use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};

    let mut sockets =
        netstat2::iterate_sockets_info(AddressFamilyFlags::IPV4 | AddressFamilyFlags::IPV6, ProtocolFlags::TCP)
            .ok()?
            .flatten();
    let found = sockets.find(|socket| match &socket.protocol_socket_info {
        ProtocolSocketInfo::Tcp(tcp) => {
            (tcp.local_addr.to_canonical(), tcp.local_port, tcp.remote_port)
                == (client.ip(), client.port(), server.port())
        }
        ProtocolSocketInfo::Udp(_) => false,
    })?;
    let (pid, mut system) =
        (Pid::from_u32(*found.associated_pids.first().filter(|pid| !excluded.contains(pid))?), System::new().ok()?);
    system.refresh_processes_specifics(
        ProcessesToUpdate::Some(&[pid]),
        false,
        ProcessRefreshKind::nothing().with_user(UpdateKind::Always),
    );
    system.process(pid)?.effective_user_id().map(|user| **user)
}
