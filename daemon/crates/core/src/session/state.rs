//! A session's state, which is the fold of its events. `next_step` decides from this alone.
//!
//! The inbox, the running turn, the conversation and the working memory each fold their own part.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use agentd_protocol::agent::Worktree;
use agentd_protocol::hook::{HookFile, HookStatus};
use agentd_protocol::id::{CallId, JobId, ScheduleId, SessionId, TurnId};
use agentd_protocol::job::{ForwardedPort, JobStarted, JobStatus};
use agentd_protocol::message::NoticeKind;
use agentd_protocol::message::Usage;
use agentd_protocol::phase::Phase;
use agentd_protocol::run::OnAsk;
use agentd_protocol::session::{
    Effort, PermissionMode, Session, SessionCreated, SessionForked, SessionStatus, SessionUpdated,
};
use agentd_protocol::tool::ToolStatus;
use agentd_protocol::turn::{TurnFinished, TurnStatus};
use agentd_protocol::{EventKind, Time};
use agentd_text::headline;
use serde::{Deserialize, Serialize};

use super::external::ExternalSession;
use super::inbox::Inbox;
use super::working::push_recent;
use super::{CallCount, Conversation, Entry, Profile, Stage, Turn, Work, WorkingMemory};

/// The tool with which an attempt's agent says that it cannot do its work.
pub const GIVE_UP: &str = "give_up";

/// The length of a title that is taken from the first prompt.
const TITLE_BYTES: usize = 72;
const WARNINGS_KEPT: usize = 32;
const ENDED_JOBS_KEPT: usize = 32;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct State {
    /// The `seq` of the last event.
    pub seq: u64,
    pub cwd: PathBuf,
    pub parent: Option<SessionId>,
    /// A subagent's name.
    pub name: Option<String>,
    /// The kind of agent, for a subagent or an attempt at a task.
    pub agent: Option<String>,
    pub worktree: Option<Worktree>,
    /// The first session that this one is a fork of. They share the provider's cache.
    pub lineage: Option<SessionId>,
    pub profile: Profile,
    pub title: String,
    /// The model that the user named.
    pub model: Option<String>,
    /// The model that was found when none was named. It stays: a missing key must not send the
    /// code elsewhere.
    pub found_model: Option<String>,
    pub local_only: bool,
    pub has_children: bool,
    /// The budget and the start of the last prompt's turn. The turns that notices start after it
    /// share them.
    pub turn_budget: Option<f64>,
    pub turn_began: Time,
    /// The schedule that sent the last prompt.
    pub turn_schedule: Option<ScheduleId>,
    /// Whether someone waited for the last prompt's turn.
    pub turn_attended: bool,
    pub calls: CallCount,
    /// What the last prompt or call said about calls that need a human. The turns that notices
    /// start after it follow that too.
    pub on_ask: OnAsk,
    pub mode: PermissionMode,
    /// The allow rules that approvals have given this session and its subagents.
    pub allow: Vec<String>,
    /// The folders that the user has added to the workspace of this session and its subagents.
    pub added_folders: Vec<PathBuf>,
    /// The files of the skills that were loaded and have hooks.
    pub skill_hooks: Vec<HookFile>,
    /// The event and the command of each hook that has passed since the first such skill was loaded.
    pub passed_hooks: BTreeSet<(String, String)>,
    /// How often a background hook has woken the model since the last prompt.
    #[serde(default)]
    pub hook_wakes: u32,
    pub effort: Option<Effort>,
    pub created_at: Time,
    pub updated_at: Time,
    pub prompted_at: Time,
    pub presence: Presence,
    pub inbox: Inbox,
    pub turn: Option<Turn>,
    pub last_turn: Option<(TurnId, TurnFinished)>,
    /// Why the agent has given up. No model is called again until someone sends a prompt.
    pub gave_up: Option<String>,
    /// The last turn that changed files.
    pub last_changed: Option<TurnId>,
    /// A subagent's turn of whose end the parent has not been told.
    pub unreported: Option<TurnId>,
    /// The latest warnings, so that none is given twice.
    pub warnings: Vec<String>,
    /// The latest of those that are about a text which the model is not shown whole.
    pub cut_warnings: Vec<String>,
    pub conversation: Conversation,
    pub external: Option<ExternalSession>,
    pub working: WorkingMemory,
    /// The content hash of each file as the model last saw it, by canonical path.
    pub seen: BTreeMap<PathBuf, String>,
    /// The folder to which a command's `cd` has led, if any.
    pub shell_cwd: Option<PathBuf>,
    /// The background jobs that run, and the latest that have ended.
    pub jobs: Vec<Job>,
    pub usage: Usage,
    /// Whether the session has ever waited for a person, or long for anything else.
    pub has_waited: bool,
}

