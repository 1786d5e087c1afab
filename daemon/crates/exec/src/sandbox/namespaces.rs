//! Creates the namespaces that outlast a command, and lets a command's process join them.
//!
//! A short-lived child creates each namespace. The daemon then holds it by a descriptor, so that no
//! process has to stay in it. The `enter` methods, the `steps` closures and the functions that
//! return a [`Failure`] run in a child, and must not allocate, take a lock or panic.

use std::ffi::CStr;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::path::Path;
use std::sync::Arc;

use nix::unistd::{getegid, geteuid};

use super::layout::View;
use super::mounts::{self, LateMount};
use super::overlay::Overlay;
use crate::child::{self, Failure, check};
use crate::launch::c_string;

/// The user namespace that owns all the other namespaces. It maps only the daemon's user and group,
/// each to itself.
#[derive(Clone)]
pub(super) struct UserNamespace(Arc<OwnedFd>);

/// A network namespace with nothing but a loopback interface.
pub(super) struct NetworkNamespace(OwnedFd);

/// A mount namespace that holds overlays: a project's caches, or a worktree's layers. Or else it is
/// that of a command.
pub(super) struct MountNamespace(OwnedFd);

impl UserNamespace {
    /// Fails where the machine forbids namespaces, or allows them but not the mounts that the
    /// sandbox makes.
    pub(super) fn create() -> io::Result<Self> {
        let user_map = format!("{0} {0} 1", geteuid());
        let group_map = format!("{0} {0} 1", getegid());
        let steps = || {
            unshare(libc::CLONE_NEWUSER, c"a user namespace")?;
            // An ordinary user may write the group map only after giving up `setgroups`.
            write(c"/proc/self/setgroups", "deny")?;
            write(c"/proc/self/uid_map", &user_map)?;
            write(c"/proc/self/gid_map", &group_map)?;
            // This is only a trial of the mounts, and it ends with the child.
            mounts::unshare()?;
            mounts::make_read_only(c"/", libc::AT_RECURSIVE)
        };
        let namespace = create_namespace(c"/proc/self/ns/user", steps)?;
        Ok(Self(Arc::new(namespace)))
    }

    pub(super) fn enter(&self) -> Result<(), Failure<'static>> {
        enter(&self.0, libc::CLONE_NEWUSER)
    }

    pub(super) fn create_network(&self) -> io::Result<NetworkNamespace> {
        let steps = || {
            self.enter()?;
            unshare(libc::CLONE_NEWNET, c"a network namespace")?;
            raise_loopback()
        };
        create_namespace(c"/proc/self/ns/net", steps).map(NetworkNamespace)
    }

    /// Creates a mount namespace with those of the overlays that the kernel and their file systems
    /// allow, and marks them as mounted.
    pub(super) fn mount_overlays(&self, overlays: &mut [Overlay]) -> io::Result<MountNamespace> {
        let mut arguments = Vec::new();
        for overlay in overlays.iter() {
            arguments.push((c_string(&overlay.target)?, c_string(&overlay.options)?));
        }

        let steps = || {
            self.enter()?;
            unshare(libc::CLONE_NEWNS, c"a mount namespace")?;
            // Disks that the user mounts later still show up, and nothing spreads the other way.
            mounts::set_propagation(libc::MS_SLAVE)?;
            for (overlay, (target, options)) in overlays.iter_mut().zip(&arguments) {
                overlay.is_mounted = mounts::mount_new(c"overlay", target, options).is_ok();
            }
            Ok(())
        };
        create_namespace(c"/proc/self/ns/mnt", steps).map(MountNamespace)
    }

    /// Gives a path in a command's mount namespace this view.
    pub(super) fn mount_in(
        &self,
        mounts: &MountNamespace,
        path: &Path,
        view: &View,
    ) -> io::Result<()> {
        let mount = LateMount::new(path, view)?;
        let mut steps = || {
            self.enter()?;
            mounts.enter()?;
            mount.apply()
        };
        // SAFETY: the steps make only system calls.
        unsafe { child::start(0, &mut steps) }.map(child::reap)
    }

    /// Opens a folder as it is in another mount namespace, with what is mounted under it there.
    pub(super) fn open_folder_in(
        &self,
        mounts: &MountNamespace,
        folder: &Path,
    ) -> io::Result<OwnedFd> {
        let folder = c_string(folder)?;
        open_in_child(|| {
            self.enter()?;
            mounts.enter()?;
            open(&folder, libc::O_PATH | libc::O_DIRECTORY)
        })
    }
}

