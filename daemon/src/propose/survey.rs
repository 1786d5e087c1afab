//! Tries the candidate commands in throw-away worktrees, and keeps those that work.

use std::collections::VecDeque;
use std::sync::Arc;

use agentd_config::ProjectConfig;
use agentd_config::rule::HostPattern;
use agentd_core::ApiError;
use agentd_protocol::Env;
use agentd_protocol::config::{ConfigPropose, Proposal};
use agentd_protocol::trial::{TrialOutcome, TriedCommand};

use super::Proposer;
use super::hosts::{self, Hosts};
use crate::manifests::{Part, joined};
use crate::trial::{OpenTrial, SETUP_SECONDS, Stage, advice};
use crate::worker::TrialRole;

/// How long a check may take to show that it runs tests. One that still runs by then has started.
const CHECK_SECONDS: u64 = 30;

/// The candidates for one language's set-up or check. The first is the one in use.
struct Choice {
    candidates: VecDeque<String>,
    /// The command is in the project's settings, so it stays however it fares.
    is_written: bool,
    /// Why the best candidate was given up.
    problem: Option<String>,
}

struct Survey {
    setups: Vec<Choice>,
    checks: Vec<Choice>,
    hosts: Hosts,
    /// How the commands went that are in use.
    tried: Vec<(TriedCommand, TrialRole)>,
    /// Whether the set-ups are chosen.
    has_setups: bool,
}

/// How the commands fared in one worktree.
#[derive(PartialEq)]
enum Round {
    Settled,
    /// What is left to try needs a fresh worktree.
    Again,
}

/// Completes `proposal` with the commands that work, and the hosts that they need.
pub(super) async fn run(
    proposer: &Proposer,
    config: &ProjectConfig,
    parts: &[Part],
    params: ConfigPropose,
    env: Arc<Env>,
    proposal: Proposal,
) -> Result<Proposal, ApiError> {
    let mut survey = Survey {
        setups: choices(&proposal.current_setup, parts, |part| &part.setups),
        checks: choices(&proposal.current, parts, |part| &part.checks),
        hosts: learn_hosts(proposer, config, parts, &params, &env, &proposal).await?,
        tried: Vec::new(),
        has_setups: false,
    };
    let mut stage =
        Stage::in_worktree(&proposer.trials.config, &config.project.root, None, env).await?;
    loop {
        stage.allow = survey.hosts.rules();
        let trial = proposer.trials.open(stage.clone()).await?;
        let round = survey.try_all(&trial).await;
        trial.close().await;
        if round? == Round::Settled {
            return Ok(survey.complete(proposal));
        }
    }
}

/// The hosts that are known before any of the project's code runs.
async fn learn_hosts(
    proposer: &Proposer,
    config: &ProjectConfig,
    parts: &[Part],
    params: &ConfigPropose,
    env: &Arc<Env>,
    proposal: &Proposal,
) -> Result<Hosts, ApiError> {
    let mut hosts = Hosts {
        in_force: config.settings.sandbox.hosts.clone(),
        approves_public: params.approve_public_hosts,
        approved: hosts::parse(&params.hosts)?,
        projects: Vec::new(),
        wanted: Vec::new(),
    };
    for part in parts {
        for destination in &part.registries.users {
            hosts.add_users(destination);
        }
        if let Some(probe) = &part.probe {
            hosts.probe(proposer, probe, env).await?;
        }
    }

    let named = parts.iter().flat_map(|part| &part.registries.projects);
    let mut entries = proposal.current_hosts.clone();
    entries.extend(named.map(ToString::to_string));
    for entry in hosts::parse(&entries)? {
        hosts.add_projects(entry).await;
    }
    Ok(hosts)
}

