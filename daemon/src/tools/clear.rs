//! Decides whether a call may run: its schema, the PreToolUse hooks, policy, and a human's answer.

use agentd_config::Config;
use agentd_core::{Clearance, OpenCall, Stage, State};
use agentd_exec::{Confinement, Grant};
use agentd_policy::{Access, Approver, Segment, Subject, Verdict};
use agentd_protocol::Env;
use agentd_protocol::approval::{ApprovalAnswered, ApprovalKind, ApprovalRequested, Decision};
use agentd_protocol::id::ApprovalId;
use agentd_protocol::permission::{ReasonCode, Ruling};
use agentd_protocol::session::{PermissionMode, Warning};
use agentd_protocol::tool::ToolStatus;
use agentd_text::headline;

use super::decision::{Caller, Facts, Outcome, PolicyRuling, decide};
use super::pipeline::Found;
use super::record::Ending;
use super::undoable::Question;
use super::{Intent, Scope, ToolError, vouched};
use crate::extensions::hooks::{HookInput, HookOutcome, HookPermission, Hooks};

/// Nobody is asked to approve a longer command or diff, since an approval must show all of it.
pub(crate) const MAX_PREVIEW_BYTES: usize = 16 << 20;

/// Decides whether a call may run now. It leaves in `found` the arguments that are to run, which a
/// hook may have changed.
pub(super) async fn clear(
    found: &mut Found,
    scope: &Scope,
    hooks: &Hooks,
    config: &Config,
) -> Result<Cleared, Held> {
    let input = match found.open.stage.clone() {
        Stage::Answered(request, answer) => {
            found.open.call.arguments = request.arguments.clone();
            apply_answer(&request, answer, scope, config).await?
        }
        Stage::Started { arguments, answer } => {
            found.open.call.arguments = arguments;
            Input {
                answer,
                ..Input::default()
            }
        }
        _ => {
            found.tool.validate(&found.open.call.arguments)?;
            ask_hooks(found, scope, hooks).await?
        }
    };

    weigh(found, input, scope, hooks).await
}

/// Judges a call by its policy, together with what the hooks or the user have said.
async fn weigh(
    found: &mut Found,
    mut input: Input,
    scope: &Scope,
    hooks: &Hooks,
) -> Result<Cleared, Held> {
    let call = &found.open.call;
    let intent = found.tool.tool.prepare(&call.arguments, scope).await?;
    let approver = who_is_asked(found, &intent, &input, scope);
    let mut verdict = judge(found, &intent.accesses, approver, scope);
    vouched::adjust(&mut verdict, &found.open, &intent.accesses, &scope.policy);

    let clearance = found.open.clearance().cloned();
    let clearance = clearance.as_ref();
    let facts = Facts {
        policy: policy_ruling(&verdict),
        hook: input.hook,
        caller: caller(clearance, &input),
        is_approved: is_approved(&found.open, &intent, scope) && was_told(&found.open, &verdict),
        is_question: intent.choices.is_some(),
        is_unattended: scope.journal.read(State::is_unattended),
    };
    let outcome = decide(facts);
    tracing::debug!(?outcome, ?facts, "decided");

    let needs_permission = matches!(outcome, Outcome::Ask | Outcome::DeniedUnattended)
        && facts.caller != Caller::Gate
        && !facts.is_question;
    if needs_permission
        && !input.was_requested
        && request_from_hooks(found, &mut input, scope, hooks).await?
    {
        return Box::pin(weigh(found, input, scope, hooks)).await;
    }

    match outcome {
        Outcome::Run => {
            let cleared = Cleared::new(intent, verdict, clearance, input);
            if scope.journal.read(|state| state.profile.confined) {
                return cleared.confined(clearance, scope);
            }
            Ok(cleared)
        }
        Outcome::Ask if intent.preview.len() > MAX_PREVIEW_BYTES => Err(denied(format!(
            "Denied: this needs approval, and is too large to show to the user (over {} MiB). Do \
             it in smaller steps, or with a command.",
            MAX_PREVIEW_BYTES >> 20
        ))),
        Outcome::Ask => {
            let (hosts, others) = split_off_new_hosts(found, &intent.accesses, scope);
            let without_hosts = Facts {
                policy: policy_ruling(&judge(found, &others, approver, scope)),
                ..facts
            };
            let request = request(found, intent, verdict, scope)
                .hosts_only(!hosts.is_empty() && decide(without_hosts) == Outcome::Run)
                .hosts(hosts);
            Err(Held::Asks(request.into()))
        }
        Outcome::DeniedByPolicy => Err(denied_by_policy(verdict)),
        Outcome::DeniedUnattended => Err(denied_unattended(&verdict)),
    }
}

