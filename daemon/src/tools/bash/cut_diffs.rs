//! Refuses a pipe that would cut the header off a denied file's diff, since the lines that are left
//! could not be told from any others. Like redaction, this guards against accidents.

use agentd_workspace::Repository;

use crate::tools::{Scope, ToolError};

/// The programs that pass on some lines without those before them, or change how lines begin.
const CUTTERS: [&str; 10] = [
    "awk", "cut", "egrep", "grep", "nl", "rg", "sed", "sort", "tac", "tail",
];
const PATCH_OPTIONS: [&str; 3] = ["-p", "-u", "--patch"];
/// With an option that begins like one of these, git prints no lines unless it is asked to.
const SUMMARY_OPTIONS: [&str; 6] = [
    "--name-",
    "--no-patch",
    "--numstat",
    "--raw",
    "--shortstat",
    "--stat",
];

/// A git command that prints a diff into a cutter.
struct CutDiff<'a> {
    subcommand: &'a str,
    /// Its revisions and paths, without options.
    operands: Vec<&'a str>,
}

pub(super) async fn check(command: &str, scope: &Scope) -> Result<(), ToolError> {
    let policy = &scope.policy;
    let project = &scope.config.project;
    if !project.is_git || !policy.denies_some_reads() {
        return Ok(());
    }

    // Git runs outside the sandbox here, so it must not enter a folder that the command chooses.
    let repository = Repository(project.root.clone());
    let moves = |word: &str| word == "cd" || word == "-C";
    let is_at_root = scope.current_folder() == project.root && !command.split(' ').any(moves);
    let command = command.replace("2>&1", "").replace("||", ";");
    for pipeline in command.split([';', '&', '\n']) {
        let Some(mut diff) = CutDiff::of(pipeline) else {
            continue;
        };
        if !is_at_root && let Some(paths) = diff.operands.iter().position(|it| *it == "--") {
            diff.operands.truncate(paths);
        }

        let mut denied = None;
        if diff.subcommand != "log" {
            let found = repository.denied_file_in_diff(diff.subcommand, &diff.operands, policy);
            denied = found.await.ok();
        }
        // A diff that cannot be listed beforehand may hold any file.
        if denied.is_none() {
            denied = repository.any_denied_file(policy).await.ok();
        }
        if let Some(file) = denied.flatten() {
            return Err(ToolError(format!(
                "This diff may hold {}, which a rule denies reading, and the pipe would hide which \
                 lines are that file's. Run git without the pipe, or with only `head` after it.",
                file.display()
            )));
        }
    }
    Ok(())
}

impl<'a> CutDiff<'a> {
    fn of(pipeline: &'a str) -> Option<Self> {
        let (first, rest) = pipeline.split_once('|')?;
        let mut programs = rest
            .split('|')
            .filter_map(|it| it.split_whitespace().next());
        if !programs.any(|program| CUTTERS.contains(&program)) {
            return None;
        }

        let words = first.split_whitespace().filter(|word| !word.contains('>'));
        let words = words.map(|word| word.trim_matches(['"', '\'', '(']));
        let mut words = words.skip_while(|word| *word != "git");
        let subcommand = words.find(|word| ["diff", "log", "show"].contains(word))?;
        let is_option = |word: &&str| word.starts_with('-') && *word != "--";
        let (options, mut operands): (Vec<&str>, Vec<&str>) = words.partition(is_option);

        let is_summary = |option: &&str| {
            *option == "-s" || SUMMARY_OPTIONS.iter().any(|it| option.starts_with(it))
        };
        // `git show REVISION:PATH` prints a file, and the rules judge its path.
        let is_file = subcommand == "show" && operands.iter().any(|it| it.contains(':'));
        let by_default = subcommand != "log" && !is_file && !options.iter().any(is_summary);
        let prints_lines = by_default || options.iter().any(|it| PATCH_OPTIONS.contains(it));

        // The same line may stage the files first.
        let is_staged = options.contains(&"--cached") || options.contains(&"--staged");
        if is_staged {
            operands.insert(0, "HEAD");
        }
        prints_lines.then_some(Self {
            subcommand,
            operands,
        })
    }
}
