//! The comments on a pull request, and which of them are requests that have no answer yet.

use std::collections::{HashMap, HashSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::api::{Api, Failure, segment, unless_refused};
use super::pull::{Pull, User};

/// The last line of a reply is this, the id of the comment that it answers, and `MARK_END`. A reply
/// comes from the user's account, so nothing else tells it from the user's own comments.
const MARK_START: &str = "<!-- agentd answers ";
const MARK_END: &str = " -->";
/// Only GraphQL tells which threads are resolved.
const THREADS_QUERY: &str = "query ReviewThreads($owner: String!, $name: String!, $after: String) {
    repository(owner: $owner, name: $name) { pullRequest(number: NUMBER) {
        reviewThreads(first: 100, after: $after) {
            nodes { isResolved comments(first: 1) { nodes { databaseId } } }
            pageInfo { hasNextPage endCursor } } } } }";

/// All that people have written on a pull request. Each list of GitHub's is in its own order.
pub(super) struct Discussion<'a> {
    api: &'a Api,
    comments: Vec<Comment>,
}

pub(super) struct Comment {
    /// Tells it from the comments in GitHub's other lists too, such as `review-17`.
    pub(super) id: String,
    pub(super) place: Place,
    pub(super) written: Written,
}

/// Where a comment stands, and so where its reply goes.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Place {
    /// A thread on a line of a file, named by its first comment.
    Thread(u64),
    Conversation,
}

/// A comment on a line, a review or a comment in the conversation, as GitHub sends each.
#[derive(Deserialize)]
pub(super) struct Written {
    id: u64,
    /// Absent if the account has been deleted.
    user: Option<User>,
    body: Option<String>,
    #[serde(default)]
    author_association: String,
    #[serde(default)]
    pub(super) html_url: String,
    /// The state of a review.
    state: Option<String>,
    pull_request_review_id: Option<u64>,
    in_reply_to_id: Option<u64>,
    pub(super) path: Option<String>,
    pub(super) line: Option<u64>,
    pub(super) diff_hunk: Option<String>,
}

/// The comments that nobody has answered, by whether they count.
#[derive(Default)]
pub(super) struct Unanswered<'a> {
    pub(super) requests: Vec<&'a Comment>,
    /// How many are by people who are not known to have write access.
    pub(super) by_others: usize,
}

#[derive(Deserialize)]
struct Permission {
    permission: String,
}

impl<'a> Discussion<'a> {
    pub(super) async fn read(api: &'a Api) -> Result<Self, Failure> {
        let number = api.number;
        let list = |rest: String| async move { api.list::<Written>(&api.path(&rest)).await };
        let on_lines = list(format!("pulls/{number}/comments")).await?;
        let reviews = list(format!("pulls/{number}/reviews")).await?;
        let conversation = list(format!("issues/{number}/comments")).await?;

        // A review that is not submitted yet, or was dismissed, asks for nothing.
        let is_void = |it: &&Written| matches!(it.state.as_deref(), Some("PENDING" | "DISMISSED"));
        let void: HashSet<u64> = reviews.iter().filter(is_void).map(|it| it.id).collect();
        let mut comments = Vec::new();
        for written in on_lines {
            let review = written.pull_request_review_id;
            if review.is_none_or(|id| !void.contains(&id)) {
                let thread = written.in_reply_to_id.unwrap_or(written.id);
                comments.push(Comment::new("line", Place::Thread(thread), written));
            }
        }
        for written in reviews.into_iter().filter(|it| !void.contains(&it.id)) {
            comments.push(Comment::new("review", Place::Conversation, written));
        }
        for written in conversation {
            comments.push(Comment::new("comment", Place::Conversation, written));
        }
        comments.retain(|comment| !comment.body().is_empty());
        Ok(Self { api, comments })
    }

    /// The ids of the comments that have a reply of ours. Anyone can write the mark, so it counts
    /// only in a comment from the user's account.
    pub(super) fn answered(&self, own_login: &str) -> HashSet<&str> {
        let own = self.comments.iter().filter(|it| it.author() == own_login);
        own.filter_map(Comment::answers).collect()
    }

