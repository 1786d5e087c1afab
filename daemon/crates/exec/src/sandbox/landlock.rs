//! Turns a layout into Landlock rules: where a command may write and connect, whom it may signal
//! and, if it has no mounts of its own, what it may read.

use std::ffi::CString;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};

use landlock::{ABI, Access, AccessFs, BitFlags, Ruleset, RulesetAttr, Scope};

use super::layout::{Layout, View};
use super::namespaces::open;
use crate::Grant;
use crate::child::{Failure, check};
use crate::launch::c_string;

/// The devices that every command may write to.
const DEVICES: [&str; 6] = [
    "/dev/null",
    "/dev/zero",
    "/dev/full",
    "/dev/random",
    "/dev/urandom",
    "/dev/shm",
];
/// Only a command with its own mounts may write to these, because its terminals are not the user's.
const TERMINALS: [&str; 3] = ["/dev/ptmx", "/dev/pts", "/dev/tty"];

// The kernel's constants of these names, with `LANDLOCK_` in front.
const CREATE_RULESET_VERSION: u32 = 1;
const RULE_PATH_BENEATH: u32 = 1;

/// An empty ruleset, and the rules for it. The child adds the rules, because some are about mounts
/// that only the child can see.
pub(super) struct Rules {
    ruleset: OwnedFd,
    /// Each path with the rights that the command has under it.
    allowed: Vec<(CString, BitFlags<AccessFs>)>,
    /// The rights that a file, as opposed to a folder, can have.
    file_rights: BitFlags<AccessFs>,
}

/// The kernel's `landlock_path_beneath_attr`.
#[repr(C, packed)]
struct PathBeneath {
    allowed_access: u64,
    parent_fd: i32,
}

impl Rules {
    /// The rules for a command whose mounts already hide what it may not read.
    pub(super) fn beside_mounts(abi: ABI, layout: &Layout, grant: &Grant) -> io::Result<Self> {
        let write = write_rights(abi);
        // A private network has only the session's abstract sockets, which its commands may share.
        let scopes = if grant.network {
            Scope::from_all(abi)
        } else {
            Scope::from_all(abi) & Scope::Signal
        };

        let writable = layout.entries().filter(|(_, view)| {
            matches!(
                view,
                View::Writable | View::Temporary(_) | View::WritableFrom(_) | View::Own(_)
            )
        });
        let devices = DEVICES.iter().chain(&TERMINALS).map(Path::new);
        let paths = writable.map(|(path, _)| path).chain(devices);
        let allowed = paths.map(|path| (path.to_owned(), write)).collect();
        Self::new(abi, write, scopes, allowed)
    }

    /// The rules for a command that sees the host's file tree, so that Landlock must also keep it
    /// from reading secrets.
    pub(super) fn alone(abi: ABI, layout: &Layout) -> io::Result<Self> {
        let read = BitFlags::from(AccessFs::ReadFile);
        let write = write_rights(abi);
        let closed = layout.entries().filter(|(_, view)| {
            matches!(
                view,
                View::Hidden | View::Unlisted | View::Blank | View::Scrubbed(_)
            )
        });
        let secrets: Vec<&Path> = closed.map(|(path, _)| path).collect();

        let mut allowed: Vec<_> = DEVICES
            .iter()
            .map(|device| (PathBuf::from(device), write))
            .collect();
        let mut allow = |root: &Path, rights| {
            let paths = paths_around(root, &secrets);
            allowed.extend(paths.into_iter().map(|path| (path, rights)));
        };
        for root in layout.paths(&View::ReadOnly) {
            allow(root, read);
        }
        allow(Path::new("/"), read);
        for root in layout.paths(&View::Writable) {
            allow(root, read | write);
        }
        Self::new(abi, read | write, Scope::from_all(abi), allowed)
    }

