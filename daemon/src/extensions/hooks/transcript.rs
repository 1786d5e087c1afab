//! Writes a session's conversation as the lines of JSON that hook scripts read from
//! `transcript_path`. It holds what the model is sent, so after a compaction it starts with the summary.

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::sync::Arc;

use agentd_core::Message;
use agentd_exec::Exec;
use agentd_protocol::id::SessionId;
use serde_json::{Value, json};

use super::tool_names;

/// Writes the file anew among the session's outputs, and returns its path.
pub(crate) async fn write(
    exec: &Exec,
    session: &SessionId,
    messages: Vec<Arc<Message>>,
) -> io::Result<PathBuf> {
    let exec = exec.clone();
    let session = session.clone();
    let write_all = move || {
        let folder = exec.use_output_folder(&session)?;
        // Another hook may be reading the last version.
        let mut temporary = tempfile::NamedTempFile::new_in(&*folder)?;
        let mut lines = BufWriter::new(temporary.as_file_mut());
        for message in &messages {
            writeln!(lines, "{}", entry(message, &session))?;
        }
        lines.flush()?;
        drop(lines);

        let path = folder.join("transcript.jsonl");
        temporary.persist(&path)?;
        Ok(path)
    };
    tokio::task::spawn_blocking(write_all).await?
}

fn entry(message: &Message, session: &SessionId) -> Value {
    let (role, content) = match message {
        Message::User { text, .. } => ("user", json!(text)),
        Message::Assistant(reply) => {
            let mut blocks = Vec::new();
            if !reply.text.is_empty() {
                blocks.push(json!({"type": "text", "text": reply.text}));
            }
            for call in &reply.calls {
                blocks.push(json!({
                    "type": "tool_use",
                    "id": call.id,
                    "name": tool_names::all(&call.name).next(),
                    "input": tool_names::to_script(&call.name, &call.arguments),
                }));
            }
            ("assistant", blocks.into())
        }
        Message::Result(result) => {
            let block = json!({
                "type": "tool_result",
                "tool_use_id": result.call_id,
                "content": result.text,
                "is_error": result.failed,
            });
            ("user", json!([block]))
        }
    };
    json!({"type": role, "sessionId": session, "message": {"role": role, "content": content}})
}