/// Holds a call that was cleared after all, until the user has answered.
pub(super) async fn ask_anyway(found: &Found, question: Question, scope: &Scope) -> Held {
    let arguments = &found.open.call.arguments;
    let intent = match found.tool.tool.prepare(arguments, scope).await {
        Ok(intent) => intent,
        Err(error) => return error.into(),
    };
    let mut verdict = judge(found, &intent.accesses, Approver::User, scope);
    verdict.decision = Ruling::Ask;
    verdict.reason = question.reason;
    verdict.always = Vec::from_iter(question.always);
    let never_asks = scope.policy.mode() == PermissionMode::DontAsk;
    if never_asks || scope.journal.read(State::is_unattended) {
        return denied_unattended(&verdict);
    }
    Held::Asks(request(found, intent, verdict, scope).into())
}

/// Only the user's own answer, or a `Grant` rule, gives a command the user's credentials. A command
/// that runs on any other word is judged without them.
fn who_is_asked(found: &Found, intent: &Intent, input: &Input, scope: &Scope) -> Approver {
    let open = &found.open;
    if open.is_repeatable() || matches!(open.clearance(), Some(Clearance::Step { .. })) {
        return Approver::Nobody;
    }

    let is_typed = open.clearance() == Some(&Clearance::UserWritten);
    let is_vouched_for = input.hook == Some(HookPermission::Allow)
        || (is_typed && scope.journal.read(State::is_unattended));
    let must_ask = |approver| judge(found, &intent.accesses, approver, scope).is_binding();
    if is_vouched_for && must_ask(Approver::User) && !must_ask(Approver::Nobody) {
        Approver::Nobody
    } else {
        Approver::User
    }
}

/// Whether an approval named the access that the call would now get for the user's credentials.
/// Git's settings may have changed during the wait.
fn was_told(open: &OpenCall, verdict: &Verdict) -> bool {
    match &open.stage {
        Stage::Answered(request, _) if verdict.uses_credentials => {
            let access = verdict.access();
            access.iter().all(|name| request.access.contains(name))
        }
        _ => true,
    }
}

/// What a call that may run takes along.
pub(super) struct Cleared {
    pub(super) accesses: Vec<Access>,
    /// What its commands may do beyond the plain sandbox.
    pub(super) grant: Grant,
    pub(super) segments: Vec<Segment>,
    /// Whether one of the user's rules allows the call, and not merely the mode.
    pub(super) is_by_rule: bool,
    /// What a workflow's step adds to its command's environment.
    pub(super) variables: Env,
    /// What the user wrote with their approval.
    pub(super) answer: Option<String>,
    /// What hooks and the user want the model to read with the result.
    pub(super) notes: Vec<String>,
}

/// Why a call does not run now.
pub(super) enum Held {
    /// The call waits for this approval.
    Asks(Box<ApprovalRequested>),
    /// The call is denied or wrong, and this is its result.
    Ends(Box<Ending>),
}

/// What the hooks say about a new call, or the user about a call that has asked.
#[derive(Default)]
struct Input {
    hook: Option<HookPermission>,
    /// A hook has changed the call's arguments.
    is_rewritten: bool,
    /// The PermissionRequest hooks have had their say.
    was_requested: bool,
    answer: Option<String>,
    notes: Vec<String>,
}

impl Cleared {
    fn new(intent: Intent, verdict: Verdict, clearance: Option<&Clearance>, input: Input) -> Self {
        let mut cleared = Self {
            accesses: intent.accesses,
            grant: verdict.grant,
            segments: verdict.segments,
            is_by_rule: verdict.code == ReasonCode::AllowRule,
            variables: Env::new(),
            answer: input.answer,
            notes: input.notes,
        };
        if let Some(Clearance::Step {
            variables,
            unconfined,
            ..
        }) = clearance
        {
            cleared.grant.unconfined |= unconfined;
            cleared.variables.clone_from(variables);
        }
        cleared
    }