    /// `handled` are the ids of the comments that an agent has had already.
    pub(super) async fn unanswered(
        &self,
        pull: &Pull,
        handled: &[String],
    ) -> Result<Unanswered<'_>, Failure> {
        let is_persons = |it: &Comment| it.written.user.as_ref().is_some_and(|it| !it.is_bot());
        let mut open: Vec<&Comment> = self.comments.iter().collect();
        open.retain(|it| is_persons(it) && it.answers().is_none() && !handled.contains(&it.id));
        if open.is_empty() {
            return Ok(Unanswered::default());
        }
        let own_login = own_login(self.api, pull).await?;
        let answered = self.answered(&own_login);
        open.retain(|it| !answered.contains(it.id.as_str()));

        let mut unanswered = Unanswered::default();
        let mut may_write = HashMap::from([(own_login.as_str(), true)]);
        for comment in open {
            let author = comment.author();
            if !may_write.contains_key(author) {
                may_write.insert(author, self.has_write_access(comment).await?);
            }
            if may_write[author] {
                unanswered.requests.push(comment);
            } else {
                unanswered.by_others += 1;
            }
        }

        let requests = &mut unanswered.requests;
        if requests.iter().any(|it| it.place != Place::Conversation) {
            let resolved = self.resolved_threads().await?;
            requests.retain(|it| !resolved.contains(&it.place));
        }
        Ok(unanswered)
    }

    /// What was written before this comment in its place, oldest first.
    pub(super) fn before(&self, comment: &Comment) -> Vec<&Comment> {
        let earlier = self.comments.iter().take_while(|it| it.id != comment.id);
        earlier.filter(|it| it.place == comment.place).collect()
    }

    /// GitHub also calls those who may only read members and collaborators. It tells a permission
    /// only to someone who may push, so from a fork nobody but the owner is certain to have it.
    async fn has_write_access(&self, comment: &Comment) -> Result<bool, Failure> {
        let path = format!("collaborators/{}/permission", segment(comment.author()));
        let found = self.api.get::<Permission>(&self.api.path(&path)).await;
        Ok(match unless_refused(found)? {
            Some(found) => matches!(found.permission.as_str(), "admin" | "maintain" | "write"),
            None => comment.written.author_association == "OWNER",
        })
    }

    async fn resolved_threads(&self) -> Result<Vec<Place>, Failure> {
        let api = self.api;
        let query = THREADS_QUERY.replace("NUMBER", &api.number.to_string());
        let mut resolved = Vec::new();
        let mut after = None;
        loop {
            let mut fields = vec![
                format!("query={query}"),
                format!("owner={}", api.owner),
                format!("name={}", api.name),
            ];
            fields.extend(after.take().map(|cursor| format!("after={cursor}")));
            let answer = unless_refused(api.post::<Value>("graphql", &fields).await)?;
            let answer = answer.unwrap_or_default();
            if answer["errors"][0]["type"] == "RATE_LIMITED" {
                return Err(Failure::rate_limit());
            }

            let threads = &answer["data"]["repository"]["pullRequest"]["reviewThreads"];
            let nodes = threads["nodes"].as_array().into_iter().flatten();
            for thread in nodes.filter(|it| it["isResolved"] == true) {
                let first = thread["comments"]["nodes"][0]["databaseId"].as_u64();
                resolved.extend(first.map(Place::Thread));
            }
            let page = &threads["pageInfo"];
            if page["hasNextPage"] != true {
                return Ok(resolved);
            }
            after = Some(page["endCursor"].as_str().unwrap_or_default().to_owned());
        }
    }
}

/// The account that replies come from. An app's token has none, and opens pull requests as its bot.
pub(super) async fn own_login(api: &Api, pull: &Pull) -> Result<String, Failure> {
    let user = unless_refused(api.get::<User>("user").await)?;
    let bot = pull.user.clone().filter(User::is_bot);
    Ok(user.or(bot).map(|it| it.login).unwrap_or_default())
}

/// The line with which a reply to this comment ends.
pub(super) fn mark(id: &str) -> String {
    format!("{MARK_START}{id}{MARK_END}")
}

impl Comment {
    fn new(list: &str, place: Place, written: Written) -> Self {
        let id = format!("{list}-{}", written.id);
        Self { id, place, written }
    }

    pub(super) fn author(&self) -> &str {
        self.written.user.as_ref().map_or("ghost", |it| &it.login)
    }

    pub(super) fn body(&self) -> &str {
        self.written.body.as_deref().unwrap_or_default().trim()
    }

    /// The id of the comment that this one answers, if it is a reply of agentd's.
    fn answers(&self) -> Option<&str> {
        let last_line = self.body().lines().last()?;
        last_line.strip_prefix(MARK_START)?.strip_suffix(MARK_END)
    }
}
