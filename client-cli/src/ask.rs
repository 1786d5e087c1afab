//! Asks the user a question on the terminal, and reads one line as the answer. The question goes to
//! standard error, so that standard input and output may be pipes.

use std::fs::File;
use std::io::{self, IsTerminal, PipeReader, Read};
use std::os::fd::AsFd;

use anyhow::Result;
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::termios::{LocalFlags, SetArg, SpecialCharacterIndices, tcgetattr, tcsetattr};
use nix::unistd::{getpgrp, tcgetpgrp};

use crate::output::{self, Line, style};

/// The longest line that a terminal delivers, in bytes.
const MAX_LINE_BYTES: usize = 4096;

/// Returns whether there is a terminal on which the user can see a question and answer it.
pub(crate) fn is_possible() -> bool {
    !output::is_captured() && io::stderr().is_terminal() && open_keyboard().is_ok()
}

/// Asks a yes-or-no question. Only `/yes` means yes, because it is no word that a user could be
/// typing for another purpose. An empty line means no, and so does having no terminal.
pub(crate) async fn confirm(question: &str) -> Result<bool> {
    if !is_possible() {
        return Ok(false);
    }
    loop {
        let answer = line(&format!("{question} /yes or /no:")).await?;
        match answer.unwrap_or_default().to_lowercase().as_str() {
            "/yes" => return Ok(true),
            "/no" | "no" | "n" | "" => return Ok(false),
            _ => note!("Words approve nothing. To agree, type /yes."),
        }
    }
}

/// Prints a prompt and returns the answer, or `None` at the end of input. Lines that are pasted
/// together are one answer. Dropping the future withdraws the question.
pub(crate) async fn line(prompt: &str) -> Result<Option<String>> {
    loop {
        // What was typed before the question appeared is not an answer to it.
        let keyboard = open_keyboard()?;
        let typed_ahead = take_waiting_input(&keyboard)?;
        let is_mid_line = typed_ahead.last().is_some_and(|byte| *byte != b'\n');
        if is_mid_line {
            note!("");
        }
        output::prompt(&Line::styled(style::BOLD, prompt).plain(" "));

        // Dropping this future closes the pipe, which wakes the thread. Otherwise the thread would
        // stay behind and take the answer to the next question.
        let (cancelled, _cancel_on_drop) = io::pipe()?;
        let reading = tokio::task::spawn_blocking(move || read_line(&keyboard, &cancelled));
        match reading.await?? {
            // Neither is the rest of a sentence that the question interrupted.
            Some(rest) if is_mid_line && !rest.starts_with('/') => {
                note!("You began that line before the question, so it is not taken as the answer.");
            }
            answer => return Ok(answer),
        }
    }
}

/// Blocks until the user enters a line, or until the other end of `cancelled` is closed.
fn read_line(mut keyboard: &File, cancelled: &PipeReader) -> io::Result<Option<String>> {
    let mut sources = [
        PollFd::new(keyboard.as_fd(), PollFlags::POLLIN),
        PollFd::new(cancelled.as_fd(), PollFlags::POLLIN),
    ];
    while poll(&mut sources, None::<u8>) == Err(nix::Error::EINTR) {}
    let is_cancelled = sources[1].any() == Some(true);
    if is_cancelled {
        return Ok(None);
    }

    let mut bytes = vec![0; MAX_LINE_BYTES];
    let count = keyboard.read(&mut bytes)?;
    if count == 0 {
        return Ok(None);
    }
    bytes.truncate(count);
    bytes.extend(take_waiting_input(keyboard)?);
    Ok(Some(String::from_utf8_lossy(&bytes).trim().to_owned()))
}

/// Reads all that has been typed so far, with a line that is not finished, and does not wait.
fn take_waiting_input(mut keyboard: &File) -> io::Result<Vec<u8>> {
    let original = tcgetattr(keyboard)?;
    let mut immediate = original.clone();
    immediate.local_flags.remove(LocalFlags::ICANON);
    immediate.control_chars[SpecialCharacterIndices::VMIN as usize] = 0;
    immediate.control_chars[SpecialCharacterIndices::VTIME as usize] = 0;

    tcsetattr(keyboard, SetArg::TCSANOW, &immediate)?;
    let mut bytes = Vec::new();
    let reading = keyboard.read_to_end(&mut bytes);
    tcsetattr(keyboard, SetArg::TCSANOW, &original)?;
    reading.map(|_| bytes)
}

/// Opens the terminal's input. Fails in a background job, which a read from it would suspend.
fn open_keyboard() -> io::Result<File> {
    let file = if io::stdin().is_terminal() {
        File::from(io::stdin().as_fd().try_clone_to_owned()?)
    } else {
        File::open("/dev/tty")?
    };

    if tcgetpgrp(&file).is_ok_and(|foreground| foreground != getpgrp()) {
        return Err(io::Error::other("agentctl runs in the background"));
    }
    Ok(file)
}
