//! `agentctl top`, which shows all sessions and runs.
//!
//! [`board`] loads and orders them, [`view`] lays them out, and [`dashboard`] keeps the screen up
//! to date and handles its keys. This file opens the row on which the user presses Enter.

mod board;
mod dashboard;
mod draft;
mod view;
mod work;

use anyhow::Result;
use crossterm::event::Event;

use self::board::Board;
use self::dashboard::Dashboard;
use self::draft::Draft;
use self::work::Work;
use crate::ctl::Ctl;
use crate::exit::Exit;
use crate::interactive::pager::Pager;
use crate::output::{self, Line};
use crate::terminal::{self, Input, Key};
use crate::{cli, interactive};

/// Watch all sessions and runs live, and answer, attach to or cancel them
///
/// Those that need you come first. Without a terminal, or with --json, it prints once.
#[derive(clap::Args)]
pub(crate) struct Args {}

pub(crate) async fn run(_: Args, ctl: &Ctl) -> Result<()> {
    let board = Board::load(ctl).await?;
    if ctl.json {
        output::json(&board.to_json());
    } else if terminal::is_present() {
        run_dashboard(ctl, board).await?;
    } else {
        for line in view::table(&board, None, usize::MAX) {
            line.say();
        }
    }
    Ok(())
}

/// Shows the dashboard, and comes back to it from each row that the user opens.
async fn run_dashboard(ctl: &Ctl, board: Board) -> Result<()> {
    let mut dashboard = Dashboard::new(ctl, board);
    while let Some(work) = dashboard.run().await? {
        match open(ctl, &work, &mut dashboard.draft).await {
            // A signal or a closed terminal ends `top` as well.
            Err(error) if matches!(error.downcast_ref(), Some(Exit::Interrupted)) => {
                return Err(error);
            }
            outcome => dashboard.show_outcome(outcome),
        }
    }
    Ok(())
}

/// Attaches to a session, or shows a workflow's steps or a run's task graph, until the user leaves.
async fn open(ctl: &Ctl, work: &Work, draft: &mut Draft) -> Result<()> {
    match work {
        Work::Session(_) => {
            let session = ctl.session(Some(work.id())).await?;
            interactive::attach_with_text(ctl, session, &draft.take()).await
        }
        Work::Run(run) if run.spec.workflow.is_some() => {
            let words = ["workflow", "status", work.id()].map(String::from).into();
            let (outcome, lines) = output::capture(Box::pin(cli::run_words(words, ctl))).await;
            outcome?;
            page(&mut Input::open()?, lines).await
        }
        Work::Run(run) => {
            let words = ["task", "graph", "--watch"].map(String::from).into();
            Box::pin(cli::run_words(words, &ctl.within(&run.spec.cwd, None))).await
        }
    }
}

/// Shows lines in a pager, until the user closes it.
async fn page(input: &mut Input, lines: Vec<Line>) -> Result<()> {
    let mut pager = Pager::at_start(lines)?;
    loop {
        pager.draw()?;
        if let Event::Key(key) = input.next().await?
            && pager.press(Key::from(&key)).is_break()
        {
            return Ok(());
        }
    }
}
