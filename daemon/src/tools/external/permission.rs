//! Takes an agent's request for permission through the same hooks, rules and approvals as any call.

use std::sync::Arc;

use agentd_config::rule::{Rule, Target};
use agentd_core::Stage;
use agentd_policy::{Access, Origin, Subject, Verdict};
use agentd_protocol::approval::ApprovalRequested;
use agentd_protocol::permission::{ReasonCode, Ruling};
use agentd_protocol::tool::{ToolKind, ToolStatus};
use agentd_store::StoreError;
use async_trait::async_trait;
use serde_json::{Value, json};

use super::ExternalCall;
use crate::extensions::hooks::HookInput;
use crate::tools::clear::{Held, clear};
use crate::tools::pipeline::Found;
use crate::tools::record::{self, Ending};
use crate::tools::registry::{Registered, may_call};
use crate::tools::{
    Call, Effect, Exposure, Intent, NoArguments, Output, Pipeline, Scope, Spec, Tool, ToolError,
};

pub(crate) enum Permission {
    /// The call may run. The notes are what hooks and the user want the agent to read.
    Allowed(Vec<String>),
    Asks(Box<ApprovalRequested>),
    /// The denial is recorded as the call's result, with this text.
    Denied(String),
}

/// What the rules would have said of a call that the agent ran without asking.
pub(crate) enum Unasked {
    /// They allow it, or else the sandbox has enforced them.
    Fine,
    NeedsApproval,
    /// A rule denies the call, and the sandbox could not enforce that.
    Forbidden(String),
}

impl Pipeline {
    /// Decides on a call that is new, or whose approval has been answered.
    pub(crate) async fn judge_external(
        &self,
        call: &ExternalCall,
        stage: Stage,
        scope: &Scope,
    ) -> Result<Permission, StoreError> {
        let mut found = Found {
            open: call.at(stage),
            tool: Registered::new(Arc::new(StandIn::new(call))),
        };
        let decision = match call.obstacle(scope) {
            Some(why) => Err(denial(why)),
            None => clear(&mut found, scope, &self.hooks, &self.config).await,
        };
        let decision = match decision {
            Ok(_) | Err(Held::Asks(_)) if found.open.call.arguments != call.arguments => Err(
                denial("a hook rewrites it, and an agent's call cannot be changed".into()),
            ),
            decision => decision,
        };
        match decision {
            Ok(cleared) => Ok(Permission::Allowed(cleared.notes)),
            Err(Held::Asks(mut request)) => {
                request.tool_kind = Some(call.kind);
                Ok(Permission::Asks(request))
            }
            Err(Held::Ends(ending)) => {
                let text = ending.output.text.clone();
                let input = HookInput::PermissionDenied {
                    call_id: &call.id,
                    tool: &call.name,
                    arguments: &call.arguments,
                    reason: &text,
                };
                scope.hook(&self.hooks, input).await;
                record::finish(&found.open, *ending, scope).await?;
                Ok(Permission::Denied(text))
            }
        }
    }
}

impl ExternalCall {
    /// Why it is no use to ask anyone. The agent's sandbox was made at its start, and no answer
    /// widens it.
    fn obstacle(&self, scope: &Scope) -> Option<String> {
        let is_passive = matches!(self.origin, Origin::Mcp { .. })
            && matches!(
                self.kind,
                ToolKind::Read | ToolKind::Search | ToolKind::Think
            );
        if !is_passive && !may_call(scope, &self.name) {
            return Some(format!("this agent may not use {}", self.name));
        }
        let verdict = self.verdict(scope);
        self.exceeds_sandbox(&verdict).then(|| {
            format!(
                "{}, and an external agent gets nothing beyond its sandbox",
                verdict.reason
            )
        })
    }

    fn exceeds_sandbox(&self, verdict: &Verdict) -> bool {
        let writes = matches!(self.accesses.first(), Some(Access::Write(_)));
        verdict.decision == Ruling::Ask
            && match verdict.code {
                ReasonCode::NeedsAccess => true,
                ReasonCode::OutsideWorkspace | ReasonCode::Protected if writes => true,
                _ => !verdict.access().is_empty(),
            }
    }

    pub(crate) fn is_command(&self) -> bool {
        self.kind == ToolKind::Execute
    }

    pub(crate) fn judge_unasked(&self, scope: &Scope) -> Unasked {
        let changes = |it: &Access| matches!(it, Access::Command(_) | Access::Write(_));
        if !self.accesses.iter().any(changes) {
            return Unasked::Fine;
        }
        let verdict = self.verdict(scope);
        let rule = verdict
            .rule
            .as_deref()
            .and_then(|it| Rule::parse(Ruling::Deny, it).ok());
        let is_about_command =
            rule.is_some_and(|rule| matches!(rule.target, Target::Command(_) | Target::Tool(_)));
        // The sandbox cannot keep a new file from being made, and this edit has succeeded.
        let is_edit = matches!(self.accesses.first(), Some(Access::Write(_)));
        match verdict.decision {
            Ruling::Deny
                if verdict.code == ReasonCode::DenyRule && (is_about_command || is_edit) =>
            {
                Unasked::Forbidden(verdict.reason)
            }
            Ruling::Ask if !self.exceeds_sandbox(&verdict) => Unasked::NeedsApproval,
            _ => Unasked::Fine,
        }
    }

    fn verdict(&self, scope: &Scope) -> Verdict {
        scope.policy.judge(&Subject {
            tool: &self.name,
            source: &self.origin,
            accesses: &self.accesses,
        })
    }
}

fn denial(reason: String) -> Held {
    let mut ending = Ending::bare(ToolStatus::Denied, format!("Denied: {reason}."));
    ending.reason = Some(reason);
    Held::Ends(ending.into())
}

/// Takes the place of the agent's own tool while a call is cleared.
struct StandIn {
    spec: Spec,
    call: ExternalCall,
}

impl StandIn {
    fn new(call: &ExternalCall) -> Self {
        let mut spec =
            Spec::new::<NoArguments>(&call.name, "", Exposure::Internal, Effect::Changes);
        spec.decl.parameters = json!({});
        spec.origin = call.origin.clone();
        Self {
            spec,
            call: call.clone(),
        }
    }
}

#[async_trait]
impl Tool for StandIn {
    fn spec(&self) -> &Spec {
        &self.spec
    }

    async fn prepare(&self, _: &Value, _: &Scope) -> Result<Intent, ToolError> {
        Ok(Intent {
            accesses: self.call.accesses.clone(),
            title: self.call.question.clone(),
            preview: self.call.preview.clone(),
            ..Intent::default()
        })
    }

    async fn run(&self, _: &Value, _: &Call) -> Result<Output, ToolError> {
        Err("Only the agent runs its own tools.".into())
    }
}
