//! Wires the notices: the task that posts them, `notify/test`, and the doctor's check.

use std::sync::Arc;

use agentd_protocol::notify::NotifyTest;

use super::Core;
use crate::notices::Poster;

pub(super) fn wire(core: &mut Core) {
    let access = core.access.clone();
    let poster = Poster {
        notices: core.notices.clone(),
        store: core.store.clone(),
        page_address: Arc::new(move || access.page_address()),
    };
    core.router
        .method(&poster, |poster, _: NotifyTest| async move {
            poster.test().await
        });

    let checked = poster.clone();
    core.health
        .add(move |_| std::future::ready(checked.findings()));
    core.on_start(async move {
        poster.start().await;
        Ok(())
    });
}
