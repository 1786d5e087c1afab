//! Finds the toolchains to show: those on the `PATH`, those that variables or the project's virtual
//! environment point at, and the well-known ones.

use std::env::split_paths;
use std::fs::File;
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::known;
use super::secrets::is_secret_file;
use super::surveyor::Surveyor;
use crate::sandbox::listings::is_among;

/// The programs in a folder of such a name belong to the installation that holds the folder.
const PROGRAM_FOLDERS: &str = ".bin bin condabin libexec sbin shims";
/// The system's packages put no link to a home folder in these, and they have thousands of entries.
const SYSTEM_PROGRAMS: &str = "/bin /sbin /usr/bin /usr/sbin";
const USUAL_ENVIRONMENTS: [&str; 3] = [".venv", "venv", "env"];
/// The kernel reads no more of a script's first line.
const MAX_INTERPRETER_LINE_BYTES: u64 = 256;

pub(super) fn show(surveyor: &mut Surveyor) {
    for name in known::TOOLCHAINS.split_ascii_whitespace() {
        show_tool(surveyor, &surveyor.locate(name));
    }

    // A check or a script may name such an environment, although it is not activated.
    let in_home = surveyor.home.read_dir().into_iter().flatten().flatten();
    for folder in in_home.map(|entry| entry.path()) {
        if folder.join("pyvenv.cfg").is_file() {
            show_tool(surveyor, &folder);
        }
    }

    let env = surveyor.env;
    for folder in env.get("PATH").into_iter().flat_map(split_paths) {
        show_programs(surveyor, &folder);
    }
    for (name, value) in env {
        let mut endings = known::INSTALLATION_ENDINGS.split_ascii_whitespace();
        let may_be_installation = endings.any(|ending| name.ends_with(ending));
        let is_known = is_among(name, known::TOOL_VARIABLES);
        for path in split_paths(value).filter(|_| is_known || may_be_installation) {
            if is_known || path.join("bin").is_dir() || path.join("lib").is_dir() {
                show_named(surveyor, &path);
            }
        }
    }

    let activated = env.get("VIRTUAL_ENV").map(PathBuf::from);
    let usual = USUAL_ENVIRONMENTS.map(|name| surveyor.project.join(name));
    for environment in usual.into_iter().chain(activated) {
        surveyor.watch(&environment.join("pyvenv.cfg"));
        show_interpreter(surveyor, &environment);
    }
}

/// Shows what a variable or a setting names. A program comes with its installation.
pub(super) fn show_named(surveyor: &mut Surveyor, path: &Path) {
    if is_program(path) {
        show_program(surveyor, path);
    } else if !is_secret_file(path) {
        show_tool(surveyor, path);
    }
}

/// Shows a toolchain's folder, or a single file.
fn show_tool(surveyor: &mut Surveyor, path: &Path) {
    let Some(real) = surveyor.show(path).filter(|real| real.is_dir()) else {
        return;
    };
    if surveyor.is_in_home(&real) && surveyor.tool_folders.insert(real.clone()) {
        show_interpreter(surveyor, &real);
    }
}

/// Shows a folder of the `PATH`, and the installations of the programs in it.
fn show_programs(surveyor: &mut Surveyor, folder: &Path) {
    if !folder.is_absolute() || is_among(folder, SYSTEM_PROGRAMS) {
        return;
    }
    let Some(real) = surveyor.follow(folder) else {
        // It may be a virtual environment in the project.
        show_interpreter(surveyor, folder.parent().unwrap_or(folder));
        return;
    };
    show_installation(surveyor, &real);

    surveyor.watch(&real);
    let is_in_home = surveyor.is_in_home(&real);
    let is_shown = surveyor.show(&real).is_some();
    for entry in real.read_dir().into_iter().flatten().flatten() {
        let path = entry.path();
        let is_link = entry.file_type().is_ok_and(|kind| kind.is_symlink());
        if (is_link || !is_shown) && is_program(&path) {
            show_program(surveyor, &path);
        } else if is_in_home && let Some(interpreter) = interpreter_of(&path) {
            show_program(surveyor, &interpreter);
        }
    }
}

/// Shows a program, and the installation that it belongs to.
fn show_program(surveyor: &mut Surveyor, program: &Path) {
    let Some(real) = surveyor.follow(program).filter(|real| is_program(real)) else {
        return;
    };
    if surveyor.may_be_hidden(&real) {
        surveyor.show(&real);
        show_installation(surveyor, real.parent().unwrap_or(&real));
    }
    // The interpreter of a virtual environment is a link, and its libraries lie beside that link.
    let mut above = program.ancestors().skip(2);
    if let Some(environment) = above.next().filter(|it| it.join("pyvenv.cfg").is_file()) {
        show_tool(surveyor, environment);
    }
}

/// Shows a folder that holds programs, with the installation around it.
fn show_installation(surveyor: &mut Surveyor, folder: &Path) {
    // A package finds what it depends on in each `node_modules` above it.
    let packages = folder.ancestors().filter(|it| it.ends_with("node_modules"));
    let is_part = folder
        .file_name()
        .is_some_and(|name| is_among(name, PROGRAM_FOLDERS));
    if let Some(whole) = packages.last().or(folder.parent().filter(|_| is_part)) {
        show_tool(surveyor, whole);
    }
    if is_part {
        surveyor.show(folder);
    } else {
        show_tool(surveyor, folder);
    }
}

/// Shows the Python from which a virtual environment was made. A command could have written the
/// environment, so it must name what really is a Python.
fn show_interpreter(surveyor: &mut Surveyor, environment: &Path) {
    let Ok(settings) = agentd_config::read_text(environment.join("pyvenv.cfg")) else {
        return;
    };
    let programs = environment.join("bin");
    let names = ["python", "python3"];
    let links = names
        .iter()
        .filter_map(|name| programs.join(name).read_link().ok());
    let mut candidates: Vec<PathBuf> = links.map(|target| programs.join(target)).collect();
    candidates.extend(programs.join("python").canonicalize());
    for (key, value) in settings.lines().filter_map(|line| line.split_once('=')) {
        if key.trim() == "home" {
            candidates.extend(names.map(|name| Path::new(value.trim()).join(name)));
        }
    }

    let is_python = |real: PathBuf| {
        let name = real.file_name().unwrap_or_default().to_string_lossy();
        ["python", "pypy", "graalpy"]
            .iter()
            .any(|start| name.starts_with(start))
            && real.parent().is_some_and(|folder| folder.ends_with("bin"))
    };
    for candidate in candidates {
        if candidate.canonicalize().is_ok_and(is_python) {
            show_program(surveyor, &candidate);
        }
    }
}

/// The program that a script's first line names.
fn interpreter_of(script: &Path) -> Option<PathBuf> {
    if !is_program(script) {
        return None;
    }
    let mut start = Vec::new();
    let mut reader = File::open(script).ok()?.take(MAX_INTERPRETER_LINE_BYTES);
    reader.read_to_end(&mut start).ok()?;
    let line = String::from_utf8_lossy(start.strip_prefix(b"#!")?);
    let program = Path::new(line.split_whitespace().next()?);
    let is_systems = program
        .parent()
        .is_some_and(|it| is_among(it, SYSTEM_PROGRAMS));
    (!is_systems).then(|| program.to_owned())
}

fn is_program(path: &Path) -> bool {
    let metadata = path.metadata();
    metadata.is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
}
