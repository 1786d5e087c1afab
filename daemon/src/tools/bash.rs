//! `bash`: runs a command in the sandbox, and either waits for it or starts it as a background job.

mod access;
mod blobs;
mod cut_diffs;
mod hidden;
mod hint;
mod on_copy;
mod segments;
mod taken_back;
mod temporary;
mod terminal;
mod variables;
mod worktree;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Duration;

use agentd_config::rule::HostPattern;
use agentd_core::{MAX_COMMAND_BYTES, outage};
use agentd_exec::{Confinement, Exec, Exit, NoFolder, Streams};
use agentd_policy::{Access, Command, GitSettings, Launch};
use agentd_protocol::Paths;
use agentd_protocol::tool::ToolKind;
use agentd_text::headline;
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

pub(super) use self::access::sandbox_of;
pub(crate) use self::taken_back::{guard_job, set_aside_findings, take_back};
use self::worktree::Invocation;
use super::jobs::{Jobs, StartedCommand, Transcript};
use super::network::Network;
use super::tool::Role;
use super::undoable::note_pauses;
use super::{Call, Effect, Exposure, Intent, Output, Scope, Spec, Subject, Tool, ToolError, parse};

/// The result of a command that printed nothing.
const NO_OUTPUT: &str = "[no output]";

pub(crate) struct Bash {
    paths: Paths,
    exec: Exec,
    jobs: Jobs,
    network: Network,
}

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    command: String,
    /// Seconds
    timeout: Option<f64>,
    /// For servers and long work. You are told when it ends
    #[serde(default)]
    background: bool,
    /// For a REPL or debugger: a job you can type into
    #[serde(default)]
    terminal: bool,
    /// Only if the sandbox is in the way: host:NAME, network, git, a path to write, or unconfined
    #[serde(default)]
    access: Vec<String>,
    // How much of the time limit the earlier segments of the same line have used.
    #[serde(skip)]
    spent: Duration,
}

static SPEC: LazyLock<Spec> = LazyLock::new(|| {
    let description =
        "Run a bash command. `cd` carries over to later calls of all tools; variables do not.";
    Spec::new::<Arguments>("bash", description, Exposure::Essential, Effect::Changes)
        .labelled(ToolKind::Execute, Subject::Argument("command"))
});

const NO_PROXY: &str =
    "This machine's sandbox cannot open single hosts. Ask for access: [\"network\"] instead.";

/// Why the wait for a command ended.
#[derive(Clone, Copy)]
enum End {
    Exited(Exit),
    TimedOut(Duration),
    Cancelled,
}

#[async_trait]
impl Tool for Bash {
    fn spec(&self) -> &Spec {
        &SPEC
    }

    async fn prepare(&self, arguments: &Value, scope: &Scope) -> Result<Intent, ToolError> {
        let arguments = Arguments::parse(arguments)?;
        check_command(&arguments.command)?;

        let on_host = scope.current_folder();
        let cwd = scope.policy.view().seen(&on_host).into_owned();
        let needs = access::requested(&arguments.access, &cwd, scope, &self.paths).await?;
        let hosts = access::hosts(&arguments.access)?;
        let lacks_proxy = self.exec.confinement() == Confinement::Landlock;
        if lacks_proxy && !hosts.is_empty() && !needs.network && !needs.unconfined {
            return Err(NO_PROXY.into());
        }

        let in_git = Box::pin(blobs::denied_read(&arguments.command, scope)).await?;
        if in_git.is_none() {
            Box::pin(cut_diffs::check(&arguments.command, scope)).await?;
        }
        let mut accesses = vec![Access::Command(Command {
            text: arguments.command.clone(),
            git: GitSettings::read(&arguments.command, &cwd, &self.paths.home).await,
            launch: if arguments.background {
                Launch::Whole
            } else {
                Launch::InSegments
            },
            cwd,
            needs,
        })];
        accesses.extend(in_git);
        accesses.extend(hosts.into_iter().map(Access::Connect));
        Ok(Intent {
            accesses,
            title: arguments.title(),
            preview: arguments.command,
            choices: None,
        })
    }

    fn waits_for_its_start(&self) -> bool {
        true
    }

    async fn run(&self, arguments: &Value, call: &Call) -> Result<Output, ToolError> {
        let arguments = Arguments::parse(arguments)?;
        // In a copy or a worktree, files are changed even before the shell starts.
        if call.role == Role::CheckOnCopy || call.scope.policy.view().worktree.is_some() {
            call.start_on_disk().await?;
        }
        if call.role == Role::CheckOnCopy {
            return on_copy::run(call, || self.run_line(&arguments, call)).await;
        }
        match &call.scope.policy.view().worktree {
            Some(view) if !arguments.background => {
                worktree::run_in(view, call, || self.run_line(&arguments, call)).await
            }
            _ => self.run_line(&arguments, call).await,
        }
    }
}

impl Bash {
    pub(crate) fn new(paths: &Paths, exec: &Exec, jobs: &Jobs) -> Self {
        Self {
            paths: paths.clone(),
            exec: exec.clone(),
            jobs: jobs.clone(),
            network: Network::new(exec),
        }
    }

