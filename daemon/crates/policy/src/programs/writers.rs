//! Knows the programs whose arguments show which files they change, and the routine commands that
//! build and test a project.

use super::arguments::Arguments;
use super::{FileUse, Word, is_system_program, list_contains};

/// Programs that build, test or check, whatever their arguments.
const ROUTINE_PROGRAMS: &str = "c++ cc clang ctest eslint g++ gcc javac jest mocha mypy ninja nox \
                                phpunit py_compile pytest rspec ruff rustc tox tsc unittest vitest";
/// Programs that do so when all their tasks are among [`ROUTINE_TASKS`].
const TASK_RUNNERS: &str = "bazel bun cargo deno dotnet go gradle gradlew just make mix mvn mvnw \
                            npm pip pip3 pnpm poetry swift uv yarn";
const ROUTINE_TASKS: &str = "all bench build check ci clippy compile doc fmt install lint nextest \
                             package sync t test tests typecheck verify vet";
/// The routine programs and tasks that only test or check.
const TESTING_WORDS: &str = "--noEmit --test bench check clippy ctest jest mocha mypy nextest \
                             phpunit pytest rspec t test tests typecheck unittest vet vitest";
/// Pieces of the flags and tasks with which a test run rewrites files, as `--update-snapshots` does.
const REWRITING_SIGNS: &str = "accept bless fix regen update write";

/// What a command's words show of the files that it changes.
#[derive(Default)]
pub(crate) struct Writes {
    pub(crate) files: Vec<Written>,
    /// Whether the command changes nothing else.
    pub(crate) is_complete: bool,
}

/// A file or folder that a command changes.
pub(crate) enum Written {
    /// The name is removed or replaced. A link there is not followed.
    Name(Word),
    /// What the name leads to is changed.
    Content(Word),
    /// A folder is made, unless it is there.
    Folder(Word),
    /// The source is put at the destination, or into it if that is a folder.
    Copy { source: Word, destination: Word },
}

/// Tells which files a command changes. The globs in `words` must be expanded already.
pub(crate) fn writes(words: &[Word]) -> Writes {
    let Some((program, rest)) = words.split_first() else {
        return Writes::default();
    };
    let name = program.program();
    // With any other flag, such as `--backup`, the program may write more than it names.
    let (value_flags, plain_flags) = match name {
        "rm" | "unlink" => ("", "-R -d -f -r -v --force --recursive"),
        "cp" | "mv" => ("", "-R -a -f -n -p -r -v --force --recursive"),
        "chmod" => ("", "-v"),
        "mkdir" => ("", "-p -v --parents"),
        "tee" | "touch" => ("", "-a --append"),
        "truncate" => ("-s --size", "-s --size"),
        _ => return partly_known(name, words),
    };

    let arguments = Arguments::split(rest, value_flags);
    let operands = arguments.operands.iter().copied().cloned();
    let files = match (name, arguments.operands.split_last()) {
        ("rm" | "unlink", _) => operands.map(Written::Name).collect(),
        ("chmod", _) => operands.skip(1).map(Written::Content).collect(),
        ("mkdir", _) => operands.map(Written::Folder).collect(),
        ("cp" | "mv", Some((&destination, sources))) => {
            let mut files = Vec::new();
            for &source in sources {
                files.push(Written::Copy {
                    source: source.clone(),
                    destination: destination.clone(),
                });
                if name == "mv" {
                    files.push(Written::Name(source.clone()));
                }
            }
            files
        }
        _ => operands.map(Written::Content).collect(),
    };
    Writes {
        files,
        is_complete: is_system_program(program)
            && arguments.are_literal
            && arguments.has_only(plain_flags),
    }
}

/// The files that another program is known to change. It may change more.
fn partly_known(name: &str, words: &[Word]) -> Writes {
    let files = match name {
        "dd" => {
            let values = words.iter().filter_map(|word| word.value.as_deref());
            let outputs = values.filter_map(|value| value.strip_prefix("of="));
            outputs.map(Word::literal).map(Written::Content).collect()
        }
        "sed" | "shred" => {
            let files = super::usage(words).files.into_iter();
            let written = files.filter(|(file_use, _)| *file_use == FileUse::Writes);
            written.map(|(_, word)| Written::Content(word)).collect()
        }
        _ => Vec::new(),
    };
    Writes {
        files,
        is_complete: name == "sed" && only_edits_in_place(words),
    }
}

/// Whether a `sed` command would only print, were it not for `-i`.
fn only_edits_in_place(words: &[Word]) -> bool {
    let mut printing = words.to_vec();
    printing.retain(|word| word.text() != "-i");
    super::usage(&printing).is_read_only
}

/// Whether a command only tests or checks a project, or prepares the shell for that.
pub(crate) fn only_tests(words: &[Word]) -> bool {
    let texts: Vec<&str> = words.iter().map(Word::text).collect();
    let tests = |text: &&str| {
        let name = text.rsplit('/').next().unwrap_or(text);
        list_contains(TESTING_WORDS, name.split(':').next().unwrap_or(name))
    };
    let rewrites = |text: &&str| {
        let is_option = text.starts_with('-') || text.starts_with("test:");
        let mut signs = REWRITING_SIGNS.split_whitespace();
        (is_option && signs.any(|sign| text.contains(sign)))
            || *text == "-u"
            || (list_contains(ROUTINE_TASKS, text) && !list_contains(TESTING_WORDS, text))
    };
    match texts[..] {
        ["source" | ".", script] => script.ends_with("/bin/activate"),
        ["cargo" | "go", "build", ..] => true,
        _ => is_routine(words) && texts.iter().any(tests) && !texts.iter().any(rewrites),
    }
}

/// Whether a command builds, tests or checks a project, or installs its dependencies.
pub(crate) fn is_routine(words: &[Word]) -> bool {
    let Some((program, rest)) = words.split_first() else {
        return false;
    };
    let name = program.program();
    let arguments = Arguments::split(rest, "-C -j --filter --prefix");
    let mut operands = arguments.operands.iter().map(|word| word.text());
    let is_task = |task: &str| {
        let kind = task.split(':').next().unwrap_or(task);
        list_contains(ROUTINE_TASKS, kind)
    };

    match (name, rest.first().map(Word::text)) {
        _ if list_contains(ROUTINE_PROGRAMS, name) => true,
        ("npx", _) => is_routine(rest),
        ("python" | "python3", Some("-m"))
        | ("poetry" | "uv", Some("run"))
        | ("bundle" | "pnpm", Some("exec")) => is_routine(&rest[1..]),
        ("node", Some("--test")) => true,
        // These take several tasks, as in `make test clean`.
        ("gradle" | "gradlew" | "make" | "mvn" | "mvnw", _) => {
            operands.all(|task| is_task(task) || task.contains('='))
        }
        ("bun" | "npm" | "pnpm" | "yarn", _) => {
            operands.find(|task| *task != "run").is_some_and(is_task)
        }
        _ => list_contains(TASK_RUNNERS, name) && operands.next().is_some_and(is_task),
    }
}