fn choices(written: &Option<String>, parts: &[Part], of: fn(&Part) -> &Vec<String>) -> Vec<Choice> {
    let lists = match written {
        // An empty command turns the setting off.
        Some(command) if command.trim().is_empty() => Vec::new(),
        Some(command) => vec![vec![command.clone()]],
        None => parts.iter().map(of).cloned().collect(),
    };
    let choice = |candidates: Vec<String>| Choice {
        candidates: candidates.into(),
        is_written: written.is_some(),
        problem: None,
    };
    lists.into_iter().map(choice).collect()
}

impl Survey {
    async fn try_all(&mut self, trial: &OpenTrial<'_>) -> Result<Round, ApiError> {
        if !self.has_setups {
            self.tried.clear();
            self.has_setups = self.try_setups(trial).await? == Round::Settled;
            // An attempt that has the checkout's dependencies runs its check with no set-up.
            if !self.has_setups || trial.has_dependencies {
                return Ok(Round::Again);
            }
        }
        self.try_checks(trial).await?;
        Ok(Round::Settled)
    }

    async fn try_setups(&mut self, trial: &OpenTrial<'_>) -> Result<Round, ApiError> {
        let role = TrialRole::Setup;
        for choice in &mut self.setups {
            let Some(command) = choice.candidates.front() else {
                continue;
            };
            let tried = trial.run(command, role, SETUP_SECONDS).await?;
            // A set-up that passes has no need of what it was refused, such as a host that counts
            // installs.
            if tried.outcome != TrialOutcome::Passed {
                let mut has_learned = false;
                for entry in hosts::parse(&tried.refused_hosts)? {
                    has_learned |= self.hosts.add_projects(entry).await;
                }
                if has_learned {
                    return Ok(Round::Again);
                }
            }

            let problem = advice::obstacle(&tried, role);
            let may_be_bettered = !tried.changed.is_empty() && choice.candidates.len() > 1;
            if !choice.is_written && (problem.is_some() || may_be_bettered) {
                choice.give_up_first(problem);
                return Ok(Round::Again);
            }
            self.tried.push((tried, role));
        }
        Ok(Round::Settled)
    }

    async fn try_checks(&mut self, trial: &OpenTrial<'_>) -> Result<(), ApiError> {
        let role = TrialRole::Check;
        for choice in &mut self.checks {
            while let Some(command) = choice.candidates.front() {
                let tried = trial.run(command, role, CHECK_SECONDS).await?;
                let runs_no_test = (tried.ran_tests == Some(false))
                    .then(|| format!("the check `{command}` runs no test"));
                let problem = advice::obstacle(&tried, role).or(runs_no_test);
                if choice.is_written || problem.is_none() {
                    self.tried.push((tried, role));
                    break;
                }
                choice.give_up_first(problem);
            }
        }
        Ok(())
    }

    fn complete(self, mut proposal: Proposal) -> Proposal {
        for choice in self.setups.iter().chain(&self.checks) {
            if let (Some(problem), None) = (&choice.problem, choice.candidates.front()) {
                proposal.warnings.push(format!("not proposed: {problem}"));
            }
        }
        for (tried, role) in self.tried {
            match advice::obstacle(&tried, role) {
                Some(obstacle) => _ = proposal.obstacle.get_or_insert(obstacle),
                None => proposal.warnings.extend(advice::warnings(&tried, role)),
            }
            proposal.tried.push(tried);
        }

        let entries = |hosts: &[HostPattern]| -> Vec<String> {
            hosts.iter().map(ToString::to_string).collect()
        };
        proposal
            .setup(proposed(&self.setups))
            .command(proposed(&self.checks))
            .hosts(entries(&self.hosts.approved))
            .project_hosts(entries(&self.hosts.projects))
            .wanted_hosts(entries(&self.hosts.wanted))
    }
}

impl Choice {
    fn give_up_first(&mut self, problem: Option<String>) {
        self.candidates.pop_front();
        self.problem = self.problem.take().or(problem);
    }
}

fn proposed(choices: &[Choice]) -> Option<String> {
    let new = choices.iter().filter(|choice| !choice.is_written);
    joined(new.filter_map(|choice| choice.candidates.front()))
}
