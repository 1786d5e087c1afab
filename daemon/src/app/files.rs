//! Wires the file tools, and the methods for undo and for sessions' histories.

use super::Core;
use crate::rpc;
use crate::tools::files::{ApplyPatch, EditFile, EditNotebook, Glob, Grep, ReadFile, WriteFile};

pub(super) fn wire(core: &mut Core) {
    core.tools.add(ReadFile);
    core.tools.add(WriteFile::new(&core.checkpoints));
    core.tools.add(EditFile::new(&core.checkpoints));
    core.tools.add(ApplyPatch(core.checkpoints.clone()));
    core.tools.add(EditNotebook::new(&core.checkpoints));
    core.tools.add(Grep);
    core.tools.add(Glob);
    rpc::checkpoint::register(&mut core.router, &core.session.undo);
    rpc::history::register(&mut core.router, &core.session);
}
