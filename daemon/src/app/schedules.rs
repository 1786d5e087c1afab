//! Wires the schedules.

use futures_util::FutureExt;

use super::Core;
use crate::rpc;
use crate::schedules::Schedules;

pub(super) fn wire(core: &mut Core) {
    let schedules = Schedules::new(&core.paths, core.sessions.clone(), core.config.clone());
    rpc::schedule::register(&mut core.router, &schedules);
    let starting = schedules.clone();
    let start = async move {
        starting.start();
        Ok(())
    };
    core.starts.push(start.boxed());
    core.on_stop(async move { schedules.stop() });
}
