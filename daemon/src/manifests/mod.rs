//! Reads a project's manifests, and lists the commands that may set it up and test it.
//!
//! There is a module for each language. The project may be untrusted, so nothing of it gets into a
//! command except paths, which are quoted. Everything here blocks.

mod cargo;
mod checkout;
mod go;
mod node;
mod python;
mod python_tests;
mod registries;

pub(crate) use self::checkout::Checkout;
use self::registries::Registries;

/// What the files of one language suggest.
#[derive(Default)]
pub(crate) struct Part {
    pub(crate) manifest: &'static str,
    /// Commands that install the dependencies, the best first.
    pub(crate) setups: Vec<String>,
    /// Commands that run the tests, the best first.
    pub(crate) checks: Vec<String>,
    /// A command that has the package manager download a small package afresh, in an empty folder.
    /// It connects to the hosts that adding a dependency will need.
    pub(crate) probe: Option<String>,
    pub(crate) registries: Registries,
    /// Why there is no check or no set-up.
    pub(crate) warnings: Vec<String>,
}

/// Returns a part for each language of the project.
pub(crate) fn read(checkout: &Checkout) -> anyhow::Result<Vec<Part>> {
    let mut parts = Vec::new();
    for read in [cargo::read, node::read, python::read, go::read] {
        parts.extend(read(checkout)?);
    }
    if parts.is_empty() {
        parts.extend(python::read_without_manifest(checkout));
    }
    Ok(parts)
}

/// The likeliest check, without trying any.
pub(crate) fn check(parts: &[Part]) -> Option<String> {
    joined(parts.iter().filter_map(|part| part.checks.first()))
}

/// Joins commands so that the first to fail ends the line. No candidate has a bare `||` or `;`.
pub(crate) fn joined<'a>(commands: impl Iterator<Item = &'a String>) -> Option<String> {
    let commands: Vec<_> = commands.map(String::as_str).collect();
    (!commands.is_empty()).then(|| commands.join(" && "))
}

/// An install that leaves no lock file behind, unless the project has one by then.
fn without_new_lock(install: &str, lock: &str) -> String {
    format!("if [ -e {lock} ]; then {install}; else {install} && rm -f {lock}; fi")
}

impl Part {
    fn new(manifest: &'static str) -> Self {
        Self {
            manifest,
            ..Self::default()
        }
    }

    fn lacks_program(mut self, program: &str) -> Self {
        let manifest = self.manifest;
        self.warnings
            .push(format!("{manifest} needs {program}, which is not on PATH"));
        self
    }

    fn lacks_tests(mut self) -> Self {
        let manifest = self.manifest;
        self.warnings
            .push(format!("no test was found for {manifest}"));
        self
    }
}
