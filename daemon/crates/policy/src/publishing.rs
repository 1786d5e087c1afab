//! Reads from a command's text what it would publish: its pushes, and whether it posts a text.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use agentd_protocol::Env;
use regex::{Captures, Regex};

use super::programs::{GitLine, list_contains};
use super::shell::{Part, Script, Word};

/// The flags of `git push` that decide which refs it sends.
const SELECTING_FLAGS: [(&str, &str); 7] = [
    ("--all --branches", "--all"),
    ("--mirror", "--mirror"),
    ("--tags", "--tags"),
    ("--follow-tags", "--follow-tags"),
    ("--no-follow-tags", "--no-follow-tags"),
    ("--prune", "--prune"),
    ("-d --delete", "--delete"),
];
/// After one of these, a name may stand for a commit that does not exist before the command runs.
const MOVING_SUBCOMMANDS: &str = "am checkout cherry-pick clone commit fetch filter-branch init \
                                  merge pull rebase reset revert stash switch update-ref";

/// One `git push` of a command. `None` stands for what the shell works out as it runs.
#[derive(Debug, Default, PartialEq)]
pub struct PushLine {
    /// The folders in which it may run.
    pub folders: Vec<Option<PathBuf>>,
    pub remote: PushRemote,
    pub refspecs: Vec<Refspec>,
    /// The flags that decide which refs are sent.
    pub flags: Vec<&'static str>,
    /// Whether the command lets the remote's refs lose commits.
    pub is_forced: bool,
    /// The branches and tags that the command makes before the push, by their short names.
    pub new_refs: HashMap<String, NewRef>,
    /// An earlier git command of the same text that makes commits or moves refs.
    pub after: Option<String>,
}

#[derive(Debug, Default, PartialEq)]
pub enum PushRemote {
    /// Git's settings decide.
    #[default]
    Default,
    /// A remote's name, or an address.
    Named(String),
    Unknown,
}

#[derive(Debug, PartialEq)]
pub struct Refspec {
    /// Empty if the destination is deleted.
    pub source: Option<String>,
    pub destination: Destination,
}

#[derive(Debug, PartialEq)]
pub enum Destination {
    LikeSource,
    Named(String),
    Unknown,
}

#[derive(Clone, Debug, PartialEq)]
pub struct NewRef {
    /// Such as `refs/tags/v1`.
    pub full_name: String,
    pub revision: Option<String>,
}

/// The pushes of a command that starts in `cwd` with these variables. A dry run is none.
pub fn pushes(command: &str, cwd: &Path, variables: &Env) -> Vec<PushLine> {
    let values = Values::new(command, variables);
    let home = variables.get("HOME").map_or("/", String::as_str);
    let script = Script::parse(&values.text, cwd, Path::new(home));

    let mut lines = Vec::new();
    let mut new_refs = HashMap::new();
    let mut after = None;
    let mut has_changed_remotes = false;
    for git in script.parts.iter().filter_map(GitLine::of) {
        if git.subcommand == "push" && !git.has("-n --dry-run") {
            let mut line = PushLine {
                new_refs: new_refs.clone(),
                after: after.clone(),
                ..read_push(&git, &values)
            };
            let redirects = |key: &str| key.starts_with("remote.") || key.starts_with("url.");
            if has_changed_remotes || git.settings().any(|(key, _)| redirects(&key)) {
                line.remote = PushRemote::Unknown;
            }
            if !lines.contains(&line) {
                lines.push(line);
            }
        } else if git.subcommand == "remote" {
            let verb = git.operand(0).map_or("", Word::text);
            has_changed_remotes |= list_contains("add rename set-url", verb);
        } else if let Some((name, made)) = new_ref(&git, &values) {
            if matches!(git.subcommand, "checkout" | "switch") {
                new_refs.insert("HEAD".to_owned(), made.clone());
            }
            new_refs.insert(made.full_name.clone(), made.clone());
            new_refs.insert(name, made);
        } else if list_contains(MOVING_SUBCOMMANDS, git.subcommand) && !only_downloads(&git) {
            after = Some(format!("git {}", git.subcommand));
        }
    }
    lines
}

