//! Confines a command with namespaces, Landlock and seccomp, as far as the machine allows.
//!
//! [`Sandboxes::prepare`] works everything out in the daemon. [`PreparedSandbox::enter`] applies it
//! in the child, with plain system calls between `clone` and `exec`. If a step fails, the command
//! does not run.
//!
//! With namespaces, mounts decide what the command sees and Landlock backs them up. Without them,
//! Landlock alone guards the files, and seccomp bars the network.

mod agent_home;
mod caches;
mod environments;
mod guard;
mod home;
mod known_caches;
mod landlock;
mod layers;
mod layout;
mod listings;
mod mount_table;
mod mounts;
mod namespaces;
mod network;
mod overlay;
pub(super) mod placeholders;
mod pnpm;
mod same_path;
mod seccomp;
mod sockets;
mod stash;
mod visibility;
mod worktrees;

use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use ::landlock::ABI;
use agentd_protocol::id::SessionId;
use agentd_protocol::{Env, Paths};
use nix::unistd::Pid;
use parking_lot::Mutex;

use self::caches::Caches;
pub(super) use self::guard::Guard;
use self::guard::Mounts;
pub use self::guard::approve;
use self::home::Survey;
use self::landlock::Rules;
use self::layers::LayerMounts;
pub use self::layers::MountedLayers;
use self::layout::{Layout, View, real_path};
use self::mounts::MountPlan;
use self::namespaces::{MountNamespace, NetworkNamespace, UserNamespace};
pub(super) use self::network::SessionNetwork;
use self::placeholders::Placeholders;
use self::same_path::Alias;
use self::seccomp::{Filter, RefusedSockets};
pub use self::visibility::Visibility;
use super::child::Failure;
use super::folders::{self, DAY, SharedFolders};
use super::{Abilities, Confinement, Grant, Sandbox, TakenBack, protected};

/// How long a session's temporary folder is kept after its last use.
const TEMPORARY_FOLDER_LIFETIME: Duration = DAY.saturating_mul(7);
/// How long a project's tool caches are kept after their last use.
const CACHE_LIFETIME: Duration = DAY.saturating_mul(30);

/// How long the homes of a session's external agents are kept after their last use.
const AGENT_HOME_LIFETIME: Duration = DAY.saturating_mul(30);

/// Prepares sandboxes, and holds what they share. Its methods block.
pub(super) struct Sandboxes {
    paths: Paths,
    /// Probed on first use.
    machine: OnceLock<Machine>,
    sessions: Arc<SharedFolders<Session>>,
    projects: Arc<SharedFolders<Caches>>,
    /// For each session, the private homes of its external agents.
    agent_homes: Arc<SharedFolders<PathBuf>>,
    layers: LayerMounts,
}

/// What this machine's kernel offers.
struct Machine {
    abilities: Abilities,
    /// `None` if namespaces cannot be used.
    user_namespace: Option<UserNamespace>,
    /// The kernel's version of Landlock.
    abi: ABI,
}

/// What the commands of one session share.
struct Session {
    temporary_folder: PathBuf,
    /// Lets one command reach a server that another started. `None` without namespaces.
    network: Option<NetworkNamespace>,
    /// Unused sockets in that network.
    spare_sockets: Mutex<Vec<OwnedFd>>,
}

/// One command's sandbox, ready for the child to enter.
pub(super) struct PreparedSandbox<'a> {
    enforcement: Enforcement<'a>,
    has_host_network: bool,
    lease: Lease,
}

/// The mechanisms that confine one command.
struct Enforcement<'a> {
    namespaces: Option<(&'a UserNamespace, MountPlan)>,
    landlock: Option<Rules>,
    /// `None` for a program that is not confined, and only needs a worktree's mounts.
    seccomp: Option<Filter>,
}

/// Holds what must last for as long as the command's processes do.
pub(super) struct Lease {
    /// The command's own mounts. They come first, so that they are gone before what they show.
    mounts: Option<MountNamespace>,
    session: Option<Arc<Session>>,
    caches: Option<Arc<Caches>>,
    /// The worktree's own layers first, and then those over outside environments.
    layers: Vec<Arc<MountedLayers>>,
    guard: Option<Arc<Guard>>,
    _placeholders: Option<Placeholders>,
}