/// Whether the SessionStart hooks are due.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Presence {
    #[default]
    New,
    Started,
    Ended,
}

/// A command that runs in the background.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Job {
    pub id: JobId,
    pub command: String,
    pub started_at: Time,
    pub status: JobStatus,
    pub exit_code: Option<i32>,
    /// A command left this process behind. Nobody asked for it, so its end starts no turn.
    pub leftover: bool,
    /// Empty once the job has ended.
    pub ports: Vec<ForwardedPort>,
}

impl State {
    pub fn apply(&mut self, entry: &Entry) {
        self.has_waited |= self.shows_a_wait(entry);
        self.seq = entry.seq;
        self.updated_at = entry.at;
        self.seen.extend(entry.detail.seen.clone());
        if entry.detail.shell_cwd.is_some() {
            self.shell_cwd = entry.detail.shell_cwd.clone();
        }
        self.usage += entry.spent().map(|(_, usage)| usage).unwrap_or_default();
        self.calls.apply(entry);

        // The order matters. Working memory reads a call before the turn closes it, and a turn that
        // starts reads its work before the inbox removes that.
        self.apply_to_session(entry);
        self.apply_to_external(entry);
        self.working.apply(entry, self.turn.as_ref(), &self.cwd);
        self.conversation.apply(entry);
        self.apply_to_turn(entry);
        self.inbox
            .apply(entry, &self.jobs, self.turn.as_ref().map(|turn| &turn.id));
    }

    fn apply_to_session(&mut self, entry: &Entry) {
        match &entry.kind {
            EventKind::SessionCreated(created) => self.begin(created, entry),
            EventKind::SessionForked(forked) => self.fork(forked, entry),
            EventKind::SessionUpdated(updated) => self.update(updated),
            EventKind::SessionEnded(_) => self.presence = Presence::Ended,
            EventKind::UserMessage(_) => {
                self.presence = Presence::Started;
                self.gave_up = None;
            }
            EventKind::ToolFinished(finished)
                if finished.name == GIVE_UP && finished.status == ToolStatus::Ok =>
            {
                self.gave_up = self.reason_given_in(&finished.call_id);
            }
            EventKind::Warning(warning) => {
                push_recent(&mut self.warnings, warning.message.clone(), WARNINGS_KEPT);
                if entry.detail.warns_of_cut {
                    push_recent(
                        &mut self.cut_warnings,
                        warning.message.clone(),
                        WARNINGS_KEPT,
                    );
                }
            }
            EventKind::CheckpointCreated(checkpoint) if !checkpoint.paths.is_empty() => {
                self.last_changed = entry.turn.clone();
            }
            EventKind::PromptQueued(prompt) => {
                self.prompted_at = entry.at;
                self.hook_wakes = 0;
                self.title_if_untitled(&prompt.text);
            }
            EventKind::NoticeQueued(notice) if notice.wakes && notice.kind == NoticeKind::Hook => {
                self.hook_wakes += 1;
            }
            EventKind::CallQueued(call) if call.check.is_none() => {
                self.title_if_untitled(call.arguments["command"].as_str().unwrap_or(&call.name));
            }
            EventKind::ModelSelected(selected) if entry.detail.found => {
                self.found_model = Some(selected.model.clone());
            }
            EventKind::SkillLoaded(skill) => {
                let is_new = |file: &HookFile| !self.skill_hooks.contains(file);
                let new_file = skill.hooks.clone().filter(is_new);
                self.skill_hooks.extend(new_file);
            }
            EventKind::HookFinished(run)
                if run.status == HookStatus::Ok && !self.skill_hooks.is_empty() =>
            {
                self.passed_hooks
                    .insert((run.event.clone(), run.command.clone()));
            }
            EventKind::AgentStarted(_) => self.has_children = true,
            EventKind::AgentReported(_) => self.unreported = None,
            EventKind::JobStarted(started) => self.add_job(started, entry.at),
            EventKind::JobListening(listening) => {
                if let Some(job) = self.jobs.iter_mut().find(|job| job.id == listening.job_id) {
                    let port = ForwardedPort::new(listening.port, &listening.address);
                    job.ports.push(port);
                }
            }
            EventKind::JobFinished(finished) => {
                if let Some(job) = self.jobs.iter_mut().find(|job| job.id == finished.job_id) {
                    job.status = finished.status;
                    job.exit_code = finished.exit_code;
                    job.ports.clear();
                }
            }
            _ => {}
        }
    }