/// Whether a command has `gh` put a text where others read it.
pub fn posts_text(command: &str) -> bool {
    let posts = |part: &Part| {
        let mut words = part.arguments().iter().map(Word::text);
        part.program() == "gh" && words.any(|word| list_contains("api gist issue pr release", word))
    };
    let script = Script::parse(command, Path::new("/"), Path::new("/"));
    script.parts.iter().any(posts)
}

/// A fetch with no refspec moves only the refs that track a remote.
fn only_downloads(git: &GitLine) -> bool {
    let mut operands = (1..).map_while(|index| git.operand(index));
    git.subcommand == "fetch" && operands.all(|word| !word.text().contains(':'))
}

fn read_push(git: &GitLine, values: &Values) -> PushLine {
    let remote = match git.operand(0).or(git.value("--repo")) {
        Some(word) => values
            .of(word)
            .map_or(PushRemote::Unknown, PushRemote::Named),
        None => PushRemote::Default,
    };
    let mut is_forced = git.has("-f --force --force-with-lease --mirror");
    let mut refspecs = Vec::new();
    let mut words = (1..).map_while(|index| git.operand(index));
    while let Some(word) = words.next() {
        let mut text = values.of(word);
        if text.as_deref() == Some("tag") {
            let name = words.next().and_then(|name| values.of(name));
            text = name.map(|name| format!("refs/tags/{name}"));
        }
        is_forced |= text.as_deref().unwrap_or(&word.raw).starts_with('+');
        refspecs.push(match text {
            Some(text) => known_refspec(text.trim_start_matches('+')),
            None => computed_refspec(word, values),
        });
    }

    let restored = |folder: Option<PathBuf>| {
        let folder = folder.filter(|_| !git.names_repository())?;
        Some(values.restore(&folder.to_string_lossy()).into())
    };
    let flags = SELECTING_FLAGS.iter().filter(|(names, _)| git.has(names));
    PushLine {
        folders: git.folders().into_iter().map(restored).collect(),
        remote,
        refspecs,
        flags: flags.map(|(_, flag)| *flag).collect(),
        is_forced,
        ..PushLine::default()
    }
}

fn known_refspec(text: &str) -> Refspec {
    let (source, destination) = match text.rsplit_once(':') {
        Some((source, name)) => (source, Destination::Named(name.to_owned())),
        None => (text, Destination::LikeSource),
    };
    Refspec {
        source: Some(source.to_owned()),
        destination,
    }
}

/// In `HEAD:refs/heads/nightly-$(date +%F)` the source is known all the same.
fn computed_refspec(word: &Word, values: &Values) -> Refspec {
    let unquoted = word.raw.replace(['"', '\''], "");
    let source = unquoted.split_once(':').map(|(source, _)| source);
    let source = source.filter(|source| !source.contains(['$', '`', '\\', '{']));
    Refspec {
        source: source.map(|source| values.restore(source.trim_start_matches('+'))),
        destination: Destination::Unknown,
    }
}

/// The branch or the tag that a git command makes, with its short name.
fn new_ref(git: &GitLine, values: &Values) -> Option<(String, NewRef)> {
    let (kind, name, start) = match git.subcommand {
        "tag" | "branch" if git.has("-d -D -l --delete --list") => return None,
        "tag" => ("tags", git.operand(0)?, git.operand(1)),
        "branch" => ("heads", git.operand(0)?, git.operand(1)),
        "checkout" => ("heads", git.value("-b")?, git.operand(0)),
        "switch" => ("heads", git.value("-c --create")?, git.operand(0)),
        _ => return None,
    };
    let name = values.of(name)?;
    let made = NewRef {
        full_name: format!("refs/{kind}/{name}"),
        revision: start.map_or(Some("HEAD".to_owned()), |word| values.of(word)),
    };
    Some((name, made))
}

/// A command with the known values of its variables. A plain word stands in for any value that could
/// change how the command is parsed.
struct Values {
    text: String,
    values: Vec<String>,
}

