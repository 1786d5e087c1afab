//! `top` on a terminal: keeps the board up to date, draws it, and handles the keys.

use std::time::Duration;

use agentd_protocol::Paths;
use agentd_protocol::daemon::DaemonSubscribe;
use anyhow::Result;
use crossterm::event::{Event, KeyCode};
use futures_util::FutureExt;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::board::Board;
use super::draft::Draft;
use super::work::Work;
use super::{page, view};
use crate::ctl::Ctl;
use crate::follow::question;
use crate::interactive::request::{KeyOutcome, Request, legend};
use crate::launch;
use crate::output::style::{DIM, RED, YELLOW};
use crate::output::{Line, human};
use crate::terminal::{self, FullScreen, Input, Key};

/// How often the board is loaded when no event comes. Times and costs change without events.
const RELOAD_INTERVAL: Duration = Duration::from_secs(2);
/// How often the screen is drawn until a new request is armed, and so shows its options.
const ARMING_TICK: Duration = Duration::from_millis(100);

/// The board, and what the user has selected on it.
pub(super) struct Dashboard<'a> {
    ctl: &'a Ctl,
    board: Board,
    /// An index into the board's rows.
    selected: usize,
    /// The oldest request of the selected row and of the rows under it.
    request: Option<Request>,
    /// A message above the keys, which the next key clears.
    notice: Option<Line>,
    /// The work on which Ctrl-X has been pressed once. A second Ctrl-X cancels it.
    to_cancel: Option<Work>,
    pub(super) draft: Draft,
}

/// What [`watch_daemon`] reports.
enum DaemonState {
    /// The daemon is there, and the board may have changed.
    Up,
    Away,
}

impl<'a> Dashboard<'a> {
    pub(super) fn new(ctl: &'a Ctl, board: Board) -> Self {
        Self {
            ctl,
            board,
            selected: 0,
            request: None,
            notice: None,
            to_cancel: None,
            draft: Draft::default(),
        }
    }

    /// Takes over the terminal until the user opens a row, which is returned, or quits.
    pub(super) async fn run(&mut self) -> Result<Option<Work>> {
        let mut input = Input::open()?;
        let mut screen = FullScreen::enter()?;
        let (sender, mut daemon_states) = mpsc::channel(1);
        // Dropping the set ends its task.
        let mut watcher = JoinSet::new();
        watcher.spawn(watch_daemon(self.ctl.paths.clone(), sender));

        loop {
            self.draw(&mut screen)?;
            let is_arming = self
                .request
                .as_ref()
                .is_some_and(|request| !request.is_armed());
            let quit_at = self.draft.quit_at;
            let event = tokio::select! {
                // Keys that have arrived come first, however late this runs.
                biased;
                event = input.next() => event?,
                () = sleep_until(quit_at.unwrap_or_else(Instant::now)), if quit_at.is_some() => {
                    return Ok(None);
                }
                Some(state) = daemon_states.recv() => {
                    input.during(self.reload(state)).await?;
                    continue;
                }
                () = sleep(ARMING_TICK), if is_arming => continue,
                Some(ended) = watcher.join_next() => return ended?.map(|()| None),
            };
            if self.on_typing(&event) {
                continue;
            }
            let Event::Key(key) = event else { continue };
            let key = Key::from(&key);
            if self.on_request_key(key, &mut input).await? {
                continue;
            }

            match (key, &self.request) {
                (Key::Ctrl('c' | 'd') | Key::Plain(KeyCode::Esc), _) => return Ok(None),
                (Key::Plain(KeyCode::Enter), _) if quit_at.is_some() => return Ok(None),
                (Key::Plain(KeyCode::Enter), _) if !self.board.rows.is_empty() => {
                    return Ok(self.selected_work().cloned());
                }
                (Key::Ctrl('o'), Some(request)) => {
                    // The pager enters and leaves the alternate screen itself.
                    drop(screen);
                    page(&mut input, question::details(&request.approval.request)).await?;
                    screen = FullScreen::enter()?;
                }
                _ => {
                    if let Some(Err(error)) = input.during(self.on_row_key(key)).await? {
                        self.show_outcome(Err(error));
                    }
                }
            }
        }
    }

    /// Shows an error as the notice. A success clears the notice.
    pub(super) fn show_outcome(&mut self, outcome: Result<()>) {
        self.notice = outcome
            .err()
            .map(|error| Line::styled(RED, format!("{error:#}")));
    }

    /// Returns whether the event went into the draft. That clears whatever was half chosen.
    fn on_typing(&mut self, event: &Event) -> bool {
        if !self.draft.edit(event) {
            return false;
        }
        self.to_cancel = None;
        self.notice = None;
        if let Some(request) = &mut self.request {
            request.clear_selection();
        }
        true
    }

    /// Returns whether the request on the screen has used the key.
    async fn on_request_key(&mut self, key: Key, input: &mut Input) -> Result<bool> {
        // After some text, an arrow is meant for a cursor and Enter for the text.
        let Some(request) = self.request.as_mut().filter(|_| self.draft.is_empty()) else {
            return Ok(false);
        };
        let outcome = request.press(key);
        if matches!(outcome, KeyOutcome::Unused) {
            return Ok(false);
        }
        self.to_cancel = None;
        self.notice = None;
        if let KeyOutcome::Answered(answer) = outcome
            && let Some(sent) = input.during(question::send(self.ctl, answer)).await?
        {
            self.show_outcome(sent);
        }
        Ok(true)
    }

