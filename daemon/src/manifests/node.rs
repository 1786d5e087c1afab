//! The commands for a JavaScript project, with npm, pnpm, Yarn or Bun.

use std::path::PathBuf;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::Part;
use super::checkout::Checkout;

/// The scripts that may run the tests, the best first.
const TEST_SCRIPTS: [&str; 3] = ["test", "test:unit", "test:ci"];
/// Programs that run no test, so that a script of nothing else is no test script.
const NOT_TEST_RUNNERS: &str = ": biome echo eslint exit false prettier standard true tsc xo";
/// A relative path into a folder of build output.
static LOADS_OUTPUT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"["' ]((\.{1,2}/)+(dist|build|out)\b|(dist|build|out)/)"#)
        .expect("the pattern is valid")
});
const SETTINGS_FILES: [&str; 4] = [".npmrc", ".yarnrc", ".yarnrc.yml", "bunfig.toml"];

#[derive(Clone, Copy, PartialEq)]
enum Manager {
    Npm,
    Pnpm,
    /// Yarn 1.
    ClassicYarn,
    Yarn,
    Bun,
}

pub(super) fn read(checkout: &Checkout) -> anyhow::Result<Option<Part>> {
    let Some(package) = checkout.manifest("package.json")? else {
        return Ok(None);
    };
    let mut part = Part::new("package.json");
    let mut manager = Manager::of(checkout, &package);
    if checkout.has_program(manager.program()) {
        part.setups = manager.setups(checkout);
        part.probe = Some(manager.probe().to_owned());
        part.registries.add_variables(checkout, |name| {
            ["NPM_CONFIG_", "YARN_", "BUN_CONFIG_", "COREPACK_"]
                .iter()
                .any(|start| name.starts_with(start) && name.contains("REGISTRY"))
        });
        for file in SETTINGS_FILES {
            part.registries.add_user_file(checkout, file);
            part.registries.add_project_file(checkout, file);
        }
    } else {
        part = part.lacks_program(manager.program());
        // npm would install other versions, but it can run a script with what is installed.
        if !checkout.has_program("npm") {
            return Ok(Some(part));
        }
        manager = Manager::Npm;
    }

    let program = manager.program();
    for script in TEST_SCRIPTS {
        if has_test_script(&package, script) {
            part.checks.push(format!("{program} run {script}"));
        }
    }
    let is_workspace = !package["workspaces"].is_null()
        || manager == Manager::Pnpm && checkout.has("pnpm-workspace.yaml");
    if is_workspace && members_have_tests(checkout) {
        part.checks.push(manager.test_members().to_owned());
    }
    if tests_need_build(checkout, &package) {
        for check in &mut part.checks {
            *check = format!("{program} run build && {check}");
        }
    }
    if part.checks.is_empty() {
        part = part.lacks_tests();
    }
    Ok(Some(part))
}

impl Manager {
    fn of(checkout: &Checkout, package: &Value) -> Self {
        let declared = package["packageManager"].as_str().unwrap_or_default();
        let (name, version) = declared.split_once('@').unwrap_or((declared, ""));
        let is_modern_yarn = checkout.has(".yarnrc.yml")
            || name == "yarn" && !version.is_empty() && !version.starts_with("1.");
        let yarn = if is_modern_yarn {
            Self::Yarn
        } else {
            Self::ClassicYarn
        };

        let others = [Self::Pnpm, yarn, Self::Bun, Self::Npm].into_iter();
        let by_name = others.clone().find(|manager| manager.program() == name);
        let by_lock = others.clone().find(|manager| manager.has_lock(checkout));
        let by_workspace = checkout.has("pnpm-workspace.yaml").then_some(Self::Pnpm);
        by_name.or(by_lock).or(by_workspace).unwrap_or(Self::Npm)
    }