impl NetworkNamespace {
    pub(super) fn enter(&self) -> Result<(), Failure<'static>> {
        enter(&self.0, libc::CLONE_NEWNET)
    }
}

impl MountNamespace {
    /// The namespace of a running process, which is given as its folder in `/proc`.
    pub(super) fn of(process: &Path) -> io::Result<Self> {
        let file = std::fs::File::open(process.join("ns/mnt"))?;
        Ok(Self(file.into()))
    }

    pub(super) fn enter(&self) -> Result<(), Failure<'static>> {
        enter(&self.0, libc::CLONE_NEWNS)
    }
}

/// Runs `steps`, which may only make system calls, in a child. Returns a descriptor of the
/// namespace that the child ends up in, which `proc_file` names.
fn create_namespace(
    proc_file: &'static CStr,
    mut steps: impl FnMut() -> Result<(), Failure<'static>>,
) -> io::Result<OwnedFd> {
    open_in_child(|| {
        steps()?;
        open(proc_file, libc::O_RDONLY)
    })
}

/// Runs `steps`, which may only make system calls, in a child, and returns what they opened.
pub(super) fn open_in_child<'a>(
    mut steps: impl FnMut() -> Result<OwnedFd, Failure<'a>>,
) -> io::Result<OwnedFd> {
    let mut opened = None;
    let mut steps_then_open = || {
        opened = Some(steps()?);
        Ok(())
    };
    // With `CLONE_FILES` the child shares the daemon's descriptors, so what it opens stays open.
    // SAFETY: the steps make only system calls.
    let pid = unsafe { child::start(libc::CLONE_FILES, &mut steps_then_open) }?;
    child::reap(pid);
    opened.ok_or_else(|| io::Error::other("the system ended the process that enters a namespace"))
}

/// Opens a file without allocating.
pub(super) fn open(path: &CStr, flags: i32) -> Result<OwnedFd, Failure<'_>> {
    // SAFETY: the path is a C string.
    let result = unsafe { libc::open(path.as_ptr(), flags | libc::O_CLOEXEC, 0o600) };
    let descriptor = check(result, "open", path)?;
    // SAFETY: nothing else owns the new descriptor.
    Ok(unsafe { OwnedFd::from_raw_fd(descriptor) })
}

/// Moves this process to a new namespace of the given kind. `name` describes it in an error.
pub(super) fn unshare(kind: i32, name: &'static CStr) -> Result<(), Failure<'static>> {
    // SAFETY: the call takes an integer.
    check(unsafe { libc::unshare(kind) }, "create", name).map(drop)
}

/// Moves this process to an existing namespace of the given kind.
fn enter(namespace: &OwnedFd, kind: i32) -> Result<(), Failure<'static>> {
    // SAFETY: the call takes two integers.
    let result = unsafe { libc::setns(namespace.as_raw_fd(), kind) };
    check(result, "join", c"a namespace of the sandbox").map(drop)
}

/// Writes a file under `/proc`, which takes its text in a single call.
fn write(path: &'static CStr, text: &str) -> Result<(), Failure<'static>> {
    let file = open(path, libc::O_WRONLY)?;
    // SAFETY: the pointer and the length are those of `text`.
    let result = unsafe { libc::write(file.as_raw_fd(), text.as_ptr().cast(), text.len()) };
    check(result, "write", path).map(drop)
}

/// Brings up the interface `lo`, which is down in a new network namespace.
fn raise_loopback() -> Result<(), Failure<'static>> {
    let name = c"the loopback interface";
    // SAFETY: zeroes are a valid request, and nothing else owns the new descriptor.
    unsafe {
        let result = libc::socket(libc::AF_INET, libc::SOCK_DGRAM | libc::SOCK_CLOEXEC, 0);
        let socket = OwnedFd::from_raw_fd(check(result, "reach", name)?);

        let mut request: libc::ifreq = std::mem::zeroed();
        request.ifr_name[0] = b'l' as libc::c_char;
        request.ifr_name[1] = b'o' as libc::c_char;
        request.ifr_ifru.ifru_flags = libc::IFF_UP as libc::c_short;
        let result = libc::ioctl(
            socket.as_raw_fd(),
            libc::SIOCSIFFLAGS as _,
            &raw const request,
        );
        check(result, "raise", name).map(drop)
    }
}
