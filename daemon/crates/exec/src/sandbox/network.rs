//! Opens sockets and files inside a session's network namespace, on behalf of the daemon.

use std::ffi::CStr;
use std::io;
use std::os::fd::{FromRawFd, OwnedFd};
use std::sync::Arc;

use agentd_protocol::id::SessionId;

use super::namespaces::{UserNamespace, open, open_in_child};
use super::{Machine, Sandboxes, Session};
use crate::child::{Failure, check};

/// Each command needs an IPv4 socket for its proxy. Starting the child that creates one costs far
/// more than the socket, so that child creates this many more for the next commands.
const SPARE_SOCKETS: usize = 3;

/// A session's network namespace, with what it takes to enter it.
#[derive(Clone)]
pub(crate) struct SessionNetwork {
    user_namespace: UserNamespace,
    session: Arc<Session>,
}

impl Sandboxes {
    /// The network that a session's commands share. Fails on a machine without namespaces.
    pub(crate) fn network(&self, session: &SessionId) -> io::Result<SessionNetwork> {
        let machine = self.machine.get_or_init(Machine::probe);
        let Some(user_namespace) = &machine.user_namespace else {
            return Err(io::Error::other("this machine has no network namespaces"));
        };
        let session = self.sessions.get(session.as_str(), |folder| {
            Session::open(folder, Some(user_namespace))
        })?;
        Ok(SessionNetwork {
            user_namespace: user_namespace.clone(),
            session,
        })
    }
}

impl SessionNetwork {
    pub(crate) fn id(&self) -> usize {
        Arc::as_ptr(&self.session).addr()
    }

    /// Creates a TCP socket that does not block.
    pub(crate) fn socket(&self, family: i32) -> io::Result<OwnedFd> {
        if family != libc::AF_INET {
            return self.inside(|| create_socket(family));
        }
        let mut spares = self.session.spare_sockets.lock();
        if let Some(socket) = spares.pop() {
            return Ok(socket);
        }
        // The child may not allocate.
        spares.reserve(SPARE_SOCKETS);
        self.inside(|| {
            let socket = create_socket(family)?;
            for _ in 0..SPARE_SOCKETS {
                if let Ok(spare) = create_socket(family) {
                    spares.push(spare);
                }
            }
            Ok(socket)
        })
    }

    /// Opens a file under `/proc/self/net` for reading.
    pub(crate) fn open(&self, path: &'static CStr) -> io::Result<OwnedFd> {
        self.inside(|| open(path, libc::O_RDONLY))
    }

    /// Runs `open`, which may only make system calls, in a child that has joined the namespace.
    fn inside(
        &self,
        mut open: impl FnMut() -> Result<OwnedFd, Failure<'static>>,
    ) -> io::Result<OwnedFd> {
        let Some(network) = &self.session.network else {
            return Err(io::Error::other("the session has no network namespace"));
        };
        open_in_child(|| {
            self.user_namespace.enter()?;
            network.enter()?;
            open()
        })
    }
}

/// This runs in a child.
fn create_socket(family: i32) -> Result<OwnedFd, Failure<'static>> {
    let kind = libc::SOCK_STREAM | libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK;
    // SAFETY: the call takes integers, and nothing else owns the new descriptor.
    unsafe {
        let socket = check(libc::socket(family, kind, 0), "create", c"a socket")?;
        Ok(OwnedFd::from_raw_fd(socket))
    }
}