    fn program(self) -> &'static str {
        match self {
            Self::Npm => "npm",
            Self::Pnpm => "pnpm",
            Self::ClassicYarn | Self::Yarn => "yarn",
            Self::Bun => "bun",
        }
    }

    fn has_lock(self, checkout: &Checkout) -> bool {
        let names: &[&str] = match self {
            Self::Npm => &["package-lock.json", "npm-shrinkwrap.json"],
            Self::Pnpm => &["pnpm-lock.yaml"],
            Self::ClassicYarn | Self::Yarn => &["yarn.lock"],
            Self::Bun => &["bun.lock", "bun.lockb"],
        };
        names.iter().any(|name| checkout.has(name))
    }

    /// The first set-up brings the lock file up to date with a task's change. Some versions of a
    /// package manager rewrite that file with no cause, so the second leaves it alone.
    fn setups(self, checkout: &Checkout) -> Vec<String> {
        let (install, keep_lock, no_lock) = match self {
            Self::Npm => (
                "npm install --no-audit --no-fund",
                "--no-save",
                "--no-package-lock",
            ),
            Self::Pnpm => (
                "pnpm install --no-frozen-lockfile --config.confirmModulesPurge=false",
                "--no-lockfile",
                "--no-lockfile",
            ),
            Self::ClassicYarn => (
                "yarn install --non-interactive",
                "--pure-lockfile",
                "--no-lockfile",
            ),
            Self::Bun => ("bun install", "--no-save", "--no-save"),
            // It cannot run a script without its lock file.
            Self::Yarn => return vec!["yarn install --no-immutable".to_owned()],
        };
        if self.has_lock(checkout) {
            vec![install.to_owned(), format!("{install} {keep_lock}")]
        } else {
            vec![format!("{install} {no_lock}")]
        }
    }

    fn probe(self) -> &'static str {
        match self {
            Self::Npm => "npm pack --cache cache --fetch-retries 0 ms",
            Self::Pnpm => {
                "echo {} > package.json && \
                 pnpm add --store-dir store --cache-dir cache --fetch-retries 0 ms"
            }
            Self::ClassicYarn | Self::Yarn => {
                "echo {} > package.json && \
                 YARN_CACHE_FOLDER=$PWD/cache YARN_GLOBAL_FOLDER=$PWD/global yarn add ms"
            }
            Self::Bun => "echo {} > package.json && BUN_INSTALL_CACHE_DIR=$PWD/cache bun add ms",
        }
    }

    /// Runs the test script of each package of a workspace.
    fn test_members(self) -> &'static str {
        match self {
            Self::Npm => "npm run test --workspaces --if-present",
            Self::Pnpm => "pnpm -r run test",
            Self::ClassicYarn => "yarn workspaces run test",
            Self::Yarn => "yarn workspaces foreach --all run test",
            Self::Bun => "bun run --filter '*' test",
        }
    }
}

/// Tests that load `dist` would otherwise pass on the user's last build, whatever the sources are.
fn tests_need_build(checkout: &Checkout, package: &Value) -> bool {
    let script = |name: &str| package["scripts"][name].as_str().unwrap_or_default();
    if !has_script(package, "build")
        || [script("pretest"), script("test")]
            .iter()
            .any(|script| script.contains("build"))
    {
        return false;
    }
    let may_name_output =
        |name: &str| name == "package.json" || name.contains("test") || name.contains(".spec.");
    let names_output = |file: PathBuf| {
        if !file.ends_with("package.json") {
            return LOADS_OUTPUT.is_match(&checkout.text(file));
        }
        // The other packages of a workspace load a member through its entry point.
        let member = checkout
            .manifest(&file)
            .ok()
            .flatten()
            .filter(|_| file.iter().count() > 1);
        member.is_some_and(|member| {
            LOADS_OUTPUT.is_match(&format!("{}{}", member["main"], member["exports"]))
        })
    };
    checkout.files(may_name_output).any(names_output) || LOADS_OUTPUT.is_match(script("test"))
}

fn members_have_tests(checkout: &Checkout) -> bool {
    checkout
        .files(|name| name == "package.json")
        .filter(|file| file.iter().count() > 1)
        .filter_map(|file| checkout.manifest(file).ok()?)
        .any(|package| has_test_script(&package, "test"))
}

/// A script that only prints and exits is a placeholder, such as the one that `npm init` writes.
fn has_script(package: &Value, name: &str) -> bool {
    commands(package, name).any(|command| !runs_one_of(command, ": echo exit false true"))
}

fn has_test_script(package: &Value, name: &str) -> bool {
    let only_checks_syntax = |command: &str| command.starts_with("node --check");
    commands(package, name)
        .any(|command| !runs_one_of(command, NOT_TEST_RUNNERS) && !only_checks_syntax(command))
}

/// The commands of a script.
fn commands<'a>(package: &'a Value, name: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    let script = package["scripts"][name].as_str().unwrap_or_default();
    let commands = script.split(['&', '|', ';']).map(str::trim);
    commands.filter(|command| !command.is_empty())
}

fn runs_one_of(command: &str, programs: &str) -> bool {
    let program = command.split_whitespace().next();
    programs.split(' ').any(|listed| program == Some(listed))
}
