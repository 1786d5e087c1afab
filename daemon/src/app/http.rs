//! Wires the HTTP transport and the web page's methods.

use super::Core;
use crate::rpc::{self, http::Http};

/// Opens the HTTP port, if the user's own settings enable it or the page was left on.
pub(super) async fn wire(core: &mut Core) -> Http {
    let metrics = core.router.metrics();
    let http = Http::new(&core.config, &core.store, &core.access, metrics);
    http.start().await;
    rpc::web::register(&mut core.router, &http, &core.access);

    let checked = http.clone();
    core.health.add(move |_| {
        let http = checked.clone();
        async move { Vec::from_iter(http.finding().await) }
    });
    http
}
