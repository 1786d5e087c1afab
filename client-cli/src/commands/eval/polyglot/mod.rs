//! `agentctl eval --suite`: the exercises of Aider's polyglot benchmark, from the user's checkout.
//!
//! A contestant works in a copy that lacks the reference solution, in a sandbox that hides the
//! checkout. Its solution files are then tested in another copy, with the original tests.

mod checkout;
mod exercise;
mod grader;
mod language;
mod scratch;
mod tries;

use std::path::PathBuf;

use anyhow::{Context, Result};

pub(super) use self::checkout::{Checkout, Listed};
use self::exercise::{Exercise, example_paths};
use self::grader::{Calibration, Grader, Obstacle};
use self::scratch::Boundary;
use self::tries::Tries;
use super::attempt::{Evaluator, Solver};
use super::report::{Attempt, Results, Skipped};
use crate::exit::usage;
use crate::output::Line;
use crate::output::style::YELLOW;

/// Has every contestant attempt each exercise that this machine can test, and notes the others.
pub(super) async fn attempt_all(
    evaluator: &mut Evaluator<'_>,
    checkout: &Checkout,
    exercises: &[&Listed],
    solvers: &[Solver],
    results: &mut Results,
) -> Result<()> {
    let hidden = checkout.places_with_solutions();
    refuse_scratch_in(&hidden)?;
    evaluator.check_scratch_folders().await?;

    let packages = tempfile::Builder::new().prefix("agentd-eval-").tempdir();
    let packages = packages.context("cannot make a scratch folder")?;
    let mut secrets: Vec<_> = exercises.iter().flat_map(|it| example_paths(it)).collect();
    secrets.extend(
        hidden
            .iter()
            .flat_map(|it| [it.join("HEAD"), it.join(".git/HEAD")]),
    );
    let boundary = Boundary {
        hidden,
        packages: packages.path().canonicalize()?,
    };
    let mut grader = Grader {
        evaluator,
        boundary,
    };
    grader.check_hidden(&secrets).await?;

    for group in exercises.chunk_by(|one, other| one.language.name == other.language.name) {
        let language = group[0].language;
        if let Some(obstacle) = grader.probe(language).await? {
            skip(results, language.name, group, obstacle);
            continue;
        }
        for listed in group {
            match prepare(&mut grader, listed).await? {
                Err(obstacle) => skip(results, &listed.name, &[listed], obstacle),
                Ok((exercise, calibration)) => {
                    for (contestant, solver) in results.contestants.iter_mut().zip(solvers) {
                        let tries = Tries {
                            grader: &mut grader,
                            exercise: &exercise,
                            calibration,
                            attempt: Attempt {
                                task: listed.name.clone(),
                                ..Attempt::default()
                            },
                        };
                        let attempt = tries.run(solver).await?;
                        attempt.progress_line(&contestant.name).note();
                        contestant.add(attempt);
                    }
                    grader.evaluator.is_first_task = false;
                }
            }
        }
    }
    Ok(())
}

/// Reads an exercise, and makes sure that it can be passed on this machine.
async fn prepare(
    grader: &mut Grader<'_, '_>,
    listed: &Listed,
) -> Result<Result<(Exercise, Calibration), Obstacle>> {
    let exercise = match Exercise::read(listed) {
        Ok(exercise) => exercise,
        Err(error) => return Ok(Err(Obstacle(format!("{error:#}")))),
    };
    let calibrated = grader.calibrate(&exercise).await?;
    Ok(calibrated.map(|calibration| (exercise, calibration)))
}

/// Notes exercises that count for nobody and against nobody. `label` names them together.
fn skip(results: &mut Results, label: &str, exercises: &[&Listed], Obstacle(reason): Obstacle) {
    Line::styled(YELLOW, "skip")
        .plain(format!("  {label}"))
        .dim(format!("  {reason}"))
        .note();
    results.skipped.extend(exercises.iter().map(|it| Skipped {
        task: it.name.clone(),
        reason: reason.clone(),
    }));
}

fn refuse_scratch_in(hidden: &[PathBuf]) -> Result<()> {
    let temporary = std::env::temp_dir().canonicalize()?;
    match hidden.iter().find(|place| temporary.starts_with(place)) {
        Some(place) => Err(usage(format!(
            "scratch folders would be inside {}: set TMPDIR to a folder outside it",
            place.display()
        ))),
        None => Ok(()),
    }
}