    /// Takes back all that the call was granted beyond the sandbox. Only a set-up, which the user
    /// wrote, keeps the network.
    fn confined(mut self, clearance: Option<&Clearance>, scope: &Scope) -> Result<Self, Held> {
        let is_command = |access: &Access| matches!(access, Access::Command(_));
        if self.accesses.iter().any(is_command) && scope.exec.confinement() == Confinement::None {
            let reason = "Denied: this session's commands must be confined, and this machine has \
                          no sandbox.";
            return Err(denied(reason.to_owned()));
        }
        self.grant = Grant {
            network: self.grant.network && clearance == Some(&Clearance::Setup),
            ..Grant::default()
        };
        self.segments.clear();
        Ok(self)
    }
}

fn judge(found: &Found, accesses: &[Access], approver: Approver, scope: &Scope) -> Verdict {
    let subject = Subject {
        tool: &found.open.call.name,
        source: &found.tool.tool.spec().origin,
        accesses,
    };
    scope.policy.judge_for(&subject, approver)
}

/// Separates the hosts that a call asks for and does not have yet from its other accesses.
fn split_off_new_hosts(
    found: &Found,
    accesses: &[Access],
    scope: &Scope,
) -> (Vec<String>, Vec<Access>) {
    let mut hosts = Vec::new();
    let mut others = Vec::new();
    for access in accesses {
        let is_new = || {
            let verdict = judge(found, std::slice::from_ref(access), Approver::User, scope);
            verdict.code == ReasonCode::NeedsAccess
        };
        match access {
            Access::Connect(host) if is_new() => hosts.push(host.to_string()),
            _ => others.push(access.clone()),
        }
    }
    (hosts, others)
}

fn policy_ruling(verdict: &Verdict) -> PolicyRuling {
    match verdict.decision {
        Ruling::Allow => PolicyRuling::Allow,
        Ruling::Ask if verdict.is_binding() => PolicyRuling::MustAsk,
        Ruling::Ask => PolicyRuling::Ask,
        _ => PolicyRuling::Deny,
    }
}

fn caller(clearance: Option<&Clearance>, input: &Input) -> Caller {
    match clearance {
        Some(Clearance::Gate(_)) => Caller::Gate,
        Some(Clearance::Step { approved: true, .. }) if input.is_rewritten => Caller::RewrittenStep,
        Some(Clearance::Step { approved: true, .. }) => Caller::ApprovedStep,
        Some(Clearance::UserWritten | Clearance::Setup | Clearance::Step { .. }) => Caller::User,
        None => Caller::Other,
    }
}

/// Whether the call has an approval that still holds. A refused call has ended before this is
/// asked.
fn is_approved(open: &OpenCall, intent: &Intent, scope: &Scope) -> bool {
    match &open.stage {
        // The files may have changed during the wait. The user approved only the change that they
        // were shown.
        Stage::Answered(request, _) if open.clearance().is_none() => {
            request.preview == shown(&intent.preview, open, scope)
        }
        Stage::Answered(..) | Stage::Started { .. } => true,
        _ => false,
    }
}

/// Ends a call that the user refused, and saves the rules of an "always".
async fn apply_answer(
    request: &ApprovalRequested,
    answer: ApprovalAnswered,
    scope: &Scope,
    config: &Config,
) -> Result<Input, Held> {
    tracing::debug!(approval = %request.approval_id, decision = %answer.decision, "answered");
    match answer.decision {
        // The rules of a `session` answer were stored with the answer.
        Decision::Allow | Decision::Session => {}
        Decision::Always => remember(&request.always, scope, config).await,
        _ => return Err(refused(answer.message)),
    }

    let mut notes = Vec::new();
    if request.kind == ApprovalKind::Permission
        && let Some(message) = &answer.message
    {
        notes.push(format!("The user allowed this call, and wrote: {message}"));
    }
    Ok(Input {
        answer: answer.message,
        notes,
        ..Input::default()
    })
}

/// Runs the PreToolUse hooks, which may block the call or change its arguments.
async fn ask_hooks(found: &mut Found, scope: &Scope, hooks: &Hooks) -> Result<Input, Held> {
    let call = &found.open.call;
    let input = HookInput::PreToolUse {
        call_id: &call.id,
        tool: &call.name,
        arguments: &call.arguments,
    };
    let outcome = scope.hook(hooks, input).await;
    let mut input = Input::default();
    apply_hooks(outcome, found, &mut input, scope)?;
    Ok(input)
}