    /// Handles the keys that move the selection or act on the selected row.
    async fn on_row_key(&mut self, key: Key) -> Result<()> {
        let to_cancel = self.to_cancel.take();
        self.notice = None;
        let Some(work) = self.selected_work().cloned() else {
            return Ok(());
        };
        match key {
            Key::Plain(KeyCode::Up) => {
                self.selected = self.selected.saturating_sub(1);
            }
            Key::Plain(KeyCode::Down) => {
                self.selected = (self.selected + 1).min(self.board.rows.len() - 1);
            }
            Key::Ctrl('x') => match to_cancel {
                Some(confirmed) => confirmed.cancel(self.ctl).await?,
                None if work.is_over() => {}
                None => self.ask_to_confirm_cancel(work),
            },
            Key::Ctrl('r') if work.is_paused() => work.resume(self.ctl).await?,
            _ => {}
        }
        Ok(())
    }

    fn ask_to_confirm_cancel(&mut self, work: Work) {
        let what = match work {
            Work::Run(_) => "the run",
            Work::Session(_) => "the turn of",
        };
        let question = format!(
            "Press ctrl-x again to cancel {what} {}.",
            human::id(work.id())
        );
        self.notice = Some(Line::styled(YELLOW, question));
        self.to_cancel = Some(work);
    }

    fn selected_work(&self) -> Option<&Work> {
        self.board.rows.get(self.selected).map(|row| &row.work)
    }

    /// Loads the board again, or marks it as stale. The selection follows its row.
    async fn reload(&mut self, daemon: DaemonState) {
        let loaded = match daemon {
            DaemonState::Up => Board::load(self.ctl).await.ok(),
            DaemonState::Away => None,
        };
        let Some(board) = loaded else {
            self.board.is_stale = true;
            return;
        };

        let mut approvals = board.approvals.iter();
        if let Some(new) = approvals.find(|approval| !self.board.approvals.contains(approval)) {
            terminal::alert(&new.request.title);
        }
        let selected_id = self.selected_work().map(Work::id);
        let position = board
            .rows
            .iter()
            .position(|row| Some(row.work.id()) == selected_id);
        self.selected = position.unwrap_or(0);
        self.board = board;
    }

    fn draw(&mut self, screen: &mut FullScreen) -> Result<()> {
        let (width, height) = terminal::size();
        self.update_request(width);
        let footer = self.footer(width, height);
        let room = height.saturating_sub(footer.len());
        screen.draw(
            view::screen(&self.board, self.selected, width, room),
            footer,
        )?;
        Ok(())
    }

    /// Takes the selected row's request for drawing. A new one starts unarmed and unselected.
    fn update_request(&mut self, width: usize) {
        let approval = self.board.oldest_request(self.selected);
        if self.request.as_ref().map(|request| &request.approval) != approval {
            self.request = approval.cloned().map(Request::new);
        }
        if let Some(request) = &mut self.request {
            request.mark_drawn(width);
        }
    }

    /// The request, the draft, the notice and the keys.
    fn footer(&self, width: usize, window_height: usize) -> Vec<Line> {
        let mut rows = Vec::new();
        if let Some(request) = &self.request {
            rows.push(Line::styled(DIM, "─".repeat(width)));
            rows.extend(request.rows(window_height / 2));
            if self.draft.is_empty() {
                rows.extend(request.option_rows(width));
            }
        }
        rows.extend(self.draft.row(width));
        rows.push(self.notice.clone().unwrap_or_default());
        rows.extend(legend(&self.keys(), width));
        rows
    }

    /// The keys that work now, each with what it does.
    fn keys(&self) -> Vec<(&'static str, &'static str)> {
        let work = self.selected_work();
        let mut keys = Vec::new();
        if work.is_some_and(Work::is_paused) {
            keys.push(("ctrl-r", "resume"));
        }
        keys.push(("↑↓", "select"));
        // While an option is selected, Enter confirms it, as the request's own row says.
        if !self.request.as_ref().is_some_and(Request::has_selection) {
            let is_run = matches!(work, Some(Work::Run(_)));
            keys.push(("enter", if is_run { "details" } else { "attach" }));
        }
        keys.push(("ctrl-x", "cancel"));
        if self.draft.is_empty() || self.draft.quit_at.is_some() {
            keys.push(("q", "quit"));
        } else {
            keys.push(("esc", "clear"));
        }
        keys
    }
}

/// Reports whenever the board may have changed, and when the daemon goes away. It reconnects for as
/// long as it takes, and returns only with an error.
async fn watch_daemon(paths: Paths, states: mpsc::Sender<DaemonState>) -> Result<()> {
    loop {
        let client = launch::reconnect(&paths, Duration::MAX).await?;
        if let Ok(mut events) = client.subscribe(&DaemonSubscribe::new()).await {
            loop {
                states.send(DaemonState::Up).await?;
                let has_ended = matches!(timeout(RELOAD_INTERVAL, events.next()).await, Ok(None));
                if has_ended {
                    break;
                }
                // One reload covers all the events that have arrived.
                while let Some(Some(_)) = events.next().now_or_never() {}
            }
        }
        states.send(DaemonState::Away).await?;
    }
}
