//! The `agentd` program: reads its arguments and settings, and starts the daemon.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use agentd_config::Config;
use agentd_protocol::Paths;
use clap::Parser;

/// The exit status when the settings keep the daemon from starting.
const WRONG_SETTINGS: u8 = 2;

/// The agentd daemon. It runs in the foreground; `agentctl` starts it when none answers.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    /// How much to log: error, warn, info or debug
    #[arg(long, env = "AGENTD_LOG", default_value = "info", value_name = "LEVEL")]
    log: tracing::Level,
    /// Only read the settings, and exit with 2 if they would keep the daemon from starting
    #[arg(long)]
    check: bool,
    /// Restore this backup and exit, as `agentctl restore` has it done; with --check, only check it
    #[arg(long, value_name = "FOLDER")]
    restore: Option<PathBuf>,
    /// Do one job on a template for the daemon, which starts this process itself
    #[arg(long, hide = true)]
    template: bool,
    /// Print the text of a PDF from this page on for the daemon, which starts this process itself
    #[arg(long, hide = true, value_name = "PAGE")]
    pdf: Option<usize>,
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let job = match arguments.pdf {
        Some(first_page) => Some(agentd::serve_pdf(first_page)),
        None => arguments.template.then(agentd::serve_template),
    };
    if let Some(result) = job {
        return match result {
            Ok(()) => ExitCode::SUCCESS,
            Err(error) => fail(&error, ExitCode::FAILURE),
        };
    }
    let (paths, config) = match load_settings() {
        Ok(loaded) => loaded,
        Err(error) => return fail(&error, ExitCode::from(WRONG_SETTINGS)),
    };
    let result = match (&arguments.restore, arguments.check) {
        (None, false) => agentd::serve(paths, config, arguments.log),
        (None, true) => Ok(()),
        (Some(backup), false) => restore(&paths, backup),
        (Some(backup), true) => agentd::check_backup(backup),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => fail(&error, ExitCode::FAILURE),
    }
}

/// Restores a backup, and prints the report as JSON.
fn restore(paths: &Paths, backup: &Path) -> anyhow::Result<()> {
    let report = agentd::restore(paths, &std::path::absolute(backup)?)?;
    Ok(serde_json::to_writer(std::io::stdout(), &report)?)
}

fn load_settings() -> anyhow::Result<(Paths, Config)> {
    let paths = Paths::from_env()?;
    let config = Config::open(&paths)?;
    Ok((paths, config))
}

fn fail(error: &anyhow::Error, status: ExitCode) -> ExitCode {
    // `eprintln!` would panic if the client that started the daemon has closed the pipe.
    _ = writeln!(std::io::stderr(), "agentd: {error:#}");
    status
}
