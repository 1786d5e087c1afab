//! Works out what the pushes in a step's command would send. A push that cannot be told in advance
//! is refused, since no gate could show it.

use std::path::{Path, PathBuf};

use agentd_core::tasks::Ending;
use agentd_policy::publishing::{self, Destination, PushLine, PushRemote, Refspec};
use agentd_protocol::Env;
use agentd_protocol::publish::{PlannedPush, PushedRef};
use agentd_workspace::Repository;
use agentd_workspace::push::{self, Arguments, Remote, Request, without_login};

use crate::tasks::branch;
use crate::tasks::executor::Stop;
use crate::tasks::steps::CurrentStep;
use crate::workflows::as_text;

const UNKNOWN_NAME: &str = "a ref that the command names as it runs";
const UNKNOWN_ADDRESS: &str = "a remote that the command names as it runs";

/// One push of a command, in one repository.
struct Planner<'a> {
    step: &'a CurrentStep<'a>,
    line: &'a PushLine,
    repository: Repository,
    /// The commit of the step's worktree, if the push is made there.
    head: Option<String>,
}

pub(super) async fn of_command(
    step: &CurrentStep<'_>,
    command: &str,
    variables: &Env,
) -> Result<Vec<PlannedPush>, Stop> {
    let attempt = step.attempt;
    let checkout = &attempt.run.spec.cwd;
    let mut env = (*agentd_exec::git_env()).clone();
    env.extend(variables.clone());
    let has_worktree = step.definition().has_worktree();
    let worktree_head = attempt.state.commit.as_ref().filter(|_| has_worktree);

    let mut pushes = Vec::new();
    for line in &publishing::pushes(command, checkout, &env) {
        let mut tops = Vec::new();
        for folder in &line.folders {
            let folder = folder.as_ref().ok_or_else(|| unclear("its folder"))?;
            tops.push(top_of(folder, checkout).await);
        }
        tops.sort();
        tops.dedup();
        for top in tops {
            let is_own = top == *checkout;
            if worktree_head.is_some() && !is_own && top.starts_with(checkout) {
                return Err(unclear("what the worktree's copy of that repository holds"));
            }
            let planner = Planner {
                step,
                line,
                repository: Repository(top),
                head: worktree_head.filter(|_| is_own).map(ToString::to_string),
            };
            pushes.extend(planner.plan().await?);
        }
    }
    Ok(pushes)
}

/// The top of the repository that a folder belongs to. The folder need not exist yet.
async fn top_of(folder: &Path, checkout: &Path) -> PathBuf {
    let folder = agentd_policy::tidy(folder);
    for above in folder.ancestors() {
        if above == checkout || tokio::fs::metadata(above.join(".git")).await.is_ok() {
            return above.to_owned();
        }
    }
    folder
}

fn unclear(what: &str) -> Stop {
    Stop::End(Ending::blocked(format!(
        "its push is refused, because no gate could show it: {what} is not known before the \
         command runs. Work that out in an earlier step, and push `run.commit`"
    )))
}