    async fn run_line(&self, arguments: &Arguments, call: &Call) -> Result<Output, ToolError> {
        if !call.segments.is_empty() {
            return self.run_segments(arguments, call).await;
        }
        self.run_command(arguments, call.scope.current_folder(), call)
            .await
    }

    /// Starts a command, with a proxy if its sandbox has a private network. `hosts` are those that
    /// its call asked for.
    async fn start(
        &self,
        invocation: Invocation,
        hosts: Vec<HostPattern>,
        streams: Streams,
        call: &Call,
    ) -> io::Result<StartedCommand> {
        let Invocation {
            command,
            cwd,
            mut env,
            sandbox,
        } = invocation;
        let mut network = None;
        let is_cut_off = sandbox
            .as_ref()
            .is_some_and(|it| !it.grant.network && !it.grant.unconfined);
        if is_cut_off && call.scope.policy.has_proxy() {
            let opened = self.network.open(&call.scope, hosts).await?;
            opened.set_variables(&mut env);
            network = Some(opened);
        }
        let shell = self
            .exec
            .shell(&command, cwd, env, sandbox, streams, call.start_on_disk())
            .await?;
        Ok(StartedCommand {
            shell,
            network,
            rights: None,
        })
    }

    /// Runs a command in one shell, which starts in `cwd`.
    async fn run_command(
        &self,
        arguments: &Arguments,
        cwd: PathBuf,
        call: &Call,
    ) -> Result<Output, ToolError> {
        let command = &arguments.command;
        let scope = &call.scope;
        if arguments.background {
            self.jobs.check_limit(scope)?;
        }

        let sandbox = access::sandbox(arguments, &cwd, call).await?;
        let streams = if arguments.terminal {
            Streams::Terminal
        } else if arguments.background {
            Streams::Together
        } else {
            call.streams
        };
        let hosts = access::hosts(&arguments.access)?;
        let invocation = Invocation {
            command: command.clone(),
            cwd: cwd.clone(),
            env: variables::environment(call),
            sandbox,
        };
        let invocation = if call.role == Role::CheckOnCopy {
            invocation.on_copy(call).await?
        } else {
            invocation.in_view_of(call).await?
        };
        let started = loop {
            let starting = self.start(invocation.clone(), hosts.clone(), streams, call);
            match starting.await {
                Ok(started) => break started,
                Err(_) if has_waited_out_a_fault(call).await => {}
                Err(error) => return failed_to_start(&error, &cwd, scope),
            }
        };

        if arguments.terminal {
            return self.start_on_terminal(started, arguments, &cwd, call).await;
        }
        if !arguments.background {
            return self.wait_for_result(started, arguments, &cwd, call).await;
        }
        let id = self.jobs.start(started, command, scope);
        let text = format!(
            "Started job {id}. You will be told when it ends, so do not poll. Tools for it: \
             job_output {{job, wait_for?: regex, timeout?}} and job_stop {{job}}."
        );
        let note = variables::note(command, None, call);
        Ok(Output::text(with_notes(text, note.as_slice())))
    }

    /// Waits until a command exits, times out or is cancelled. Returns its output, with notes on
    /// how it ended.
    async fn wait_for_result(
        &self,
        mut started: StartedCommand,
        arguments: &Arguments,
        cwd: &Path,
        call: &Call,
    ) -> Result<Output, ToolError> {
        let scope = &call.scope;
        let protected = started.shell.protected.clone();
        let counter = agentd_exec::WriteCounter::of(&started.shell);
        let shell = &mut started.shell;
        let limit = time_limit(arguments.timeout, scope);
        let mut transcript = Transcript::of_call(&self.exec, scope, call.live.clone())
            .with_stdout(shell.stdout.take(), scope);
        let wait_for_end = async {
            tokio::select! {
                biased;
                exit = shell.process.wait() => exit.map(End::Exited),
                () = call.cancel.cancelled() => Ok(End::Cancelled),
                never = note_pauses(counter, call) => match never {},
                () = tokio::time::sleep(limit.saturating_sub(arguments.spent)) => Ok(End::TimedOut(limit)),
                never = protected.keep_mounts(&shell.process) => match never {},
            }
        };
        let end = transcript
            .record_until(&mut shell.output, wait_for_end)
            .await?;

        let mut output = Output::default();
        let mut notes = Vec::new();
        if let Some(network) = &started.network {
            network.catch_up();
            output.connections = network.log.take_new();
            notes = network.log.take_notes();
        }
        let is_explained = !notes.is_empty();
        if let End::Exited(exit) = end {
            output.exit_code = Some(exit.code());
            if let Some(folder) = shell.last_folder()
                && let stored = scope.policy.view().in_worktree(&folder)
                && stored != cwd
            {
                // A check's folder lasts only for the rest of its own line.
                if !matches!(call.role, Role::Check | Role::CheckOnCopy) {
                    notes.push(format!(
                        "the shell is now in {}, and relative paths start there",
                        folder.display()
                    ));
                }
                output.shell_cwd = Some(stored.into_owned());
            }
            let leftover_note = self
                .jobs
                .finish_shell(started, &mut transcript, &arguments.command, scope)
                .await;
            notes.extend(leftover_note);
        } else {
            transcript.stop(started.shell).await;
        }
        notes.extend(take_back(protected, &self.exec, scope).await);
        output.failed = output.exit_code != Some(0);
        output.stdout = transcript.take_stdout().await;

        let log_file_note = transcript.close().await;
        notes.extend(log_file_note);
        let text = transcript.excerpt();
        let failure = output.failed.then_some(text.as_str());
        notes.extend(variables::note(&arguments.command, failure, call));
        let hidden = hidden::note(&arguments.command, &text, output.failed, cwd, call).await;
        let is_explained = is_explained || hidden.is_some();
        notes.extend(hidden);
        if output.failed {
            if !is_explained
                && let Some(hint) = hint::for_failure(&text, call, self.exec.confinement())
            {
                notes.push(hint.to_owned());
            }
            notes.push(end.describe());
        }
        output.text = with_notes(text, &notes);
        Ok(output)
    }
}

