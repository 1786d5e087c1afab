//! Follows one command: through its wrappers, to the script or the runner that it starts.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::names::{ending_of, folder_of, has, is_named_like_a_check, is_part_of_a_check, name_of};
use super::reach::{Place, Reach, Role, UNKNOWN, tidy};
use super::{just, make, packages, runners, shell};

const SHELLS: &str = "ash bash dash ksh sh zsh";
/// The programs whose first operand, after any `run`, is a script.
const INTERPRETERS: &str = "Rscript bun deno elixir expect go groovy java julia lua node nodejs \
    perl php pwsh ruby swift ts-node tsx";
/// Their options that name a file to load before the script.
const PRELOAD_OPTIONS: &str = "-r --require --import --loader --experimental-loader --preload";

/// The endings that an import may leave out.
const SCRIPT_ENDINGS: [&str; 5] = ["", ".js", ".ts", ".rb", ".lua"];

/// A program that runs the command which follows it.
struct Wrapper {
    programs: &'static str,
    /// The words of which one must come before the command, such as the `run` of `uv run`.
    verbs: &'static str,
    /// The options that take a value.
    options: &'static str,
    /// How many operands come before the command, such as the duration of `timeout`.
    operands: usize,
}

const fn wrapper(
    programs: &'static str,
    verbs: &'static str,
    options: &'static str,
    operands: usize,
) -> Wrapper {
    Wrapper {
        programs,
        verbs,
        options,
        operands,
    }
}

/// The columns are the fields of [`Wrapper`], in order.
const WRAPPERS: &[Wrapper] = &[
    wrapper(
        "builtin busybox chronic command exec nohup setsid",
        "",
        "",
        0,
    ),
    wrapper(
        "cross-env dotenv xvfb-run valgrind c8 nyc",
        "",
        "-e -s -r",
        0,
    ),
    wrapper("env", "", "-u --unset -C --chdir", 0),
    wrapper("nice ionice sudo doas", "", "-n -c -u -g", 0),
    wrapper("stdbuf time", "", "-i -o -e -f", 0),
    wrapper(
        "timeout flock taskset",
        "",
        "-k -s -w --kill-after --signal",
        1,
    ),
    wrapper("xargs", "", "-a -d -I -L -n -P", 0),
    wrapper("npx bunx pnpx uvx", "", "-p --package --from --with", 0),
    wrapper(
        "uv poetry pipenv pdm hatch rye pixi pipx conda mamba micromamba",
        "run",
        "-C --directory --project -p --python --with --with-requirements --extra --group \
         --package --env-file -n --name -e --environment",
        0,
    ),
    wrapper("bundle composer mise asdf rbenv pyenv", "exec", "", 0),
    wrapper("rustup", "run", "", 1),
];

pub(super) fn follow(reach: &mut Reach, words: &[String], place: &Place, role: Role) {
    reach.step(|reach| {
        let Some((program, arguments)) = words.split_first() else {
            return;
        };
        if program.contains('/') {
            for path in reach.old_files(program, place) {
                script(reach, &path, Language::ByFile, arguments, place, role);
            }
        }
        let name = program.rsplit(['/', UNKNOWN]).next().unwrap_or_default();
        // As in `npx jest@29`.
        let name = name.split('@').next().unwrap_or_default();
        runners::note(reach, name, arguments, place);
        follow_program(reach, name, arguments, place, role);
    });
}

fn follow_program(reach: &mut Reach, name: &str, arguments: &[String], place: &Place, role: Role) {
    if let Some(wrapper) = WRAPPERS.iter().find(|one| has(name, one.programs)) {
        return wrapper.follow(reach, arguments, place, role);
    }
    packages::follow(reach, name, arguments, place, role);
    let unversioned =
        name.trim_end_matches(|letter: char| letter.is_ascii_digit() || letter == '.');
    match unversioned {
        "make" | "gmake" => make::follow(reach, arguments, place, role),
        "just" => just::follow(reach, arguments, place, role),
        "python" | "pypy" | "py" | "coverage" => python(reach, arguments, place, role),
        "find" => {
            let action = arguments.iter().position(|word| word == "-exec");
            let command = action.map_or(&[][..], |index| &arguments[index + 1..]);
            follow(reach, command, place, role);
        }
        // The program is unknown, so its operand is a check only if its name says so.
        "" if name.is_empty() => {
            python(reach, arguments, place, Role::Subject);
            follow(reach, arguments, place, Role::Subject);
        }
        name if has(name, SHELLS) => follow_shell(reach, arguments, place, role),
        name if has(name, INTERPRETERS) => interpret(reach, arguments, place, role),
        _ => {}
    }
}

