//! Tells from a command's text how far its effects go, whatever the rules and the mode are.

use std::path::Path;

use agentd_config::rule::Need;

use super::programs::{self, GitLine, list_contains};
use super::shell::{Doubt, Part, Script};

/// How far a command's effects go, from the nearest to the farthest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    /// The command stays on this machine.
    Machine,
    /// The command uses the network, as a download does.
    Network,
    /// The command acts on another machine as the user, so it needs the user's credentials.
    Account,
}

/// Returns the farthest reach of any part of a shell command.
pub fn reach(command: &str) -> Reach {
    let script = parse(command);
    let farthest = script.parts.iter().map(reach_of_part).max();
    farthest.unwrap_or(Reach::Machine)
}

fn reach_of_part(part: &Part) -> Reach {
    let needs = programs::needs(&part.words);
    let publishes = part
        .arguments()
        .iter()
        .any(|word| matches!(word.text(), "push" | "publish"));
    let logs_in = matches!(part.program(), "git" | "gh" | "ssh" | "scp");

    if needs.contains(&Need::Network) {
        if publishes || logs_in {
            Reach::Account
        } else {
            Reach::Network
        }
    } else if publishes && needs.contains(&Need::Unconfined) {
        // For example `docker push`.
        Reach::Account
    } else {
        Reach::Machine
    }
}

/// Whether a command fails in a user namespace. There `sudo` cannot become root, and `ssh` takes
/// root's settings files for a stranger's.
pub fn needs_real_identity(command: &str) -> bool {
    parse(command).parts.iter().any(|part| {
        matches!(
            part.program(),
            "doas" | "podman" | "su" | "sudo" | "systemctl"
        ) || reach_of_part(part) == Reach::Account
    })
}

/// Whether a command has git put other versions of files in the checkout, or remove files.
pub fn checks_out(command: &str) -> bool {
    const SUBCOMMANDS: &str = "am bisect checkout cherry-pick clean clone merge mv pull rebase reset \
                               restore revert rm sparse-checkout stash submodule switch worktree";
    let changes_files = |git: GitLine| {
        let only_makes_branch = git.has("-b -c --create") && git.operand(0).is_none();
        list_contains(SUBCOMMANDS, git.subcommand) && !only_makes_branch
    };
    command.contains("git")
        && parse(command)
            .parts
            .iter()
            .filter_map(GitLine::of)
            .any(changes_files)
}

/// Whether a command runs other commands that its text does not show, as `eval "$x"` does.
pub fn hides_a_command(command: &str) -> bool {
    parse(command).doubt == Some(Doubt::Hidden)
}

/// Parses a command whose paths do not matter, so any working folder and home will do.
fn parse(command: &str) -> Script {
    Script::parse(command, Path::new("/"), Path::new("/"))
}
