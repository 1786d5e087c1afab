//! Loads the hooks in the files of a session's kind of agent and of its skills.
//!
//! A session's log holds only the files' paths. They are read at each step, as the settings are, so
//! a hook never outlives the trust in it.

use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;

use agentd_config::hooks::Hook;
use agentd_config::markdown::Document;
use agentd_config::{ProjectConfig, read_text};
use agentd_core::State;
use agentd_protocol::command::Source;
use agentd_protocol::config::Severity;
use agentd_protocol::hook::{HookEvent, HookFile};

/// The files whose hooks apply in one session.
pub(crate) struct HookFiles {
    own: Vec<HookFile>,
    skills: Vec<HookFile>,
    /// The files of the session's ancestors. Only their hooks for tool calls apply.
    inherited: Vec<HookFile>,
    passed: BTreeSet<(String, String)>,
    is_subagent: bool,
}

impl HookFiles {
    pub(crate) fn of(state: &State) -> Self {
        Self {
            own: state.hook_files(),
            skills: state.skill_hooks.clone(),
            inherited: state.profile.inherited_hooks.clone(),
            passed: state.passed_hooks.clone(),
            is_subagent: state.parent.is_some(),
        }
    }

    pub(crate) async fn load(self, config: &Arc<ProjectConfig>) -> Arc<[Hook]> {
        if self.own.is_empty() && self.inherited.is_empty() {
            return Arc::default();
        }
        let config = config.clone();
        match tokio::task::spawn_blocking(move || self.read_all(&config)).await {
            Ok(hooks) => hooks.into(),
            Err(error) => [Hook::broken_guard("".as_ref(), error.to_string())].into(),
        }
    }

    fn read_all(&self, config: &ProjectConfig) -> Vec<Hook> {
        let mut hooks = Vec::new();
        for file in &self.inherited {
            hooks.extend(read(file, config).into_iter().filter(Hook::watches_calls));
        }
        for file in &self.own {
            for mut hook in read(file, config) {
                if hook.event == HookEvent::Stop && self.is_subagent {
                    hook.event = HookEvent::SubagentStop;
                }
                let run = (hook.event.to_string(), hook.command_line());
                let is_spent =
                    hook.once && self.skills.contains(file) && self.passed.contains(&run);
                if !is_spent {
                    hooks.push(hook);
                }
            }
        }
        hooks
    }
}

/// A file that is gone has no hooks. One that has become unreadable may hold any guard, so it
/// blocks every call.
fn read(file: &HookFile, config: &ProjectConfig) -> Vec<Hook> {
    let path = &file.path;
    let broken = |why: &str| {
        vec![Hook::broken_guard(
            path,
            format!("its file is broken: {why}"),
        )]
    };
    let document = match read_text(path).map(|text| Document::parse(&text)) {
        Ok(Ok(document)) => document,
        Ok(Err(error)) => return broken(error.message),
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Vec::new(),
        Err(error) => return broken(&error.to_string()),
    };

    let project = (file.source == Source::Project).then_some(&config.project);
    let (mut hooks, faults) = document.hooks(path, project);
    if let Some(fault) = faults.iter().find(|it| it.severity == Severity::Error) {
        return broken(&fault.message);
    }

    if file.source == Source::Plugin {
        let mut plugins = config.plugins.iter();
        let Some(plugin) = plugins.find(|plugin| path.starts_with(&plugin.root)) else {
            return Vec::new();
        };
        for hook in &mut hooks {
            hook.variables.extend(plugin.variables());
        }
    }
    if project.is_some() && !document.is_trusted(path, config) {
        for hook in &mut hooks {
            let defect = "the project is not trusted as it is now, and needs `agentctl trust`";
            hook.defect = Some(defect.to_owned());
        }
    }
    hooks
}
