//! `agentctl doctor`: prints the daemon's diagnosis of this installation and this project.

use agentd_protocol::daemon::{DaemonDoctor, Diagnosis, Finding, Health};
use anyhow::Result;

use crate::ctl::{Ctl, env};
use crate::exit::Exit;
use crate::output::{self, Line, style};

/// The least width, in columns, of a finding's health.
const MIN_HEALTH_WIDTH: usize = 7;

/// Check the settings, the model and the sandbox, and say how to fix what is wrong
#[derive(clap::Args)]
pub(crate) struct Args {}

pub(crate) async fn run(_: Args, ctl: &Ctl) -> Result<()> {
    if let Err(error) = ctl.client().await {
        // A script gets a diagnosis even when the daemon cannot start.
        if ctl.json {
            let finding = Finding::new("daemon", Health::Error, format!("{error:#}"));
            output::json(&serde_json::to_value(Diagnosis::new([finding]))?);
        }
        return Err(error);
    }

    let params = DaemonDoctor::new(&ctl.cwd).env(env());
    let findings = ctl.report(&params, print_diagnosis).await?.findings;
    if findings
        .iter()
        .any(|finding| finding.health == Health::Error)
    {
        return Err(Exit::Failed.into());
    }
    Ok(())
}

/// Prints the findings in columns. A `Table` would cut off the end of a message, which has the fix.
fn print_diagnosis(diagnosis: &Diagnosis) {
    let longest_topic = diagnosis
        .findings
        .iter()
        .map(|finding| finding.topic.len())
        .max();
    let topic_width = longest_topic.unwrap_or(0) + 2;
    let healths = diagnosis
        .findings
        .iter()
        .map(|finding| finding.health.as_str().len());
    let health_width = healths.fold(MIN_HEALTH_WIDTH, usize::max) + 2;
    let next_line = format!("\n{}", " ".repeat(health_width + topic_width));

    for finding in &diagnosis.findings {
        let color = match finding.health {
            Health::Ok => style::GREEN,
            Health::Error => style::RED,
            _ => style::YELLOW,
        };
        let message = finding.message.trim_end().replace('\n', &next_line);
        Line::styled(color, format!("{:health_width$}", finding.health))
            .plain(format!("{:topic_width$}{message}", finding.topic))
            .say();
    }
}
