//! Guesses which script files a hook runs, so that trust can cover their content too.
//!
//! It goes by the words of the hook's command. What a script runs in turn is not found.

use std::path::{Path, PathBuf};

use crate::hooks::{Hook, PROJECT_VARIABLES};

/// Programs that run a script which an argument names.
const INTERPRETERS: [&str; 12] = [
    "bash", "bun", "deno", "env", "node", "npx", "perl", "python", "python3", "ruby", "sh", "uv",
];
const SCRIPT_EXTENSIONS: [&str; 9] = ["bash", "cjs", "js", "mjs", "pl", "py", "rb", "sh", "ts"];

/// Returns the paths of the scripts that a hook runs in the folder `base`. Some may not exist.
pub(crate) fn find(hook: &Hook, base: &Path) -> Vec<PathBuf> {
    let scripts = match &hook.args {
        Some(args) => scripts_of_program(&hook.command, args),
        None => scripts_of_shell_command(&hook.command),
    };
    scripts
        .iter()
        .map(|script| resolve(script, hook, base))
        .collect()
}

/// Makes a script's path absolute. The path may start with a variable for the project's folder or
/// the skill's.
fn resolve(script: &str, hook: &Hook, base: &Path) -> PathBuf {
    let of_project = PROJECT_VARIABLES
        .into_iter()
        .zip(hook.project_dir.iter().cycle());
    let mut folders: Vec<(&str, &Path)> = Vec::new();
    folders.extend(of_project.map(|(name, folder)| (name, folder.as_path())));
    for (name, folder) in &hook.variables {
        folders.push((name, Path::new(folder)));
    }

    let in_folder = folders.into_iter().find_map(|(name, folder)| {
        let rest = script
            .strip_prefix(&format!("${{{name}}}/"))
            .or_else(|| script.strip_prefix(&format!("${name}/")))?;
        Some(folder.join(rest))
    });
    let path = in_folder.unwrap_or_else(|| base.join(script));
    // This drops each `.` step, so that a script has one name however it is written.
    path.components().collect()
}

fn scripts_of_shell_command(command: &str) -> Vec<String> {
    command
        .replace(['"', '\''], "")
        .split([';', '&', '|', '\n'])
        .filter_map(script_of_simple_command)
        .map(str::to_owned)
        .collect()
}

fn script_of_simple_command(command: &str) -> Option<&str> {
    let is_assignment = |word: &&str| word.contains('=');
    let mut words = command.split_whitespace().skip_while(is_assignment);
    let program = words.next()?;
    if is_interpreter(program) {
        words.find(|word| has_script_extension(word))
    } else {
        program.contains('/').then_some(program)
    }
}

fn scripts_of_program(program: &str, args: &[String]) -> Vec<String> {
    let mut scripts = Vec::new();
    if program.contains('/') {
        scripts.push(program.to_owned());
    }
    if !is_interpreter(program) {
        return scripts;
    }

    // The first operand is a script, whatever its name, or a command as in `bash -c COMMAND`.
    if let Some(operand) = args.iter().find(|arg| !arg.starts_with('-')) {
        scripts.push(operand.clone());
        scripts.extend(scripts_of_shell_command(operand));
    }
    if let Some(script) = args.iter().find(|arg| has_script_extension(arg)) {
        scripts.push(script.clone());
    }
    scripts
}

fn is_interpreter(program: &str) -> bool {
    let name = program.rsplit('/').next().unwrap_or(program);
    INTERPRETERS.contains(&name)
}

fn has_script_extension(word: &str) -> bool {
    word.rsplit_once('.')
        .is_some_and(|(_, extension)| SCRIPT_EXTENSIONS.contains(&extension))
}
