//! The two texts of a compaction: the request that the summary model is sent, and the message that
//! then takes the older messages' place.

use agentd_core::{Item, Message, Purpose, State, brief, fixed_texts};
use agentd_text::ends;

use super::situation::Situation;

/// The system text of the request for a summary.
pub(crate) const SYSTEM: &str = include_str!("prompts/summarise.md");

/// No tool result is cut to much less than this, even if the transcript is then too long.
const MIN_RESULT_BYTES: usize = 100;
/// About the length of the note that marks where a message was cut.
const CUT_NOTE_BYTES: usize = 40;
const SEPARATOR: &str = "\n\n";

/// A message as it appears in the transcript.
struct Paragraph {
    text: String,
    /// How many times the room of a tool's result this message may take.
    weight: usize,
}

/// The request for a summary of these messages, in about `max_bytes`. The longest messages are cut
/// first, and tool results before the user's words.
pub(crate) fn request(older: &[Item], instructions: &str, max_bytes: usize) -> String {
    let paragraphs: Vec<_> = older.iter().map(|item| transcribe(&item.message)).collect();
    let mut result_bytes = max_bytes;
    while result_bytes > MIN_RESULT_BYTES && size_when_cut(&paragraphs, result_bytes) > max_bytes {
        result_bytes = result_bytes * 3 / 4;
    }
    let cut: Vec<_> = paragraphs
        .iter()
        .map(|paragraph| ends(&paragraph.text, result_bytes * paragraph.weight))
        .collect();
    let transcript = cut.join(SEPARATOR);

    let mut text = format!(
        "<transcript>\n{}\n</transcript>\n\nSummarise the transcript.",
        ends(&transcript, max_bytes)
    );
    if !instructions.is_empty() {
        text += &format!(" The user adds: {instructions}");
    }
    text
}

/// The message that replaces the messages up to `through_seq`: the summary, and with it what must
/// survive word for word.
pub(crate) fn replacement(
    state: &State,
    summary: &str,
    situation: &Situation,
    through_seq: u64,
) -> String {
    let mut parts = vec![format!(
        "The older part of this session was replaced by a summary. Requests before the current \
         one are finished: do not carry them out again.\n\n# Summary\n{summary}"
    )];
    parts.extend(brief::standing(state));
    parts.extend(situation.text());

    // Any conversing turn works on the last request, even a turn that a job or a subagent woke.
    let turn = state.turn.as_ref();
    if turn.is_some_and(|turn| turn.purpose == Purpose::Converse) {
        for (seq, text) in &state.conversation.request {
            if *seq <= through_seq {
                parts.push(format!(
                    "# The current request, in the user's words\n{text}"
                ));
            }
        }
    }
    fixed_texts::notice(&parts.join("\n\n"))
}

/// The size of the transcript if each tool result is cut to `result_bytes`.
fn size_when_cut(paragraphs: &[Paragraph], result_bytes: usize) -> usize {
    let size = |paragraph: &Paragraph| {
        let max_bytes = result_bytes * paragraph.weight + CUT_NOTE_BYTES;
        paragraph.text.len().min(max_bytes) + SEPARATOR.len()
    };
    paragraphs.iter().map(size).sum()
}

fn transcribe(message: &Message) -> Paragraph {
    match message {
        Message::User { text, .. } => Paragraph {
            text: format!("USER: {text}"),
            weight: 16,
        },
        Message::Assistant(reply) => {
            let mut text = format!("AGENT: {}", reply.text);
            for call in &reply.calls {
                text += &format!("\nCALL {} {}", call.name, call.arguments);
            }
            Paragraph { text, weight: 2 }
        }
        Message::Result(result) => Paragraph {
            text: format!("RESULT of {}: {}", result.name, result.text),
            weight: 1,
        },
    }
}