impl Arguments {
    fn parse(arguments: &Value) -> Result<Self, ToolError> {
        let mut arguments: Self = parse(arguments)?;
        arguments.background |= arguments.terminal;
        Ok(arguments)
    }

    /// Returns the line that an approval shows, such as "Run npm ci (with access: network)".
    fn title(&self) -> String {
        let verb = if self.background { "Start" } else { "Run" };
        let mut title = format!("{verb} {}", headline(&self.command, 100));
        if !self.access.is_empty() {
            title += &format!(" (with access: {})", self.access.join(", "));
        }
        title
    }
}

impl End {
    fn describe(self) -> String {
        match self {
            Self::Exited(exit) => exit.to_string(),
            Self::Cancelled => "stopped by the user".to_owned(),
            Self::TimedOut(limit) => format!(
                "timed out after {} s and was ended; give a longer `timeout`, or `background: \
                 true`",
                limit.as_secs_f64()
            ),
        }
    }
}

/// Refuses a command that cannot be passed to a shell.
fn check_command(command: &str) -> Result<(), ToolError> {
    if command.trim().is_empty() {
        return Err("The command is empty.".into());
    }
    if command.contains('\0') {
        return Err(r"A command cannot hold a NUL character. Write it as printf '\0'.".into());
    }
    if command.len() > MAX_COMMAND_BYTES {
        return Err(ToolError(format!(
            "The command has {} bytes, over the limit of {MAX_COMMAND_BYTES}. Put it in a file, \
             and run that.",
            command.len()
        )));
    }
    Ok(())
}

/// A fault of the surroundings can begin between the turn's look at them and the start of a shell.
/// Nothing has run then, so the command waits and starts afterwards.
async fn has_waited_out_a_fault(call: &Call) -> bool {
    let scope = &call.scope;
    // A check is simply repeated, after a pause that its run is told of.
    if call.role != Role::Other || !scope.journal.read(outage::is_patient) {
        return false;
    }
    let waiting = scope.surroundings.wait_out_fault();
    call.cancel.run_until_cancelled(waiting).await == Some(true)
}

/// Returns the result of a command whose shell could not be started in `cwd`.
fn failed_to_start(error: &io::Error, cwd: &Path, scope: &Scope) -> Result<Output, ToolError> {
    let message = format!("The command did not run: {error}.");
    let folder_is_gone = error.get_ref().is_some_and(|cause| cause.is::<NoFolder>());
    if !folder_is_gone || cwd == scope.cwd {
        return Err(ToolError(message));
    }

    // Without this reset, every later command would fail in the same way, even a `cd`.
    let seen = scope.policy.view().seen(&scope.cwd);
    let text = format!("{message} The shell is back in {}.", seen.display());
    Ok(Output {
        shell_cwd: Some(scope.cwd.clone()),
        ..Output::failure(text)
    })
}

/// Returns the timeout that the model asked for, capped by the user's settings. No value, zero or
/// less means the default timeout.
pub(super) fn time_limit(seconds: Option<f64>, scope: &Scope) -> Duration {
    let settings = &scope.config.settings.commands;
    let Some(seconds) = seconds.filter(|seconds| *seconds > 0.0) else {
        return Duration::from_secs(settings.timeout.get());
    };
    let max = Duration::from_secs(settings.max_timeout.max(settings.timeout).get());
    Duration::try_from_secs_f64(seconds).map_or(max, |requested| requested.min(max))
}

/// Returns a command's output, followed by each of the daemon's own notes on a line in brackets.
pub(super) fn with_notes(mut text: String, notes: &[String]) -> String {
    if text.is_empty() && notes.is_empty() {
        return NO_OUTPUT.to_owned();
    }
    for note in notes {
        if !text.is_empty() && !text.ends_with('\n') {
            text.push('\n');
        }
        text += &format!("[{note}]");
    }
    text
}
