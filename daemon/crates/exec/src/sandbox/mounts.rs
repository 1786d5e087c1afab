//! Builds a command's view of the file tree, in a mount namespace of its own.
//!
//! [`MountPlan::new`] and the constructors that it calls run in the daemon. All else here runs in
//! the child, and must not allocate, take a lock or panic.

use std::cell::Cell;
use std::ffi::{CStr, CString};
use std::io;
use std::os::fd::RawFd;
use std::path::Path;
use std::ptr::null;
use std::sync::Arc;

use nix::errno::Errno;

use super::layers::MountedLayers;
use super::layout::{Layout, View};
use super::namespaces;
use super::same_path::Alias;
use crate::child::{Failure, check};
use crate::launch::c_string;

/// The file systems that each command gets afresh, as their type, mount point and options. The
/// host's hold other programs' memory and the user's terminals.
const FRESH_FILE_SYSTEMS: [(&CStr, &CStr, &CStr); 2] = [
    (c"tmpfs", c"/dev/shm", c"mode=1777"),
    (c"devpts", c"/dev/pts", c"newinstance,ptmxmode=0666"),
];

/// A layout in the form that system calls take, worked out beforehand because the child may not
/// allocate.
pub(super) struct MountPlan {
    is_root_writable: bool,
    /// In the order of mounting: parents before their children.
    mounts: Vec<Mount>,
    /// Each brings some of a worktree's layers from their own namespace.
    layers: Vec<Mount>,
    /// Each is copied only when all before it are in place.
    aliases: Vec<Mount>,
}

/// One entry of a layout.
struct Mount {
    target: CString,
    /// What to show at the target. Without a source, the target becomes an empty folder.
    source: Option<Source>,
    /// If the target lies in a replaced folder: the folders to create on the way, outermost first.
    missing_folders: Vec<CString>,
    /// Whether an empty file has to be created as the mount point.
    needs_file: bool,
    /// Whether a target that has gone is no error, because there is then nothing to show or to conceal.
    is_optional: bool,
    /// If this is set, the target becomes a link to it, and nothing is mounted.
    link: Option<CString>,
}

/// A file or folder of the host's that is shown in the sandbox.
struct Source {
    path: CString,
    /// The `MOUNT_ATTR_` flags to set, such as read-only.
    attributes: u64,
    /// The descriptor of a copy of the source's mounts. The child takes the copy before anything is
    /// covered or made read-only.
    tree: Cell<RawFd>,
}

impl MountPlan {
    pub(super) fn new(
        layout: &Layout,
        layers: &[Arc<MountedLayers>],
        aliases: &[Alias],
    ) -> io::Result<Self> {
        let is_folder =
            |path: &Path| path.is_dir() || layers.iter().any(|layers| layers.reach(path).is_dir());
        let mut mounts = Vec::new();
        for (path, view) in layout.entries() {
            let is_root = path.parent().is_none();
            if !is_root && !is_concealed_already(layout, path, view) {
                let is_folder = match view {
                    View::Link(_) => false,
                    View::Own(_) => true,
                    _ => is_folder(path),
                };
                mounts.push(Mount::new(layout, path, view, is_folder)?);
            }
        }

        let layers = layers
            .iter()
            .map(|layers| Mount::bind(&layers.worktree, &layers.worktree));
        let aliases = aliases
            .iter()
            .map(|alias| Mount::bind(&alias.from, &alias.to));
        Ok(Self {
            is_root_writable: layout.view_of(Path::new("/")) == &View::Writable,
            mounts,
            layers: layers.collect::<io::Result<_>>()?,
            aliases: aliases.collect::<io::Result<_>>()?,
        })
    }

    /// Visits the namespace of each of the `layers` that the plan was made with, and takes a copy of
    /// its mounts. This runs in the child.
    pub(super) fn take_layers(&self, layers: &[Arc<MountedLayers>]) -> Result<(), Failure<'_>> {
        for (layers, mount) in layers.iter().zip(&self.layers) {
            layers.namespace.enter()?;
            mount.copy_source()?;
        }
        Ok(())
    }

    /// Makes the layout's mounts. This runs in the child, inside the user namespace.
    pub(super) fn apply(&self) -> Result<(), Failure<'_>> {
        unshare()?;
        for layers in &self.layers {
            layers.attach()?;
        }
        for mount in &self.mounts {
            if mount.shows_itself() {
                ignore_missing(mount.copy_source())?;
            } else {
                mount.copy_source()?;
            }
        }

        if !self.is_root_writable {
            make_read_only(c"/", libc::AT_RECURSIVE)?;
            for (kind, target, options) in FRESH_FILE_SYSTEMS {
                ignore_missing(mount_new(kind, target, options))?;
            }
        }
        for mount in &self.mounts {
            if mount.is_optional {
                ignore_missing(mount.attach())?;
            } else {
                mount.attach()?;
            }
        }

        // The empty folders become read-only last, because mount points had to be created in them.
        for mount in self.mounts.iter().filter(|mount| mount.is_empty_folder()) {
            ignore_missing(make_read_only(&mount.target, 0))?;
        }
        Ok(())
    }

    /// Makes the aliases. This runs in the child, after [`Self::apply`].
    pub(super) fn apply_aliases(&self) -> Result<(), Failure<'_>> {
        for alias in &self.aliases {
            alias.copy_source()?;
            alias.attach()?;
        }
        Ok(())
    }
}

