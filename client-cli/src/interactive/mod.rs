//! The interactive client, which `agentctl` starts when it is given no command.
//!
//! What is finished goes into the terminal's own scrollback. Below that is a live region with the
//! work under way, the editor and a status line. This file has the main loop. [`app`] holds the
//! state, [`keys`] and [`slash`] change it for the user, and [`view`] draws it.

mod app;
mod calls;
mod chat;
mod completion;
mod conversation;
mod editor;
mod external_editor;
mod highlight;
mod history;
mod keys;
mod markdown;
mod markdown_stream;
mod markdown_table;
mod mention;
mod menu;
pub(crate) mod pager;
mod picker;
mod reply;
pub(crate) mod request;
mod slash;
mod tail;
mod tool_result;
mod transcript;
mod view;

use std::path::PathBuf;
use std::time::Duration;

use agentd_protocol::session::Session;
use anyhow::Result;
use futures_util::FutureExt;
use nix::sys::signal::{Signal, killpg};
use tokio::time::{Instant, sleep_until};

use self::app::App;
use crate::choices::Choices;
use crate::commands::{setup, trust};
use crate::ctl::Ctl;
use crate::exit::usage;
use crate::terminal::{self, Input};

/// The least time between two drawings.
const MIN_FRAME_TIME: Duration = Duration::from_millis(16);
/// The time between two drawings while the screen changes with time alone, as the spinner does.
const ANIMATION_TICK: Duration = Duration::from_millis(100);

#[derive(clap::Args, Default, PartialEq)]
#[group(id = "interactive")]
pub(crate) struct Args {
    /// Go on with this folder's latest session
    #[arg(short = 'c', long = "continue")]
    resume: bool,
    #[command(flatten)]
    choices: Choices,
}

/// What the main loop does after a key.
enum Next {
    Stay,
    Leave,
    Suspend,
    OpenExternalEditor,
    EditInstructions(PathBuf),
}

/// Runs the client on a new session, or with `--continue` on the folder's latest one.
pub(crate) async fn run(args: Args, ctl: &Ctl) -> Result<()> {
    if !terminal::is_present() || ctl.json {
        return Err(usage(
            "the interactive client needs a terminal. For a script use `agentctl run PROMPT`; \
             `agentctl help` lists the commands.",
        ));
    }
    if !args.resume {
        return run_client(ctl, args.choices, None, "").await;
    }
    let session = ctl.session(None).await?;
    args.choices.apply(ctl, &session.session_id).await?;
    attach(ctl, session).await
}

/// Runs the client on a session that exists.
pub(crate) async fn attach(ctl: &Ctl, session: Session) -> Result<()> {
    attach_with_text(ctl, session, "").await
}

/// Runs the client on a session that exists, with `text` in the editor.
pub(crate) async fn attach_with_text(ctl: &Ctl, session: Session, text: &str) -> Result<()> {
    run_client(ctl, Choices::default(), Some(session), text).await
}

async fn run_client(
    ctl: &Ctl,
    choices: Choices,
    session: Option<Session>,
    text: &str,
) -> Result<()> {
    // These two ask with plain lines, so they come before the terminal is made raw.
    let cwd = session.as_ref().map_or(&ctl.cwd, |session| &session.cwd);
    trust::offer(ctl, cwd).await?;
    if session.is_none() {
        setup::offer(ctl, &choices).await?;
    }

    let mut app = App::new(ctl, choices);
    app.open(session).await?;
    app.editor.insert(text);
    let outcome = run_until_left(&mut app).await;
    app.close().await;
    outcome
}

/// Runs the main loop, and lends the terminal to the shell or to an editor when the user asks.
async fn run_until_left(app: &mut App<'_>) -> Result<()> {
    loop {
        // The `Input` is dropped at the end of this statement, which restores the terminal.
        let next = handle_events(app, &mut Input::open()?).await?;
        app.hide()?;
        match next {
            Next::Stay => {}
            Next::Leave => return Ok(()),
            Next::Suspend => killpg(nix::unistd::getpgrp(), Signal::SIGTSTP)?,
            Next::OpenExternalEditor => match external_editor::edit(&app.editor.text()).await {
                Ok(text) => app.editor.set(text.trim_end()),
                Err(error) => app.chat.show_error(&error),
            },
            Next::EditInstructions(file) => {
                if let Err(error) = slash::edit_instructions(&mut app.chat, &file).await {
                    app.chat.show_error(&error);
                }
            }
        }
    }
}

/// Draws, and handles keys and the daemon's events, until the terminal must be given up.
async fn handle_events(app: &mut App<'_>, input: &mut Input) -> Result<Next> {
    let mut drawn_at = Instant::now() - MIN_FRAME_TIME;
    loop {
        let draws_now = drawn_at.elapsed() >= MIN_FRAME_TIME;
        if draws_now {
            view::draw(app)?;
            drawn_at = Instant::now();
        }
        let needs_timer = !draws_now || view::is_animated(app);
        let delay = if draws_now {
            ANIMATION_TICK
        } else {
            MIN_FRAME_TIME
        };

        tokio::select! {
            biased;
            event = input.next() => match input.during(app.on_input(event?)).await? {
                Some(Ok(Next::Stay)) => {}
                Some(Ok(next)) => return Ok(next),
                Some(Err(error)) => app.chat.show_error(&error),
                None => app.chat.transcript.remark("Stopped waiting for the daemon."),
            },
            () = app.receive_update() => receive_ready_updates(app, drawn_at),
            () = sleep_until(drawn_at + delay), if needs_timer => {}
        }
    }
}

/// Takes in a burst of updates for one drawing, but not so many that the screen stands still.
fn receive_ready_updates(app: &mut App<'_>, drawn_at: Instant) {
    while drawn_at.elapsed() < ANIMATION_TICK {
        if app.receive_update().now_or_never().is_none() {
            break;
        }
    }
}
