//! Wires the schedules, which start with the daemon and stop with it.

use super::Core;
use crate::rpc;
use crate::schedules::Schedules;
use crate::tasks::{RunControl, WorkflowStarter};

pub(super) fn wire(core: &mut Core, tasks: (WorkflowStarter, RunControl)) {
    let schedules = Schedules::new(
        &core.paths,
        &core.session,
        tasks,
        core.config.clone(),
        core.hooks.clone(),
        core.notices.clone(),
    );
    rpc::schedule::register(&mut core.router, &schedules);

    let starting = schedules.clone();
    core.on_start(async move {
        starting.start();
        Ok(())
    });
    core.on_stop(async move { schedules.stop() });
}