/// A file or folder that gets its view in a sandbox which is in use already.
pub(super) struct LateMount(Mount);

impl LateMount {
    /// Only a file can be concealed in this way.
    pub(super) fn new(path: &Path, view: &View) -> io::Result<Self> {
        Mount::new(&Layout::default(), path, view, false).map(Self)
    }

    /// This runs in a child that has joined the sandbox's mount namespace.
    pub(super) fn apply(&self) -> Result<(), Failure<'_>> {
        self.0.copy_source()?;
        self.0.attach()
    }
}

impl Source {
    /// The source that gives `path` its view. Returns `None` for an empty folder.
    fn for_view(path: &Path, view: &View, is_folder: bool) -> io::Result<Option<Self>> {
        let null_device = Path::new("/dev/null");
        let (source, attributes) = match view {
            View::Writable => (path, 0),
            View::ReadOnly => (path, libc::MOUNT_ATTR_RDONLY),
            View::Temporary(source) | View::WritableFrom(source) | View::Own(source) => {
                (source.as_path(), 0)
            }
            View::ReadOnlyFrom(source) | View::Scrubbed(source) => {
                (source.as_path(), libc::MOUNT_ATTR_RDONLY)
            }
            View::Link(_) => return Ok(None),
            View::Hidden | View::Masked | View::Unlisted if is_folder => return Ok(None),
            // A device on a `nodev` mount cannot be opened.
            View::Hidden | View::Masked | View::Unlisted => (
                null_device,
                libc::MOUNT_ATTR_RDONLY | libc::MOUNT_ATTR_NODEV,
            ),
            View::Blank => (null_device, libc::MOUNT_ATTR_RDONLY),
        };
        Ok(Some(Self {
            path: c_string(source)?,
            attributes,
            tree: Cell::new(-1),
        }))
    }

    /// Copies the source's mounts into a detached tree, and sets the attributes on that tree.
    fn copy(&self) -> Result<(), Failure<'_>> {
        let path = self.path.as_ptr();
        let flags = libc::OPEN_TREE_CLONE | libc::OPEN_TREE_CLOEXEC | libc::AT_RECURSIVE as u32;
        // SAFETY: the path is a C string.
        let result = unsafe { libc::syscall(libc::SYS_open_tree, libc::AT_FDCWD, path, flags) };
        let tree = check(result, "share with the sandbox", &self.path)? as RawFd;
        self.tree.set(tree);

        if self.attributes != 0 {
            let flags = libc::AT_EMPTY_PATH | libc::AT_RECURSIVE;
            let result = set_attributes(tree, c"", flags, self.attributes);
            check(result, "make read-only", &self.path)?;
        }
        Ok(())
    }
}

impl Mount {
    fn new(layout: &Layout, path: &Path, view: &View, is_folder: bool) -> io::Result<Self> {
        // The first ancestor is the path itself, which is skipped if it is a file.
        let mut missing_folders = path
            .ancestors()
            .take_while(|ancestor| is_in_replaced_folder(layout, ancestor))
            .skip(usize::from(!is_folder))
            .map(c_string)
            .collect::<io::Result<Vec<_>>>()?;
        missing_folders.reverse();

        Ok(Self {
            target: c_string(path)?,
            source: Source::for_view(path, view, is_folder)?,
            missing_folders,
            needs_file: is_in_replaced_folder(layout, path) && !is_folder,
            is_optional: conceals(view)
                || matches!(view, View::ReadOnly | View::Scrubbed(_) | View::Own(_)),
            link: match view {
                View::Link(target) => Some(c_string(target)?),
                _ => None,
            },
        })
    }

    fn is_empty_folder(&self) -> bool {
        self.source.is_none() && self.link.is_none()
    }

    /// Whether it is optional and has its target as its source, which may then be missing too.
    fn shows_itself(&self) -> bool {
        self.is_optional
            && self
                .source
                .as_ref()
                .is_some_and(|source| source.path == self.target)
    }

    /// Shows `source` as it is at `target`, which must exist.
    fn bind(source: &Path, target: &Path) -> io::Result<Self> {
        let view = View::WritableFrom(source.to_owned());
        Self::new(&Layout::default(), target, &view, true)
    }

