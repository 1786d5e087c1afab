//! The interactive client and `top`, in tmux.

mod approvals;
mod commands;
mod conversation;
mod editing;
mod graph;
mod session_commands;
mod top;
mod typing;
mod window;

use std::time::{Duration, Instant};

use crate::harness::*;

/// What the empty editor shows while no turn runs.
const IDLE: &str = "Ask for anything";

/// A terminal of 80 by 24 with a shell in it, on a tmux server of its own. The rig ends it.
struct Terminal<'a> {
    rig: &'a Rig,
    socket: String,
}

impl<'a> Terminal<'a> {
    /// Types a command line into a new terminal.
    fn run(rig: &'a Rig, command: &str) -> Self {
        let folder = tempfile::tempdir_in(&rig.root).unwrap().keep();
        let terminal = Self {
            rig,
            socket: format!("{}/tmux", folder.display()),
        };
        let shell = "PS1='$ ' exec bash --noprofile --norc";
        terminal.tmux(&[
            "-f",
            "/dev/null",
            "-u",
            "new-session",
            "-d",
            "-x",
            "80",
            "-y",
            "24",
            shell,
        ]);
        terminal.sees("$");
        terminal.enter(command);
        terminal
    }

    /// Starts the interactive client on a new session.
    #[track_caller]
    fn open(rig: &'a Rig, options: &str) -> Self {
        let terminal = Self::run(rig, &format!("agentctl {options}"));
        terminal.sees(IDLE);
        terminal
    }

    #[track_caller]
    fn tmux(&self, args: &[&str]) -> String {
        self.rig
            .program("tmux")
            .args(["-S", &self.socket])
            .args(args)
            .run()
            .ok()
            .stdout
    }

    fn write(&self, text: &str) {
        self.tmux(&["send-keys", "-l", "--", text]);
    }

    /// Presses keys, by tmux's names for them.
    fn press(&self, keys: &str) {
        self.tmux(
            &["send-keys"]
                .into_iter()
                .chain(keys.split(' '))
                .collect::<Vec<_>>(),
        );
    }

    /// Pastes as a terminal does, with the brackets that the program has asked for.
    fn paste(&self, text: &str) {
        self.tmux(&["set-buffer", "--", text]);
        self.tmux(&["paste-buffer", "-p"]);
    }

    fn enter(&self, text: &str) {
        self.write(text);
        self.press("Enter");
    }

    /// The scrollback and the window.
    fn text(&self) -> String {
        self.tmux(&["capture-pane", "-p", "-S", "-"])
    }

    /// The same, with the escape sequences of its styles.
    fn styled(&self) -> String {
        self.tmux(&["capture-pane", "-p", "-e", "-S", "-"])
    }

    /// The value of a tmux format.
    fn state(&self, format: &str) -> String {
        self.tmux(&["display-message", "-p", format])
            .trim()
            .to_owned()
    }

    #[track_caller]
    fn sees(&self, part: &str) -> String {
        self.until(part, |text| text.contains(part))
    }

    #[track_caller]
    fn loses(&self, part: &str) -> String {
        self.until(&format!("no more {part}"), |text| !text.contains(part))
    }

    /// Waits for a text of which something holds.
    #[track_caller]
    fn until(&self, what: &str, holds: impl Fn(&str) -> bool) -> String {
        let deadline = Instant::now() + patience();
        loop {
            let text = self.text();
            if holds(&text) {
                return text;
            }
            assert!(
                Instant::now() < deadline,
                "the terminal did not show {what:?}:\n{text}"
            );
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    /// Waits until the last turn's text is there and the editor is free.
    #[track_caller]
    fn rests_after(&self, part: &str) -> String {
        self.until(part, |text| {
            text.contains(part)
                && text
                    .split_once(IDLE)
                    .is_some_and(|(_, below)| below.contains(" mode"))
        })
    }
}
