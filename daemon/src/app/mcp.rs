//! Wires MCP servers, `web_fetch` and `web_search`.

use std::sync::Arc;

use agentd_mcp::Place;

use super::Core;
use crate::rpc;
use crate::session::WebSearch;
use crate::tools::mcp::McpSource;
use crate::tools::web::WebFetch;

pub(super) fn wire(core: &mut Core) {
    let mcp = core.mcp.clone();
    core.tools.add(WebFetch);
    core.tools.add(WebSearch {
        llm: core.llm.clone(),
        routing: core.routing.clone(),
    });
    core.tools.add_source(Arc::new(McpSource(mcp.clone())));
    rpc::mcp::register(&mut core.router, &mcp);

    let for_doctor = mcp.clone();
    core.health.add_at_start(move |project| {
        let place = Place::new(project.config, project.env);
        std::future::ready(for_doctor.findings(&place))
    });
    core.on_stop(async move { mcp.close().await });
}