    /// The `reason` with which a running call was started.
    fn reason_given_in(&self, call: &CallId) -> Option<String> {
        let calls = &self.turn.as_ref()?.calls;
        let open = calls.iter().find(|open| open.call.id == *call)?;
        let Stage::Started { arguments, .. } = &open.stage else {
            return None;
        };
        Some(arguments["reason"].as_str()?.trim().to_owned())
    }

    fn begin(&mut self, created: &SessionCreated, entry: &Entry) {
        let created = created.clone();
        self.cwd = created.cwd;
        self.mode = created.permission_mode;
        self.model = created.model;
        self.effort = created.effort;
        self.parent = created.parent_id;
        self.name = created.name;
        self.agent = created.agent;
        self.worktree = created.worktree;
        self.title = created.title.unwrap_or_default();
        self.profile = entry.detail.profile.clone().unwrap_or_default();
        // A fork of a local-only session has its conversation, and so stays local-only.
        self.local_only |= created.local_only;
        self.created_at = entry.at;
    }

    /// The events before a fork's mark are copies of another session's. The fork keeps what the
    /// model knew from them, and starts afresh in everything else.
    fn fork(&mut self, forked: &SessionForked, entry: &Entry) {
        let source = std::mem::take(self);
        *self = Self {
            conversation: source.conversation,
            working: source.working,
            seen: source.seen,
            shell_cwd: source.shell_cwd,
            lineage: source.lineage.or(Some(forked.from_session_id.clone())),
            local_only: source.local_only,
            seq: entry.seq,
            updated_at: entry.at,
            ..Self::default()
        };
        if source.cwd != forked.created.cwd {
            self.leave_folder();
        }
        // The copied events may come from a file, which must not be able to run a hook or to make a
        // folder readable. A subagent gets its parent's hooks by its profile.
        if entry.detail.keeps_skills {
            self.skill_hooks = source.skill_hooks;
            self.passed_hooks = source.passed_hooks;
        } else if forked.created.parent_id.is_none() {
            self.conversation.skill_folders.clear();
        }
        self.begin(&forked.created, entry);
    }