    /// The `handled` rights are refused everywhere but under the `allowed` paths. `scopes` are the
    /// ways to reach processes outside the sandbox that are barred.
    fn new(
        abi: ABI,
        handled: BitFlags<AccessFs>,
        scopes: BitFlags<Scope>,
        allowed: Vec<(PathBuf, BitFlags<AccessFs>)>,
    ) -> io::Result<Self> {
        let mut ruleset = Ruleset::default()
            .handle_access(handled)
            .map_err(io::Error::other)?;
        if !scopes.is_empty() {
            ruleset = ruleset.scope(scopes).map_err(io::Error::other)?;
        }
        let ruleset: Option<OwnedFd> = ruleset.create().map_err(io::Error::other)?.into();
        let ruleset =
            ruleset.ok_or_else(|| io::Error::other("the kernel refused the Landlock rules"))?;

        let allowed = allowed
            .into_iter()
            .map(|(path, rights)| Ok((c_string(path)?, rights)))
            .collect::<io::Result<_>>()?;
        Ok(Self {
            ruleset,
            allowed,
            file_rights: AccessFs::from_file(abi),
        })
    }

    /// Adds a rule for what is at each path now. The rule holds for that file under any other path
    /// too. This runs in the child, and makes only system calls.
    pub(super) fn add(&self) {
        for (path, rights) in &self.allowed {
            // What cannot be opened gets no rights.
            let Ok(file) = open(path, libc::O_PATH | libc::O_NOFOLLOW) else {
                continue;
            };
            // The kernel refuses a folder's rights for a file, so a second try leaves those out.
            if self.add_rule(&file, *rights) != 0 {
                self.add_rule(&file, *rights & self.file_rights);
            }
        }
    }

    /// Binds this process to the rules that were added. This runs in the child.
    pub(super) fn enforce(&self) -> Result<(), Failure<'_>> {
        let ruleset = self.ruleset.as_raw_fd();
        // SAFETY: the call takes two integers.
        let result = unsafe { libc::syscall(libc::SYS_landlock_restrict_self, ruleset, 0) };
        check(result, "enforce", c"Landlock").map(drop)
    }

    /// Allows `rights` under an open path, and returns the raw result of the system call.
    fn add_rule(&self, path: &OwnedFd, rights: BitFlags<AccessFs>) -> libc::c_long {
        let rule = PathBeneath {
            allowed_access: rights.bits(),
            parent_fd: path.as_raw_fd(),
        };
        // SAFETY: the rule has the layout that the kernel expects.
        unsafe {
            libc::syscall(
                libc::SYS_landlock_add_rule,
                self.ruleset.as_raw_fd(),
                RULE_PATH_BENEATH,
                &raw const rule,
                0,
            )
        }
    }
}

/// The version of Landlock that the kernel has, or 0 if it has none.
pub(super) fn version() -> i32 {
    // SAFETY: with this flag the call reads no memory.
    let version = unsafe {
        libc::syscall(
            libc::SYS_landlock_create_ruleset,
            0usize,
            0usize,
            CREATE_RULESET_VERSION,
        )
    };
    version.max(0) as i32
}

/// The rights that count as writing. `ioctl` on a device is left out, so Landlock never bars it.
fn write_rights(abi: ABI) -> BitFlags<AccessFs> {
    AccessFs::from_write(abi) & !AccessFs::IoctlDev
}

/// The fewest paths that cover all under `root` except the `secrets`. Landlock can only allow and
/// never take back, so a folder that holds a secret has to be allowed entry by entry.
fn paths_around(root: &Path, secrets: &[&Path]) -> Vec<PathBuf> {
    if secrets.contains(&root) {
        return Vec::new();
    }
    if !secrets.iter().any(|secret| secret.starts_with(root)) {
        return vec![root.to_owned()];
    }

    let mut paths = Vec::new();
    for entry in root.read_dir().into_iter().flatten().flatten() {
        // A link needs no rule, because Landlock judges its target.
        if entry.file_type().is_ok_and(|kind| !kind.is_symlink()) {
            paths.extend(paths_around(&entry.path(), secrets));
        }
    }
    paths
}
