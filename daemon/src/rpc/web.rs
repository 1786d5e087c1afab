//! The `web/*` methods, which turn the page on and off, and make and revoke its logins.

use agentd_core::ApiError;
use agentd_protocol::Done;
use agentd_protocol::web::{LoginKind, WebLink, WebOff, WebRevoke, WebStatus};

use super::Router;
use super::http::Http;
use crate::access::Access;

pub(crate) fn register(router: &mut Router, http: &Http, access: &Access) {
    let handle = (http.clone(), access.clone());
    router.method(&handle, |(http, access), params: WebLink| async move {
        http.turn_page_on().await?;
        if let Some(env) = params.env {
            access.set_env(env).await?;
        }
        access.make_link(params.kind.unwrap_or(LoginKind::Browser), params.name)
    });
    router.method(
        access,
        |access, _: WebStatus| async move { Ok(access.status()) },
    );
    router.method(access, revoke);
    router.method(http, |http, _: WebOff| async move {
        http.turn_page_off().await.map(|()| Done::new())
    });
}

async fn revoke(access: Access, params: WebRevoke) -> Result<Done, ApiError> {
    match (params.login_id, params.all) {
        (Some(id), false) => access.revoke(&id).await?,
        (None, true) => access.revoke_all().await?,
        _ => return Err(ApiError::invalid("give either loginId or all")),
    }
    Ok(Done::new())
}