    fn update(&mut self, updated: &SessionUpdated) {
        if let Some(model) = &updated.model {
            self.model = Some(model.clone());
        }
        if let Some(title) = &updated.title {
            self.title = title.clone();
        }
        self.mode = updated.permission_mode.unwrap_or(self.mode);
        self.local_only |= updated.local_only;
        self.turn_budget = updated.max_cost.or(self.turn_budget);
        if updated.default_effort {
            self.effort = None;
        }
        self.effort = updated.effort.or(self.effort);
        if let Some(folders) = &updated.additional_directories {
            self.added_folders = folders.clone();
        }

        if updated.ask_again {
            self.allow.clear();
        }
        for rule in &updated.allow {
            if !self.allow.contains(rule) {
                self.allow.push(rule.clone());
            }
        }
    }

    fn title_if_untitled(&mut self, text: &str) {
        if self.title.is_empty() {
            self.title = headline(text, TITLE_BYTES);
        }
    }

    fn add_job(&mut self, started: &JobStarted, at: Time) {
        let has_ended = |job: &Job| job.status != JobStatus::Running;
        if self.jobs.iter().filter(|job| has_ended(job)).count() >= ENDED_JOBS_KEPT
            && let Some(oldest) = self.jobs.iter().position(has_ended)
        {
            self.jobs.remove(oldest);
        }
        self.jobs.push(Job {
            id: started.job_id.clone(),
            command: started.command.clone(),
            started_at: at,
            status: JobStatus::Running,
            exit_code: None,
            leftover: started.leftover,
            ports: Vec::new(),
        });
    }

    fn apply_to_turn(&mut self, entry: &Entry) {
        let Some(id) = &entry.turn else { return };
        match (&entry.kind, &mut self.turn) {
            (EventKind::TurnStarted(_), _) => {
                let work = self.inbox.work_of(id);
                if let Some(Work::Prompt { prompt, .. }) = work {
                    self.turn_budget = prompt.options.max_cost;
                    self.turn_began = entry.at;
                    self.turn_attended = prompt.options.attended;
                    self.turn_schedule = prompt.options.schedule_id.clone();
                    self.on_ask = prompt.options.on_ask;
                }
                if let Some(Work::Call(call)) = work
                    && let Some(direct) = &call.direct
                {
                    self.on_ask = direct.on_ask;
                }
                self.turn = Some(Turn::begin(id, entry.seq, work));
            }
            (EventKind::TurnFinished(finished), Some(turn)) if turn.id == *id => {
                self.turn = None;
                self.owe_report(id);
                if finished.status != TurnStatus::Completed {
                    self.inbox.silence_notices();
                }
                self.last_turn = Some((id.clone(), finished.clone()));
            }
            // The first turn was withdrawn before it ran. A subagent must report even then, because
            // its report is also what removes its worktree.
            (EventKind::TurnFinished(_), None) if self.last_turn.is_none() => self.owe_report(id),
            (_, Some(turn)) if turn.id == *id => {
                for message in turn.apply(entry) {
                    self.conversation.push(entry.seq, message);
                }
            }
            _ => {}
        }
    }

    /// A subagent tells its parent of each turn's end, unless a call of the parent waits for it.
    fn owe_report(&mut self, turn: &TurnId) {
        if self.parent.is_some() && self.profile.awaited_turn.as_ref() != Some(turn) {
            self.unreported = Some(turn.clone());
        }
    }

    /// Takes back what the model knew earlier. What happened, and what it cost, stays.
    pub fn rewind(&mut self, earlier: &Self) {
        let later = std::mem::replace(&mut self.conversation, earlier.conversation.clone());
        self.conversation
            .skill_folders
            .retain(|folder| later.skill_folders.contains(folder));
        // An external agent's session cannot be taken back, so the agent begins a new one.
        self.external = None;
        self.seen = earlier.seen.clone();
        self.shell_cwd = earlier.shell_cwd.clone();
        if earlier.cwd != self.cwd {
            self.leave_folder();
        }
    }

    /// The conversation comes from another folder. The system text names that one, so it is
    /// assembled anew.
    fn leave_folder(&mut self) {
        self.shell_cwd = None;
        self.conversation.selected = None;
    }