impl Wrapper {
    fn follow(&self, reach: &mut Reach, arguments: &[String], place: &Place, role: Role) {
        let mut place = place.clone();
        let mut needs_verb = !self.verbs.is_empty();
        let mut operands = self.operands;
        let mut rest = arguments;
        while let [word, after @ ..] = rest {
            let (option, attached) = split_option(word);
            let mut value = attached;
            if has(option, self.options) && attached.is_none() {
                value = after.first().map(String::as_str);
                rest = after;
            } else if word == "-m" && !needs_verb {
                return python(reach, rest, &place, role);
            } else if needs_verb && has(word, self.verbs) {
                needs_verb = false;
            } else if !word.starts_with('-') && !word.contains('=') {
                if operands == 0 || needs_verb {
                    break;
                }
                operands -= 1;
            }
            if let Some(folder) = value.filter(|_| has(option, "-C --chdir --directory")) {
                place = reach.enter(folder, &place);
            }
            rest = rest.get(1..).unwrap_or_default();
        }
        match rest.first() {
            _ if needs_verb => {}
            Some(file) if file.ends_with(".py") => python(reach, rest, &place, role),
            _ => follow(reach, rest, &place, role),
        }
    }
}

fn follow_shell(reach: &mut Reach, arguments: &[String], place: &Place, role: Role) {
    let mut is_inline = false;
    let mut rest = arguments;
    while let [option, after @ ..] = rest
        && option.starts_with(['-', '+'])
    {
        rest = after;
        if option.starts_with("--") {
            continue;
        }
        // With `-n`, the shell only reads the script.
        if option.starts_with('-') && option.contains('n') {
            return;
        }
        is_inline |= option.contains('c');
        if option.ends_with(['o', 'O']) {
            rest = rest.get(1..).unwrap_or_default();
        }
    }
    let Some((operand, arguments)) = rest.split_first() else {
        return;
    };
    if is_inline {
        let arguments = arguments.get(1..).unwrap_or_default();
        return shell::follow(reach, operand, arguments, place, role);
    }
    for path in reach.old_files(operand, place) {
        script(reach, &path, Language::Shell, arguments, place, role);
    }
}

fn python(reach: &mut Reach, arguments: &[String], place: &Place, role: Role) {
    reach.add_runner("python", place);
    let mut rest = arguments;
    while let [word, after @ ..] = rest {
        rest = after;
        if has(word, "-W -X --source --rcfile") {
            rest = rest.get(1..).unwrap_or_default();
        } else if word.starts_with("--") || word == "run" {
            continue;
        } else if let Some(letters) = word.strip_prefix('-') {
            match (letters.split_once('m'), rest) {
                (Some((_, "")), [name, arguments @ ..]) => {
                    return module(reach, name, arguments, place, role);
                }
                (Some((_, name)), _) if !letters.starts_with(['W', 'X']) => {
                    return module(reach, name, rest, place, role);
                }
                (_, [code, ..]) if letters.ends_with('c') => {
                    return runners::note_mentioned(reach, code, place);
                }
                _ => {}
            }
        } else {
            let mut paths = reach.old_files(word, place);
            paths.extend(reach.old_files(&format!("{word}/__main__.py"), place));
            for path in paths {
                script(reach, &path, Language::Other, rest, place, role);
            }
            return;
        }
    }
}

/// Follows `python -m NAME`.
fn module(reach: &mut Reach, name: &str, arguments: &[String], place: &Place, mut role: Role) {
    let stem = name.replace('.', "/");
    let is_check = is_named_like_a_check(Path::new(&stem));
    if is_check {
        role = Role::Judge;
    }
    let forms = [".py", "/__init__.py", "/__main__.py"].map(|ending| format!("{stem}{ending}"));
    let mut found = Vec::new();
    for form in [&forms[0], &forms[2]] {
        found.extend(reach.old_files(form, place));
        found.extend(reach.old_files(&format!("src/{form}"), place));
    }
    if found.is_empty() {
        let command = [&[name.to_owned()], arguments].concat();
        follow(reach, &command, place, role);
    }

    // A new file of another form would be run in the place of the module or the runner.
    if runners::is_runner(name) || (role == Role::Judge && !found.is_empty()) {
        let paths = forms.iter().flat_map(|form| place.paths(form));
        let absent: Vec<PathBuf> = paths.filter(|path| !reach.files.existed(path)).collect();
        reach.whole.extend(absent);
    }
    for path in found {
        if is_check && path.ends_with("__main__.py") {
            let package = reach.files.were_below(folder_of(&path));
            reach.whole.extend(package.map(Path::to_owned));
        }
        script(reach, &path, Language::Other, arguments, place, role);
    }
}

