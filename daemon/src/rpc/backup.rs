//! `backup/*`.

use agentd_protocol::Paths;
use agentd_protocol::backup::BackupCreate;

use super::Router;
use crate::backup;

pub(crate) fn register(router: &mut Router, paths: &Paths) {
    router.method(paths, |paths, params: BackupCreate| backup::create(paths, params.path));
}