    /// The folder in which the next command starts, and from which a call's relative paths lead.
    /// A check starts in the session's folder, wherever the model has left the shell.
    pub fn current_folder(&self) -> &PathBuf {
        let next_call = self.turn.as_ref().and_then(|turn| turn.calls.first());
        let is_check = next_call.is_some_and(|open| open.check_name().is_some());
        match &self.shell_cwd {
            Some(folder) if !is_check => folder,
            _ => &self.cwd,
        }
    }

    /// The user's folder for this session: its own, or the one in the checkout that its worktree
    /// came from.
    pub fn listed_under(&self) -> PathBuf {
        if let Some(worktree) = &self.worktree
            && let Ok(inner) = self.cwd.strip_prefix(&worktree.path)
        {
            return worktree.origin.iter().chain(inner).collect();
        }
        self.cwd.clone()
    }

    /// The permission mode that applies now. A turn that plans or presents may change nothing.
    pub fn mode_now(&self) -> PermissionMode {
        match self.turn.as_ref().and_then(|turn| turn.phase) {
            Some(Phase::Plan | Phase::Present) => PermissionMode::Plan,
            _ => self.mode,
        }
    }

    /// The deny rules of the session's profile and of its running turn.
    pub fn deny_rules(&self) -> Vec<String> {
        let of_turn = self.turn.iter().flat_map(|turn| &turn.deny);
        self.profile.deny.iter().chain(of_turn).cloned().collect()
    }

    /// The files of the session's own kind of agent and of its skills, if they have hooks.
    pub fn hook_files(&self) -> Vec<HookFile> {
        let files = self.profile.hooks.iter().chain(&self.skill_hooks);
        files.cloned().collect()
    }

    /// Whether a call that would ask a human is denied.
    pub fn is_unattended(&self) -> bool {
        self.profile.unattended || self.on_ask == OnAsk::Deny
    }

    pub fn running_jobs(&self) -> impl Iterator<Item = &Job> {
        self.jobs
            .iter()
            .filter(|job| job.status == JobStatus::Running)
    }

    pub fn status(&self) -> SessionStatus {
        match &self.turn {
            Some(turn) if turn.paused.is_some() => SessionStatus::Paused,
            Some(turn) if turn.pending_approvals().next().is_some() => SessionStatus::Waiting,
            None if !self.inbox.wakes() => SessionStatus::Idle,
            _ => SessionStatus::Running,
        }
    }

    /// Whether a daemon that starts must resume this session.
    pub fn has_work(&self) -> bool {
        self.status() != SessionStatus::Idle
            || self.unreported.is_some()
            || self.running_jobs().next().is_some()
    }

    /// The session as clients see it.
    pub fn summary(&self, id: &SessionId) -> Session {
        let running = self.turn.as_ref().map(|turn| turn.id.clone());
        let queued = self
            .inbox
            .turns()
            .filter(|queued| Some(*queued) != running.as_ref())
            .cloned();
        let selected = self
            .conversation
            .selected
            .as_ref()
            .map(|selected| selected.model.clone());
        Session::new(
            id,
            self.listed_under(),
            &self.title,
            self.status(),
            self.mode,
            self.created_at,
            self.updated_at,
        )
        .model(self.model.clone().or(selected))
        .effort(self.effort)
        .last_seq(self.seq)
        .queued_turn_ids(queued.collect::<Vec<_>>())
        .turn_id(running)
        .last_turn(self.last_turn.as_ref().map(|(_, finished)| finished.status))
        .running_jobs(self.running_jobs().count() as u32)
        .usage(self.usage)
        .local_only(self.local_only)
        .allow(self.allow.clone())
        .additional_directories(self.added_folders.clone())
        .phase(self.turn.as_ref().and_then(|turn| turn.phase))
        .parent_id(self.parent.clone())
        .name(self.name.clone())
        .agent(self.agent.clone())
        .worktree(self.worktree.clone())
        .run_id(self.profile.run.as_deref().map(Into::into))
    }
}