/// Runs the PermissionRequest hooks, which have the same say as the PreToolUse hooks. Returns
/// whether the call must be judged again.
async fn request_from_hooks(
    found: &mut Found,
    input: &mut Input,
    scope: &Scope,
    hooks: &Hooks,
) -> Result<bool, Held> {
    let call = &found.open.call;
    let request = HookInput::PermissionRequest {
        call_id: &call.id,
        tool: &call.name,
        arguments: &call.arguments,
    };
    let outcome = scope.hook(hooks, request).await;
    let has_say = outcome.permission.is_some() || outcome.updated_input.is_some();
    input.was_requested = true;
    apply_hooks(outcome, found, input, scope)?;
    Ok(has_say)
}

/// Ends a call that the hooks block, or adds what they say to `input`.
fn apply_hooks(
    outcome: HookOutcome,
    found: &mut Found,
    input: &mut Input,
    scope: &Scope,
) -> Result<(), Held> {
    scope.halt(outcome.stop.as_deref());
    if let Some(reason) = outcome.blocked.or(outcome.stop) {
        return Err(denied(reason));
    }

    if let Some(arguments) = outcome.updated_input {
        found
            .tool
            .validate(&arguments)
            .map_err(|ToolError(why)| denied(format!("A hook broke the call. {why}")))?;
        input.is_rewritten |= found.open.call.arguments != arguments;
        found.open.call.arguments = arguments;
    }
    input.hook = input.hook.max(outcome.permission);
    input.notes.extend(outcome.context);
    Ok(())
}

/// Builds the approval that the call waits for.
fn request(found: &Found, intent: Intent, verdict: Verdict, scope: &Scope) -> ApprovalRequested {
    let call = &found.open.call;
    let new_request = |kind: ApprovalKind, title: &str| {
        let id = ApprovalId::generate();
        ApprovalRequested::new(
            id,
            kind,
            &call.id,
            &call.name,
            call.arguments.clone(),
            title,
        )
    };

    let mut request = if let Some(Clearance::Gate(gate)) = found.open.clearance() {
        new_request(gate.kind, &gate.title).preview(shown(&gate.preview, &found.open, scope))
    } else {
        let kind = match intent.choices {
            Some(_) => ApprovalKind::Question,
            None => ApprovalKind::Permission,
        };
        let title = if intent.title.is_empty() {
            headline(&format!("{} {}", call.name, call.arguments), 200)
        } else {
            intent.title
        };
        let is_command = |access: &Access| matches!(access, Access::Command(_));
        let access = intent
            .accesses
            .iter()
            .any(is_command)
            .then(|| verdict.access());
        new_request(kind, &title)
            .access(access.unwrap_or_default())
            .preview(shown(&intent.preview, &found.open, scope))
            .always(verdict.always)
            .for_session(verdict.for_session)
            .choices(intent.choices.unwrap_or_default())
    };
    if verdict.decision == Ruling::Ask {
        request.reason = verdict.reason;
    }
    request
}

/// A preview as the user sees it: whole, and without secrets.
fn shown(preview: &str, open: &OpenCall, scope: &Scope) -> String {
    // A placeholder in a command could hide what it runs, and the request has the command anyway.
    if open.call.arguments["command"] == preview {
        return preview.to_owned();
    }
    scope.secrets().redact(preview).into_owned()
}

/// Saves the rules of an "always". A failure only warns, because the user has allowed the call.
async fn remember(rules: &[String], scope: &Scope, config: &Config) {
    if let Err(error) = agentd_policy::remember(config, &scope.config.project, rules).await {
        scope.append(Warning::new(format!(
            "The call is allowed this once, but its rule was not saved: {error:#}"
        )));
    }
}

fn refused(message: Option<String>) -> Held {
    denied(match message {
        Some(message) => format!("The user denied this call: {message}"),
        None => "The user denied this call. Do not try it another way; go on without it, or ask \
                 what they want."
            .to_owned(),
    })
}

fn denied_by_policy(verdict: Verdict) -> Held {
    let mut ending = Ending::bare(ToolStatus::Denied, format!("Denied: {}.", verdict.reason));
    ending.reason = Some(verdict.reason);
    Held::Ends(ending.into())
}

fn denied_unattended(verdict: &Verdict) -> Held {
    let why = if verdict.decision == Ruling::Ask {
        format!(" ({})", verdict.reason)
    } else {
        String::new()
    };
    denied(format!(
        "Denied, since nobody is there to ask{why}. Do without it, or say what you need."
    ))
}

fn denied(reason: String) -> Held {
    Held::Ends(Ending::bare(ToolStatus::Denied, reason).into())
}

impl From<ToolError> for Held {
    fn from(error: ToolError) -> Self {
        Self::Ends(Box::new(error.into()))
    }
}
