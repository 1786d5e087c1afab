//! Skills, commands and plugins.

mod claude_files;
mod commands;
mod marketplaces;
mod plugins;
mod skills;
mod versions;

use crate::harness::*;

fn skill(front: &str, body: &str) -> String {
    format!("---\n{front}\n---\n{body}\n")
}

fn load(name: &str) -> Reply {
    call("load_skill", json!({"name": name}))
}

/// A rig whose model answers everything alike.
fn obliging() -> Rig {
    Rig::new(script(|_| say("done")))
}

/// What the model is sent for a prompt.
#[track_caller]
fn sent(rig: &Rig, session: &Session, prompt: &str) -> String {
    session.run(prompt).ok();
    rig.model.last_request().news()
}

/// Writes files of a plugin outside the project, and gives its folder.
fn plugin(rig: &Rig, name: &str, files: &[(&str, &str)]) -> String {
    let folder = rig.root.join("sources").join(name);
    files
        .iter()
        .for_each(|(path, text)| rig.write(folder.join(path), text));
    folder.display().to_string()
}

fn warnings(turn: &Turn) -> String {
    turn.all("session.warning")
        .iter()
        .map(|warning| string(&warning["message"]) + "\n")
        .collect()
}
