//! Takes the place of the `sandbox` module on systems other than Linux. It has the same interface,
//! and refuses to prepare a sandbox.

use std::convert::Infallible;
use std::ffi::CStr;
use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use agentd_protocol::id::SessionId;
use agentd_protocol::{Env, Paths};

use super::child::Failure;
use super::members::Members;
use super::{Abilities, Confinement, Process, Sandbox, TakenBack, WorktreeView};

/// Reports that this machine cannot confine commands.
pub(super) struct Sandboxes(Abilities);

/// No value of this type can exist, because no [`Lease`] can.
pub(super) struct PreparedSandbox<'a>(&'a Lease);

/// Has no values, which proves to the compiler that the methods below are never called.
#[derive(Clone, Copy)]
pub(super) enum Lease {}

impl Lease {
    pub(super) fn hold_mounts_of(&mut self, _process: nix::unistd::Pid) {
        match *self {}
    }
}

/// With no sandbox, there are no placeholders.
pub(super) mod placeholders {
    use super::{Path, SessionId};

    pub(crate) fn may_be_kept_for(_session: &SessionId) -> bool {
        false
    }

    pub(crate) fn release(_session: &SessionId) {}

    pub(crate) fn clear_around(_folder: &Path) {}

    pub(crate) fn clear_abandoned(_folder: &Path) {}

    pub(crate) fn clear_all() {}
}

/// Has no values, like [`Lease`].
#[derive(Clone)]
pub(super) enum SessionNetwork {}

/// Has no values, like [`Lease`].
pub enum MountedLayers {}

/// With no sandbox, no file is known to be open to a sandboxed command.
pub struct Visibility;

impl Visibility {
    pub fn new(_: &Sandbox, _: &Paths, _: &Env) -> Self {
        Self
    }

    pub fn shows(&self, _real: &Path) -> bool {
        false
    }

    pub fn hides(&self, _real: &Path) -> bool {
        false
    }
}

/// Has no values, like [`Lease`].
pub(super) enum Guard {}

impl Guard {
    pub(super) async fn keep_mounts(&self, _process: &Process) -> Infallible {
        match *self {}
    }

    pub(super) fn check_running(&self, _job: &Members) {
        match *self {}
    }

    pub(super) fn take_unreported(&self) -> Vec<TakenBack> {
        match *self {}
    }

    pub(super) fn check(&self) -> Vec<TakenBack> {
        match *self {}
    }

    pub(super) fn check_unattended(&self) {
        match *self {}
    }
}

/// With no sandbox, no change is taken back, so none needs to be noted.
pub fn approve(_file: &Path, _content: &[u8]) {}

impl Sandboxes {
    pub(super) fn new(_paths: &Paths) -> Self {
        Self(Abilities {
            confinement: Confinement::None,
            landlock: 0,
            obstacle: Some("the sandbox needs Linux".into()),
        })
    }

    pub(super) fn abilities(&self) -> &Abilities {
        &self.0
    }

    pub(super) fn forget(&self, _session: &SessionId) {}

    pub(super) fn take_back_unchecked(&self) {}

    pub(super) fn still_set_aside(&self, _workspace: &Path) -> Vec<TakenBack> {
        Vec::new()
    }

    pub(super) fn network(&self, _session: &SessionId) -> io::Result<SessionNetwork> {
        Err(io::Error::other("this machine has no sandbox"))
    }

    pub(super) fn temporary_folder(&self, _session: &SessionId) -> PathBuf {
        std::env::temp_dir()
    }

    pub(super) fn can_cover(&self, _checkout: &Path) -> bool {
        false
    }

    pub(super) fn mount_layers(&self, _: &WorktreeView) -> io::Result<Option<Arc<MountedLayers>>> {
        Ok(None)
    }

    pub(super) fn prepare_layers(
        &self,
        _: &WorktreeView,
    ) -> io::Result<Option<PreparedSandbox<'_>>> {
        Ok(None)
    }

    pub(super) fn prepare_unconfined(
        &self,
        _: &WorktreeView,
        _: &mut Env,
    ) -> io::Result<Option<PreparedSandbox<'_>>> {
        Ok(None)
    }

    pub(super) fn prepare(
        &self,
        _sandbox: &Sandbox,
        _output: &Path,
        _env: &mut Env,
    ) -> io::Result<PreparedSandbox<'_>> {
        Err(io::Error::other("this machine has no sandbox"))
    }
}

impl PreparedSandbox<'_> {
    pub(super) fn enter(&self) -> Result<(), Failure<'_>> {
        match *self.0 {}
    }

    pub(super) fn guard(&self) -> Option<Arc<Guard>> {
        match *self.0 {}
    }

    pub(super) fn into_lease(self) -> Lease {
        *self.0
    }
}

impl SessionNetwork {
    pub(super) fn id(&self) -> usize {
        match *self {}
    }

    pub(super) fn socket(&self, _family: i32) -> io::Result<OwnedFd> {
        match *self {}
    }

    pub(super) fn open(&self, _path: &'static CStr) -> io::Result<OwnedFd> {
        match *self {}
    }
}

impl MountedLayers {
    pub fn is_mounted(&self, _folder: &Path) -> bool {
        match *self {}
    }

    pub fn reach(&self, _on_host: &Path) -> PathBuf {
        match *self {}
    }
}