fn interpret(reach: &mut Reach, arguments: &[String], place: &Place, role: Role) {
    // With these options the operand is only parsed, or is data to a program on the command line.
    let mut options = arguments.iter().take_while(|word| word.starts_with('-'));
    if options.any(|option| has(option, "-c --check -l -e --eval -p -ne -pe")) {
        return;
    }
    let mut words = arguments.iter().enumerate();
    while let Some((index, word)) = words.next() {
        let (option, attached) = split_option(word);
        let is_preload = has(option, PRELOAD_OPTIONS);
        let file = if is_preload {
            attached.or_else(|| words.next().map(|(_, file)| file.as_str()))
        } else {
            Some(option).filter(|word| !word.starts_with('-') && *word != "run")
        };
        let Some(file) = file else {
            continue;
        };
        let rest = &arguments[index + 1..];
        let mut paths = reach.old_files(file, place);
        paths.extend(reach.old_files(&format!("{file}.js"), place));
        for path in paths {
            script(reach, &path, Language::Other, rest, place, role);
        }
        if !is_preload {
            // As in `node node_modules/.bin/jest` and `php vendor/bin/phpunit`.
            let name = Path::new(file).file_stem().unwrap_or_default();
            return runners::note(reach, &name.to_string_lossy(), rest, place);
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Language {
    Shell,
    Other,
    /// The file's first line decides.
    ByFile,
}

/// Follows a script that existed before the work.
fn script(
    reach: &mut Reach,
    path: &Path,
    language: Language,
    arguments: &[String],
    place: &Place,
    role: Role,
) {
    if role == Role::Subject && !is_named_like_a_check(path) {
        return;
    }
    reach.whole.insert(path.to_owned());
    let text = reach.files.old_text(path).unwrap_or_default();
    let call = format!("{} {arguments:?}", path.display());
    reach.call(call, |reach| {
        if reach.files.was_link(path) {
            if let Some(target) = tidy(&folder_of(path).join(&text)) {
                script(reach, &target, language, arguments, place, Role::Judge);
            }
            return;
        }
        let first_line = text.lines().next().unwrap_or_default();
        let is_shell = match first_line.strip_prefix("#!") {
            Some(line) => line.split(['/', ' ']).any(|word| has(word, SHELLS)),
            None => !text.contains('\0'),
        };
        // A build tool's own launcher only starts that tool.
        if has(&name_of(path), "gradlew mvnw") {
            return;
        }
        if language == Language::Shell || (language == Language::ByFile && is_shell) {
            return shell::follow(reach, &text, arguments, &place.inside(path), Role::Judge);
        }
        if ending_of(path) == "py" || first_line.contains("python") {
            reach.add_runner("python", &Place::of(folder_of(path)));
        }
        runners::note_mentioned(reach, &text, place);
        for part in mentioned_checks(reach, &text, &place.inside(path)) {
            script(reach, &part, Language::ByFile, &[], place, Role::Judge);
        }
    });
}

/// The files that a script in another language imports or starts, as far as they are named like a
/// part of a check. Any other file that it names may be the code under test.
fn mentioned_checks(reach: &Reach, text: &str, place: &Place) -> BTreeSet<PathBuf> {
    let words: BTreeSet<&str> = text
        .split(|letter: char| !letter.is_alphanumeric() && !"./_-".contains(letter))
        .collect();
    let mut found = BTreeSet::new();
    for word in words {
        let module = word.trim_start_matches('.').replace('.', "/");
        let mut names = Vec::from_iter(SCRIPT_ENDINGS.map(|ending| format!("{word}{ending}")));
        names.push(format!("{module}.py"));
        for name in names {
            found.extend(reach.old_files(&format!("{UNKNOWN}/{name}"), place));
        }
    }
    found.retain(|path| is_part_of_a_check(path) && !reach.whole.contains(path));
    found
}

/// Splits `--name=value`. Any other word is returned whole.
pub(super) fn split_option(word: &str) -> (&str, Option<&str>) {
    match word.split_once('=') {
        Some((option, value)) if word.starts_with('-') => (option, Some(value)),
        _ => (word, None),
    }
}

/// Separates a command's operands from its options. Only the options in `with_value` are returned,
/// each with its value.
pub(super) fn split_arguments<'a>(
    arguments: &'a [String],
    with_value: &str,
) -> (Vec<&'a str>, Vec<(&'a str, &'a str)>) {
    let mut operands = Vec::new();
    let mut options = Vec::new();
    let mut words = arguments.iter().map(String::as_str);
    while let Some(word) = words.next() {
        let (option, attached) = split_option(word);
        if has(option, with_value) {
            let value = attached.or_else(|| words.next());
            options.extend(value.map(|value| (option, value)));
        } else if !word.starts_with('-') {
            operands.push(word);
        } else if let Some((option, value)) = word.split_at_checked(2)
            && has(option, with_value)
        {
            options.push((option, value));
        }
    }
    (operands, options)
}