impl Values {
    fn new(command: &str, variables: &Env) -> Self {
        let variable = Regex::new(r"\$(?:\{(\w+)\}|(\w+))").expect("the pattern is valid");
        let mut values = Vec::new();
        let text = variable.replace_all(command, |found: &Captures| {
            let name = found.get(1).or(found.get(2)).map_or("", |it| it.as_str());
            let is_assigned = Regex::new(&format!(r"\b{name}=|\b(for|read)\b[^;\n]*\s{name}\b"))
                .is_ok_and(|assignment| assignment.is_match(command));
            // The shell splits a value with white space, unless it is quoted.
            let is_one_word = |value: &&String| !value.contains(char::is_whitespace);
            match variables.get(name).filter(is_one_word) {
                Some(value) if !is_assigned && !is_plain(value) => {
                    values.push(value.clone());
                    Self::token(values.len() - 1)
                }
                Some(value) if !is_assigned => value.clone(),
                _ => found[0].to_owned(),
            }
        });
        Self {
            text: text.into_owned(),
            values,
        }
    }

    fn token(index: usize) -> String {
        format!("AGENTD_VALUE_{index}_")
    }

    /// What the program gets for a word, if that is known.
    fn of(&self, word: &Word) -> Option<String> {
        word.value.as_deref().map(|text| self.restore(text))
    }

    fn restore(&self, text: &str) -> String {
        let put_back = |text: String, (index, value): (usize, &String)| {
            text.replace(&Self::token(index), value)
        };
        let values = self.values.iter().enumerate();
        values.fold(text.to_owned(), put_back)
    }
}

fn is_plain(value: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_./:,+@=".contains(c);
    value.chars().all(is_plain)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each push as `FOLDER REMOTE SOURCE>DESTINATION… FLAGS`, with `?` for what is not known.
    fn read(command: &str) -> String {
        let variables = [("R", "up"), ("C", "1a2b"), ("ODD", "a;b"), ("V", "push")];
        let variables = variables.map(|(name, value)| (name.to_owned(), value.to_owned()));
        let describe = |line: PushLine| {
            let folder = line.folders[0].clone().unwrap_or("?".into());
            let mut words = vec![folder.display().to_string()];
            words.push(match line.remote {
                PushRemote::Default => "-".into(),
                PushRemote::Named(name) => name,
                PushRemote::Unknown => "?".into(),
            });
            for refspec in line.refspecs {
                let destination = match refspec.destination {
                    Destination::LikeSource => String::new(),
                    Destination::Named(name) => format!(">{name}"),
                    Destination::Unknown => ">?".into(),
                };
                words.push(refspec.source.unwrap_or("?".into()) + &destination);
            }
            words.extend(line.flags.iter().map(ToString::to_string));
            words.extend(line.is_forced.then(|| "forced".to_owned()));
            words.extend(line.after.map(|command| format!("after {command}")));
            words.join(" ")
        };
        let lines = pushes(command, Path::new("/p"), &variables.into());
        Vec::from_iter(lines.into_iter().map(describe)).join("; ")
    }

    #[test]
    fn a_push_is_read_with_its_values() {
        for (command, expected) in [
            ("make && echo git push", ""),
            ("git push --dry-run up", ""),
            ("git push", "/p -"),
            (
                r#"git push -- "$R" "$C:refs/heads/${ODD}""#,
                "/p up 1a2b>refs/heads/a;b",
            ),
            (r#"git "$V" -u up +x tag v1"#, "/p up x refs/tags/v1 forced"),
            (
                "timeout 9 git -C /q push up :old --tags",
                "/q up >old --tags",
            ),
            ("cd /q && git push up x", "/q up x"),
            (
                r#"git push up "HEAD:at-$(date +%F)" $(cat x)"#,
                "/p up HEAD>? ?>?",
            ),
            (r#"R=down; git push "$R" x"#, "/p ? x"),
            (
                "git commit -am x; git push up x",
                "/p up x after git commit",
            ),
            ("git fetch up; git tag v1; git push up v1", "/p up v1"),
            ("sh -c 'git push a x'; git push b x", "/p a x; /p b x"),
        ] {
            assert_eq!(read(command), expected, "{command}");
        }
    }
}