impl Lease {
    /// Takes over the removal of the mounts from the command's process. The kernel is slow at that,
    /// and would do it before it reports the exit.
    pub(super) fn hold_mounts_of(&mut self, process: Pid) {
        // A worktree's layers are to be unmounted as soon as they can be.
        if self.layers.is_empty() {
            self.mounts = MountNamespace::of(Path::new(&format!("/proc/{process}"))).ok();
        }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        // Whoever else holds the guard is about to check it, and will report what it finds.
        if let Some(guard) = self.guard.take().and_then(Arc::into_inner) {
            guard.check_if_due();
        }
    }
}

impl Sandboxes {
    pub(super) fn new(paths: &Paths) -> Self {
        Self {
            paths: paths.clone(),
            machine: OnceLock::new(),
            sessions: SharedFolders::new(paths.cache.join("tmp"), TEMPORARY_FOLDER_LIFETIME),
            projects: SharedFolders::new(paths.cache.join("tools"), CACHE_LIFETIME),
            agent_homes: SharedFolders::new(paths.cache.join("agents"), AGENT_HOME_LIFETIME),
            layers: LayerMounts::default(),
        }
    }

    pub(super) fn abilities(&self) -> &Abilities {
        &self.machine().abilities
    }

    fn machine(&self) -> &Machine {
        self.machine.get_or_init(Machine::probe)
    }

    pub(super) fn temporary_folder(&self, session: &SessionId) -> PathBuf {
        self.sessions.path(session.as_str())
    }

    /// Deletes a session's temporary folder, and the homes of its external agents.
    pub(super) fn forget(&self, session: &SessionId) {
        self.sessions.delete(session.as_str());
        self.agent_homes.delete(session.as_str());
    }

    fn guards_folder(&self) -> PathBuf {
        self.paths.data.join("protected")
    }

    /// Takes back the changes of commands that were never checked. No command may be running.
    pub(super) fn take_back_unchecked(&self) {
        guard::check_recorded(&self.guards_folder());
    }

    pub(super) fn still_set_aside(&self, workspace: &Path) -> Vec<TakenBack> {
        guard::still_set_aside(&self.guards_folder(), workspace)
    }

    /// Works out a command's sandbox, and points its environment at the folders that it may write.
    /// `output_folder` holds the session's long outputs, which the command may read.
    pub(super) fn prepare(
        &self,
        sandbox: &Sandbox,
        output_folder: &Path,
        env: &mut Env,
    ) -> io::Result<PreparedSandbox<'_>> {
        let machine = self.machine();
        if machine.abilities.confinement == Confinement::None {
            return Err(io::Error::other("this machine has no sandbox"));
        }
        let user_namespace = machine.user_namespace.as_ref();

        let home = layout::home(&self.paths, env);
        let session = self.sessions.get(sandbox.session.as_str(), |folder| {
            Session::open(folder, user_namespace)
        })?;
        // This may create folders in a cache, so it comes before the caches are mounted.
        let environments = (sandbox.worktree.as_ref())
            .filter(|worktree| worktree.is_at_checkout)
            .map(|worktree| environments::layers(worktree, &home, env))
            .transpose()?;
        let caches = self.projects.get(&sandbox.project_key, |folder| {
            Caches::open(folder, user_namespace, sandbox, &home, env)
        })?;
        if home.starts_with(&sandbox.workspace) {
            // If this folder were missing, a command could create it and write the user's settings.
            std::fs::create_dir_all(&self.paths.config)?;
        }

        let layers = match &sandbox.worktree {
            Some(worktree) => self.mount_layers(worktree)?,
            None => None,
        };
        // A file that only shows through a layer has no path on the host.
        let existing = |path: &PathBuf| {
            let is_in_layer = layers
                .as_ref()
                .is_some_and(|layers| layers.reach(path).exists());
            real_path(path).or_else(|| is_in_layer.then(|| path.clone()))
        };

