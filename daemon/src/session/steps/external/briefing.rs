//! What an external agent is sent as its prompt, and the lines of its answer that agentd acts on.

use agentd_core::{Image, Message, State, brief, fixed_texts};
use agentd_text::ends;

use crate::tools::is_attempt;

/// With these at the start of a line, the agent of an attempt does what a model does with a tool.
pub(super) const GIVE_UP: &str = "GIVE_UP:";
pub(super) const RESOLVED: &str = "RESOLVED:";

/// How many of the earlier replies are repeated, and how much of each.
const MAX_REPLIES: usize = 20;
const MAX_REPLY_BYTES: usize = 4000;

/// The part of the conversation that follows the event `told_through`. Without one, the agent's
/// session is new, and it gets its instructions and the whole conversation.
pub(super) fn write(state: &State, told_through: Option<u64>) -> (String, Vec<Image>) {
    let mut parts = Vec::new();
    if told_through.is_none() {
        parts.extend(instructions(state));
    }

    let items = state.conversation.items.iter();
    let untold = items.filter(|item| item.seq > told_through.unwrap_or(0));
    let messages: Vec<&Message> = untold.map(|item| &*item.message).collect();
    let is_reply = |message: &&&Message| matches!(message, Message::Assistant(_));
    let replies = messages.iter().filter(is_reply).count();
    let mut replies_left = replies;
    let mut all_images = Vec::new();
    for message in messages {
        match message {
            Message::User { text, images } => {
                parts.push(text.clone());
                all_images.extend(images.iter().cloned());
            }
            Message::Assistant(reply) => {
                if replies_left <= MAX_REPLIES && !reply.text.trim().is_empty() {
                    let text = ends(&reply.text, MAX_REPLY_BYTES);
                    parts.push(format!("<earlier_reply>\n{text}\n</earlier_reply>"));
                }
                replies_left -= 1;
            }
            Message::Result(_) => {}
        }
    }

    let has_lost_its_session = told_through.is_none() && state.external.is_some();
    if replies > 0 || has_lost_its_session {
        let mut sections = vec![
            "Work was done here that you do not remember, and the files hold it. Go on with the \
             latest request."
                .to_owned(),
        ];
        sections.extend(brief::standing(state));
        parts.push(fixed_texts::notice(&sections.join("\n\n")));
    } else if parts.is_empty() {
        parts.push(fixed_texts::notice("Go on from where the work stands."));
    }
    (parts.join("\n\n"), all_images)
}

fn instructions(state: &State) -> Option<String> {
    let mut text = state.profile.prompt.clone();
    if is_attempt(state) {
        text += &format!(
            "\n\nYou have neither give_up nor mark_resolved as a tool. To give up, end your last \
             message with a line that starts with {GIVE_UP} and has the reason. To mark a file as \
             resolved, add a line there that starts with {RESOLVED} and has its path."
        );
    }
    (!text.is_empty()).then(|| fixed_texts::notice(&text))
}

/// The rest of each line of an answer that starts with `mark`.
pub(super) fn marked<'a>(answer: &'a str, mark: &'a str) -> impl Iterator<Item = &'a str> {
    let markup = ['*', '`', ' '];
    let lines = answer
        .lines()
        .map(move |line| line.trim_start_matches(markup));
    lines.filter_map(move |line| Some(line.strip_prefix(mark)?.trim_matches(markup)))
}