impl Planner<'_> {
    async fn plan(&self) -> Result<Vec<PlannedPush>, Stop> {
        let line = self.line;
        let is_fixed = |it: &Refspec| it.source.as_deref().is_some_and(is_commit_id);
        let sends_more = line.refspecs.is_empty() || self.has_flag(&["--tags"]);
        if let Some(command) = &line.after
            && (sends_more || !line.refspecs.iter().all(is_fixed))
        {
            return Err(unclear(&format!("the result of `{command}`")));
        }

        let remote = self.remote().await;
        let mut request = Request {
            head: self.head.clone(),
            ..Request::default()
        };
        let mut refspecs = Vec::new();
        for refspec in &line.refspecs {
            match self.for_dry_run(refspec).filter(|_| remote.is_some()) {
                Some(text) => refspecs.push(text),
                None => request.refs.push(self.resolve(refspec).await?),
            }
        }
        let takes_new_refs = self.has_flag(&["--all", "--mirror", "--tags", "--follow-tags"]);
        let is_new_branch = line.refspecs.is_empty() && line.new_refs.contains_key("HEAD");
        for name in line.new_refs.keys().filter(|it| it.starts_with("refs/")) {
            if takes_new_refs || is_new_branch {
                let refspec = Refspec {
                    source: Some(name.clone()),
                    destination: Destination::LikeSource,
                };
                request.refs.push(self.resolve(&refspec).await?);
            }
        }
        request.refs.sort_by(|a, b| a.name.cmp(&b.name));

        let needs_dry_run = !refspecs.is_empty() || (sends_more && !is_new_branch);
        let Some(remote) = remote else {
            if needs_dry_run {
                return Err(unclear("its remote"));
            }
            // Nothing says what that remote has, so the whole history counts.
            let address = match &line.remote {
                PushRemote::Named(address) => without_login(address),
                _ => UNKNOWN_ADDRESS.to_owned(),
            };
            let push = PlannedPush::new(&self.repository.0, address);
            return Ok(vec![push.refs(request.refs)]);
        };
        let mut flags = line.flags.clone();
        flags.extend(line.is_forced.then_some("--force"));
        request.arguments = needs_dry_run.then_some(Arguments { flags, refspecs });
        push::plan(&remote, &request).await.map_err(|error| {
            let name = without_login(&remote.name);
            Stop::failed(format!("it cannot push to {name}: {error:#}"))
        })
    }

    /// The remote, if it may be asked before any approval. An address that a model or a ticket has
    /// supplied may not, since the address itself can carry data off.
    async fn remote(&self) -> Option<Remote> {
        let repository = &self.repository;
        let name = match &self.line.remote {
            PushRemote::Named(name) => name,
            PushRemote::Unknown => return None,
            PushRemote::Default => {
                let branch = branch::named_by(&repository.0, None).await;
                let branch = branch.filter(|_| self.head.is_none());
                return Some(Remote::by_default(repository, branch.as_deref()).await);
            }
        };
        let remote = Remote::named(repository, name).await;
        let attempt = self.step.attempt;
        let is_input = attempt.graph.read(|graph| {
            let source = graph.runs[&attempt.root].source.iter();
            let mut inputs = source.flat_map(|source| source.inputs.values());
            inputs.any(|value| as_text(value).split(' ').any(|word| word == name))
        });
        let is_users = is_input
            || self.step.template.spells_out(name)
            || agentd_exec::git_env().values().any(|value| value == name);
        (remote.is_configured || is_users || !name.contains(':')).then_some(remote)
    }

    /// The refspec as a dry run in the checkout must get it, if such a run can follow it.
    fn for_dry_run(&self, refspec: &Refspec) -> Option<String> {
        let source = refspec.source.as_deref()?;
        if self.line.new_refs.contains_key(source) {
            return None;
        }
        let revision = self.in_worktree(source);
        match &refspec.destination {
            Destination::LikeSource if revision == source => Some(revision),
            Destination::Named(name) if revision == source || name.starts_with("refs/") => {
                Some(format!("{revision}:{name}"))
            }
            _ => None,
        }
    }

    async fn resolve(&self, refspec: &Refspec) -> Result<PushedRef, Stop> {
        let source = refspec.source.as_deref().filter(|it| !it.contains('*'));
        let source = source.ok_or_else(|| unclear("its commit"))?;
        let (own_name, revision) = match self.line.new_refs.get(source) {
            Some(made) => (made.full_name.as_str(), made.revision.as_deref()),
            None => (source, Some(source)),
        };
        let revision = self.in_worktree(revision.ok_or_else(|| unclear("its commit"))?);
        let name = match &refspec.destination {
            Destination::LikeSource => own_name,
            Destination::Named(name) => name,
            Destination::Unknown => UNKNOWN_NAME,
        };
        if revision.is_empty() || self.has_flag(&["--delete"]) {
            return Ok(PushedRef::new(name));
        }
        let object = push::resolve(&self.repository, &revision).await;
        let object = object.map_err(|error| Stop::failed(error.to_string()))?;
        Ok(PushedRef::new(name).object(object))
    }

    /// Puts the worktree's commit in the place of `HEAD`, which in the checkout is the user's.
    fn in_worktree(&self, revision: &str) -> String {
        let (name, rest) = revision.split_at(revision.find(['~', '^']).unwrap_or(revision.len()));
        match &self.head {
            Some(head) if matches!(name, "HEAD" | "@") => format!("{head}{rest}"),
            _ => revision.to_owned(),
        }
    }

    fn has_flag(&self, flags: &[&str]) -> bool {
        self.line.flags.iter().any(|flag| flags.contains(flag))
    }
}

fn is_commit_id(source: &str) -> bool {
    source.len() >= 40 && source.bytes().all(|byte| byte.is_ascii_hexdigit())
}