        let survey = Survey::current(sandbox, &self.paths, &home, env);
        let mut layout = Layout::basic(sandbox, &self.paths, &survey);
        if let Some(folder) = real_path(output_folder) {
            layout.set(folder, View::ReadOnly);
        }
        for path in sandbox.hidden.iter().filter_map(existing) {
            // Landlock alone could hide a file only by freezing the folder that holds it.
            if user_namespace.is_some() || layout.view_of(&path) != &View::Writable {
                layout.set(path, View::Hidden);
            }
        }
        layout.hide_home(sandbox, &survey);

        // The placeholders come first, because only what exists can be made read-only.
        let has_mounts = user_namespace.is_some();
        let placeholders = has_mounts.then(|| Placeholders::create(sandbox));
        let mut unlisted = protected::used_by_git(&sandbox.workspace, &home, env);
        unlisted.extend_from_slice(&survey.linked_from_home);
        let mut guard = Guard::begin(
            &mut layout,
            has_mounts,
            sandbox,
            unlisted,
            self.guards_folder(),
        );
        match &placeholders {
            Some(placeholders) => {
                placeholders.hide_from_git(&mut layout, &caches.folder.join("placeholder"))?;
                caches.replace_folders(&mut layout, &survey, sandbox)?;
            }
            None => survey.redirect(&mut layout, env),
        }
        caches.apply(&mut layout, env, &home, sandbox);

        let temporary = &session.temporary_folder;
        if user_namespace.is_some() {
            layout.make_private(sandbox, temporary, &self.paths, env);
            env.insert("TMPDIR".into(), "/tmp".into());
        } else {
            layout.set(temporary.clone(), View::Writable);
            env.insert("TMPDIR".into(), temporary.to_string_lossy().into_owned());
        }
        let mut layers = Vec::from_iter(layers);
        if let Some(environments) = &environments
            && let Some(mounted) = self.mount_layers(environments)?
        {
            environments::show(environments, &mounted, &mut layout);
            layers.push(mounted);
        }
        let aliases = match &sandbox.worktree {
            Some(worktree) => self.place_worktree(worktree, &mut layout, env)?,
            None => Vec::new(),
        };

        // This comes after the guard has its layout, so that the guard never reads a login.
        if let Some(agent) = &sandbox.agent {
            if user_namespace.is_none() {
                return Err(io::Error::other("this machine has no user namespaces"));
            }
            let homes = self.agent_homes.get(sandbox.session.as_str(), |folder| {
                folders::create_or_touch(&folder).map(|()| folder)
            })?;
            agent_home::apply(&mut layout, agent, &home, &homes)?;
            if agent.only_reads {
                layout.freeze(&sandbox.workspace);
            }
        }

        let grant = &sandbox.grant;
        let enforcement = if let Some(user_namespace) = user_namespace {
            let worktree = (layers.as_slice(), aliases.as_slice());
            let abi = machine.abi;
            let enforcement =
                Enforcement::with_namespaces(user_namespace, abi, &mut layout, worktree, grant)?;
            guard.mounts = Some(Mounts {
                user_namespace: user_namespace.clone(),
                layout,
                aliases,
            });
            enforcement
        } else {
            Enforcement::without_namespaces(machine.abi, &layout, grant)?
        };

        Ok(PreparedSandbox {
            enforcement,
            has_host_network: sandbox.grant.network,
            lease: Lease {
                mounts: None,
                session: Some(session),
                caches: Some(caches),
                layers,
                guard: Some(Arc::new(guard)),
                _placeholders: placeholders,
            },
        })
    }
}

impl Session {
    fn open(temporary_folder: PathBuf, user_namespace: Option<&UserNamespace>) -> io::Result<Self> {
        folders::create_or_touch(&temporary_folder)?;
        let network = user_namespace.map(UserNamespace::create_network);
        Ok(Self {
            temporary_folder,
            network: network.transpose()?,
            spare_sockets: Mutex::default(),
        })
    }
}

