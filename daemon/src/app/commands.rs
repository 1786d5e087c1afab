//! Wires the tools and methods for commands and background jobs, and the doctor's checks of the
//! sandbox.

use super::Core;
use crate::rpc;
use crate::tools::bash::{Bash, set_aside_findings};
use crate::tools::jobs::{JobInput, JobOutput, JobStop};

pub(super) fn wire(core: &mut Core) {
    let jobs = core.jobs.clone();
    core.tools.add(Bash::new(&core.paths, &core.exec, &jobs));
    core.tools.add(JobInput(jobs.clone()));
    core.tools.add(JobOutput(jobs.clone()));
    core.tools.add(JobStop(jobs.clone()));
    rpc::job::register(&mut core.router, &core.session.sessions, &jobs);

    // Every step of a turn asks which sandbox the kernel supports. Probing that now spares the
    // first step the wait.
    let exec = core.exec.clone();
    tokio::task::spawn_blocking(move || exec.confinement());

    let exec = core.exec.clone();
    core.health
        .add(move |_| std::future::ready(vec![exec.abilities().finding()]));
    let exec = core.exec.clone();
    core.health.add_at_start(move |project| {
        set_aside_findings(exec.clone(), project.config.project.root.clone())
    });
}
