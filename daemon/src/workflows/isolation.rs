//! Does a heavy job on a template in a process of its own, with little memory and time. A stack
//! overflow or an endless walk then ends that process, and is an error of the template.

use std::io::{self, Write};
use std::process::{Command, Stdio};

use nix::sys::prctl;
use nix::sys::resource::{Resource, setrlimit};
use nix::sys::signal::Signal;
use serde_json::{Map, Value};

use super::language::{self, Failure, Job};

const MAX_MEMORY_BYTES: u64 = 512 << 20;
const MAX_STACK_BYTES: u64 = 8 << 20;
/// Processor time, which a busy machine does not use up.
const MAX_SECONDS: u64 = 5;

type Outcome = Result<Value, Failure>;

/// Does the same as [`language::perform`], in a new process of this program.
pub(super) fn perform(job: Job, source: &str, variables: &Map<String, Value>) -> Outcome {
    // Templates are filled in by code that is not async, so this thread hands its tasks over.
    let ran = tokio::task::block_in_place(|| run(job, source, variables));
    ran.unwrap_or_else(|error| {
        Err(Failure::new(format!(
            "no process could be started for it: {error}"
        )))
    })
}

fn run(job: Job, source: &str, variables: &Map<String, Value>) -> io::Result<Outcome> {
    let request = serde_json::to_vec(&(job, source, variables))?;
    // This path holds even after an upgrade has replaced the program's file.
    let mut child = Command::new("/proc/self/exe")
        .arg("--template")
        .env_clear()
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()?;
    if let Some(mut stdin) = child.stdin.take() {
        // The process reads all of this before it writes. If it dies first, it gives no outcome.
        _ = stdin.write_all(&request);
    }
    let output = child.wait_with_output()?;
    Ok(serde_json::from_slice(&output.stdout).unwrap_or_else(|_| {
        Err(Failure::new(format!(
            "it is nested too deeply, or needs more than {MAX_SECONDS} s or {} MiB",
            MAX_MEMORY_BYTES >> 20
        )))
    }))
}

/// Is the new process: reads one job from the standard input, and prints its outcome.
pub fn serve_one() -> anyhow::Result<()> {
    prctl::set_pdeathsig(Signal::SIGKILL)?;
    // An overflow is expected here, and is worth no core dump.
    prctl::set_dumpable(false)?;
    for (resource, limit) in [
        (Resource::RLIMIT_DATA, MAX_MEMORY_BYTES),
        (Resource::RLIMIT_STACK, MAX_STACK_BYTES),
        (Resource::RLIMIT_CPU, MAX_SECONDS),
    ] {
        // This fails only where the user's own limit is lower.
        _ = setrlimit(resource, limit, limit);
    }

    let request = io::read_to_string(io::stdin())?;
    let (job, source, variables): (Job, String, Map<String, Value>) =
        serde_json::from_str(&request)?;
    let outcome = language::perform(job, &source, &variables);
    Ok(io::stdout().write_all(&serde_json::to_vec(&outcome)?)?)
}