impl<'a> Enforcement<'a> {
    fn with_namespaces(
        user_namespace: &'a UserNamespace,
        abi: ABI,
        layout: &mut Layout,
        (layers, aliases): (&[Arc<MountedLayers>], &[Alias]),
        grant: &Grant,
    ) -> io::Result<Self> {
        // Landlock bars the host's sockets from version 9 on. Even then, the right to connect under
        // the private `/tmp` extends to the parts of the host's `/tmp` that are shown inside it.
        let shows_host_tmp = layout.entries().any(|(path, _)| {
            layout.view_of(path) == &View::ReadOnly
                && matches!(layout.view_of_parent(path), View::Temporary(_))
        });
        if abi < ABI::V9 || shows_host_tmp {
            sockets::hide(layout);
        }
        layout.pin_guarded_paths();

        let plan = MountPlan::new(layout, layers, aliases)?;
        // Version 1 of Landlock forbids every move between folders, which builds cannot do without.
        let landlock = if abi >= ABI::V2 {
            Some(Rules::beside_mounts(abi, layout, grant)?)
        } else {
            None
        };
        Ok(Self {
            namespaces: Some((user_namespace, plan)),
            landlock,
            seccomp: Some(Filter::new(RefusedSockets::default())?),
        })
    }

    fn without_namespaces(abi: ABI, layout: &Layout, grant: &Grant) -> io::Result<Self> {
        let refused = RefusedSockets {
            network: !grant.network,
            unix: abi < ABI::V9,
        };
        Ok(Self {
            namespaces: None,
            landlock: Some(Rules::alone(abi, layout)?),
            seccomp: Some(Filter::new(refused)?),
        })
    }
}

impl PreparedSandbox<'_> {
    /// Confines the calling process. This runs in the child, and makes only system calls.
    pub(super) fn enter(&self) -> Result<(), Failure<'_>> {
        let Enforcement {
            namespaces,
            landlock,
            seccomp,
        } = &self.enforcement;

        // The mounts come first: they need the privileges and system calls that are given up below.
        if let Some((user_namespace, plan)) = namespaces {
            user_namespace.enter()?;
            self.enter_shared_namespaces(plan)?;
            plan.apply()?;
        }
        // The rules name paths, some of which an alias is about to cover.
        if let Some(rules) = landlock {
            rules.add();
        }
        if let Some((_, plan)) = namespaces {
            plan.apply_aliases()?;
        }

        let Some(seccomp) = seccomp else {
            return Ok(());
        };
        seccomp::drop_privileges()?;
        if let Some(rules) = landlock {
            rules.enforce()?;
        }
        seccomp.enforce()
    }

    /// Joins the session's network, and collects the overlays that the command shares with others.
    fn enter_shared_namespaces<'a>(&self, plan: &'a MountPlan) -> Result<(), Failure<'a>> {
        let Lease {
            session,
            caches,
            layers,
            ..
        } = &self.lease;
        if !self.has_host_network
            && let Some(network) = session
                .as_ref()
                .and_then(|session| session.network.as_ref())
        {
            network.enter()?;
        }
        plan.take_layers(layers)?;
        match caches.as_ref().and_then(|caches| caches.mounts.as_ref()) {
            Some(mounts) => mounts.enter(),
            None => Ok(()),
        }
    }

    pub(super) fn guard(&self) -> Option<Arc<Guard>> {
        self.lease.guard.clone()
    }

    /// Once the child has started, only the lease is still needed.
    pub(super) fn into_lease(self) -> Lease {
        self.lease
    }
}

impl Machine {
    /// Finds out what the kernel allows, by trying to create the user namespace.
    fn probe() -> Self {
        let version = landlock::version();
        let abi = ABI::from(version);
        let user_namespace = if seccomp::is_available() {
            UserNamespace::create()
        } else {
            Err(io::Error::other("no seccomp filters"))
        };
        let confinement = match &user_namespace {
            Ok(_) => Confinement::Namespaces,
            // Before version 3 of Landlock, a command could truncate any file.
            Err(_) if abi >= ABI::V3 && seccomp::is_available() => Confinement::Landlock,
            Err(_) => Confinement::None,
        };
        let obstacle = user_namespace.as_ref().err().map(ToString::to_string);
        Self {
            abilities: Abilities {
                confinement,
                landlock: version,
                obstacle,
            },
            user_namespace: user_namespace.ok(),
            abi,
        }
    }
}
