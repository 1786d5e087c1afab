//! Posts the agent's reply to each request of a round, exactly once.

use agentd_policy::Secrets;
use agentd_text::ends;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::Halt;
use super::api::{Api, unless_refused};
use super::comments::{Discussion, Place, mark, own_login};
use super::pull::Pull;
use super::work::Request;

const MAX_REPLY_BYTES: usize = 4000;

/// What the agent says about one request.
#[derive(Deserialize)]
pub(super) struct Reply {
    id: String,
    /// Whether the agent has changed something for the request.
    changed: bool,
    text: String,
}

/// `pushed` is the round's commit, if it has one. Returns the ids of the requests for which GitHub
/// takes no reply, as when the comment has been deleted or the conversation is locked.
pub(super) async fn post(
    api: &Api,
    requests: &[Request],
    replies: &[Reply],
    pushed: Option<&str>,
) -> Result<Vec<String>, Halt> {
    let mut refused = Vec::new();
    if requests.is_empty() {
        return Ok(refused);
    }
    let pull = Pull::open(api).await?;
    // A crash or a lost connection may have come after GitHub took a reply.
    let discussion = Discussion::read(api).await?;
    let answered = discussion.answered(&own_login(api, &pull).await?);

    let number = api.number;
    for request in requests.iter().filter(|it| !answered.contains(&*it.id)) {
        // An agent that reads the changes in parts answers once for each part.
        let own = replies.iter().filter(|reply| reply.id == request.id);
        let reply = own.max_by_key(|reply| reply.changed);
        let Some(body) = reply.and_then(|reply| body(request, reply, pushed)) else {
            continue;
        };
        let path = match request.place {
            Place::Thread(first) => format!("pulls/{number}/comments/{first}/replies"),
            Place::Conversation => format!("issues/{number}/comments"),
        };
        let fields = [format!("body={body}")];
        if unless_refused(api.post::<IgnoredAny>(&api.path(&path), &fields).await)?.is_none() {
            refused.push(request.id.clone());
        }
    }
    Ok(refused)
}

/// The daemon says what was pushed, and the agent's words are a quotation. So no reader takes them
/// for the user's, and no bot for a command such as `/merge`. Returns `None` if there is nothing to
/// say, as to "looks good".
fn body(request: &Request, reply: &Reply, pushed: Option<&str>) -> Option<String> {
    let text = reply.text.replace('\0', "").replace('\r', "\n");
    let text = Secrets::known().redact(text.trim());
    let outcome = match pushed {
        Some(commit) if reply.changed => format!("agentd pushed {commit} for"),
        _ if text.is_empty() => return None,
        _ => "agentd changed nothing for".to_owned(),
    };
    let subject = match request.place {
        Place::Conversation if !request.link.is_empty() => &request.link,
        _ => "this comment",
    };
    // An HTML comment that is left open would hide the rest from people.
    let text = ends(&text, MAX_REPLY_BYTES).replace("<!--", "&lt;!--");
    let quoted: Vec<String> = text.lines().map(|line| format!("> {line}")).collect();
    let quoted = quoted.join("\n");
    let mark = mark(&request.id);
    Some(format!("{outcome} {subject}.\n\n{quoted}\n\n{mark}"))
}