    fn copy_source(&self) -> Result<(), Failure<'_>> {
        self.source.as_ref().map_or(Ok(()), Source::copy)
    }

    /// Creates the mount point if it is missing, and mounts the source or an empty folder there.
    fn attach(&self) -> Result<(), Failure<'_>> {
        if self.shows_itself()
            && self
                .source
                .as_ref()
                .is_some_and(|source| source.tree.get() < 0)
        {
            return Ok(());
        }
        // The results are ignored, because what cannot be created here fails the mount below.
        // SAFETY: every pointer is to a C string.
        unsafe {
            for folder in &self.missing_folders {
                libc::mkdir(folder.as_ptr(), 0o755);
            }
            if let Some(link) = &self.link {
                libc::symlink(link.as_ptr(), self.target.as_ptr());
                return Ok(());
            }
            if self.needs_file {
                libc::mknod(self.target.as_ptr(), libc::S_IFREG | 0o600, 0);
            }
        }

        let Some(source) = &self.source else {
            return mount_new(c"tmpfs", &self.target, c"mode=755");
        };
        // SAFETY: every pointer is to a C string.
        let result = unsafe {
            libc::syscall(
                libc::SYS_move_mount,
                source.tree.get(),
                c"".as_ptr(),
                libc::AT_FDCWD,
                self.target.as_ptr(),
                libc::MOVE_MOUNT_F_EMPTY_PATH,
            )
        };
        check(result, "mount in the sandbox", &self.target).map(drop)
    }
}

fn conceals(view: &View) -> bool {
    matches!(
        view,
        View::Hidden | View::Blank | View::Masked | View::Unlisted
    )
}

/// Whether a path that is to be concealed needs no mount, because its folder is replaced.
fn is_concealed_already(layout: &Layout, path: &Path, view: &View) -> bool {
    // In a folder that lasts, the mount points of what is shown inside it would pile up.
    let needs_own_folder = match layout.view_of_parent(path) {
        View::Own(_) => layout.inside(path).any(|(_, view)| !conceals(view)),
        View::Temporary(_) => *view == View::Unlisted,
        _ => false,
    };
    conceals(view) && is_in_replaced_folder(layout, path) && !needs_own_folder
}

/// Whether the folder that holds `path` is replaced by another, so that the path is not there.
fn is_in_replaced_folder(layout: &Layout, path: &Path) -> bool {
    matches!(
        layout.view_of_parent(path),
        View::Hidden | View::Masked | View::Unlisted | View::Temporary(_) | View::Own(_)
    )
}

/// Moves this process to a copy of its mount namespace that exchanges no changes with the original.
pub(super) fn unshare() -> Result<(), Failure<'static>> {
    namespaces::unshare(libc::CLONE_NEWNS, c"a mount namespace")?;
    set_propagation(libc::MS_PRIVATE)
}

/// Sets which changes all mounts exchange with the namespace that they were copied from.
pub(super) fn set_propagation(kind: libc::c_ulong) -> Result<(), Failure<'static>> {
    // SAFETY: the path is a C string, and the call ignores the null pointers.
    let result = unsafe { libc::mount(null(), c"/".as_ptr(), null(), libc::MS_REC | kind, null()) };
    check(result, "detach", c"/").map(drop)
}

/// Mounts a new file system of type `kind`, such as `tmpfs`.
pub(super) fn mount_new<'a>(
    kind: &CStr,
    target: &'a CStr,
    options: &CStr,
) -> Result<(), Failure<'a>> {
    // SAFETY: every pointer is to a C string.
    let mounted = unsafe {
        libc::mount(
            kind.as_ptr(),
            target.as_ptr(),
            kind.as_ptr(),
            0,
            options.as_ptr().cast(),
        )
    };
    check(mounted, "mount in the sandbox", target).map(drop)
}

/// Makes the mount at `path` read-only. With `AT_RECURSIVE` in `flags`, so are all mounts under it.
pub(super) fn make_read_only(path: &CStr, flags: i32) -> Result<(), Failure<'_>> {
    let result = set_attributes(libc::AT_FDCWD, path, flags, libc::MOUNT_ATTR_RDONLY);
    check(result, "make read-only", path).map(drop)
}

/// Calls `mount_setattr`, for which the C library may have no function, and returns its raw result.
fn set_attributes(base: RawFd, path: &CStr, flags: i32, attributes: u64) -> libc::c_long {
    // SAFETY: zeroes are a valid request, which is passed with its size.
    unsafe {
        let mut request: libc::mount_attr = std::mem::zeroed();
        request.attr_set = attributes;
        libc::syscall(
            libc::SYS_mount_setattr,
            base,
            path.as_ptr(),
            flags,
            &raw const request,
            size_of_val(&request),
        )
    }
}

/// Treats a path that does not exist as success.
fn ignore_missing(result: Result<(), Failure<'_>>) -> Result<(), Failure<'_>> {
    match result {
        Err(failure) if failure.errno() == Errno::ENOENT => Ok(()),
        other => other,
    }
}
