//! Secrets stay on the machine: programs use them, and all else gets a placeholder.

mod diffs;
mod encodings;
mod files;
mod servers;
mod texts;
mod variables;

use crate::harness::*;

const PLACEHOLDER: &str = "[REDACTED";

/// A made-up key that is like no other number's.
fn key(number: usize) -> String {
    format!("k{number}Zq81xT4v{number}Lp09Rk27m{number}")
}

fn rig() -> Rig {
    Rig::new(script(|_| say("done")))
}

fn read(path: &str) -> Reply {
    call("read_file", json!({"path": path}))
}

/// Has the model make these calls in one turn.
#[track_caller]
fn play<const N: usize>(rig: &Rig, session: &Session, calls: [Reply; N]) -> Turn {
    let replies: Vec<Reply> = calls.into_iter().chain([say("done")]).collect();
    rig.model.play(replies);
    session.run("go").ok()
}

/// All that the provider has received.
fn sent(rig: &Rig) -> String {
    rig.model.requests().iter().map(|it| it.text()).collect()
}

/// Stops the daemon, and looks for the keys in what the provider got and in the daemon's files.
#[track_caller]
fn assert_kept(rig: &Rig, numbers: impl IntoIterator<Item = usize>) {
    rig.stop();
    let mut places = vec![("the provider's requests".to_owned(), sent(rig))];
    for file in files_under(&rig.data) {
        let name = file.display().to_string();
        // Undo must be able to bring a secret file back.
        if !name.contains("/checkpoints") && !name.ends_with("/keys.toml") && file.is_file() {
            places.push((name, String::from_utf8_lossy(&rig.bytes(&file)).into()));
        }
    }
    for number in numbers {
        for (place, text) in &places {
            assert!(!text.contains(&key(number)), "key {number} is in {place}");
        }
    }
}
