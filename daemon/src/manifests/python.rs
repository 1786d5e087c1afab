//! The commands for a Python project, with uv, Poetry, or pip in a virtual environment.

use serde_json::Value;

use super::checkout::Checkout;
use super::python_tests::{self, Tests};
use super::registries::{Registries, user_folder};
use super::{Part, without_new_lock};

const MANIFESTS: [&str; 4] = [
    "pyproject.toml",
    "setup.py",
    "setup.cfg",
    "requirements.txt",
];
const REQUIREMENTS: [&str; 9] = [
    "requirements.txt",
    "requirements-dev.txt",
    "requirements-test.txt",
    "requirements_dev.txt",
    "dev-requirements.txt",
    "test-requirements.txt",
    "requirements/dev.txt",
    "requirements/test.txt",
    "requirements/tests.txt",
];
const VENVS: [&str; 3] = [".venv", "venv", "env"];
/// The names of the extra or the group that has what the tests need, the best first.
const TEST_GROUPS: [&str; 4] = ["test", "tests", "testing", "dev"];

const PIP_PROBE: &str = "unset PIP_FIND_LINKS; python=python3; $python -m pip --version || \
                         { python3 -m venv env; python=env/bin/python; }; \
                         $python -m pip download --no-cache-dir --no-deps --retries 0 six";
const UV_PROBE: &str =
    "UV_HTTP_RETRIES=0 uv pip install --no-cache --no-python-downloads --target packages six";
const POETRY_PROBE: &str = "poetry init -n --name probe && POETRY_CACHE_DIR=$PWD/cache \
                            POETRY_REQUESTS_MAX_RETRIES=0 \
                            poetry add -n six";

struct Project<'a> {
    checkout: &'a Checkout,
    /// The content of `pyproject.toml`, or null.
    manifest: Value,
    /// The virtual environment in the checkout.
    venv: Option<&'static str>,
}

/// How a project's packages are installed, and how its Python is started.
struct Tooling {
    setups: Vec<String>,
    probe: &'static str,
    python: String,
}

pub(super) fn read(checkout: &Checkout) -> anyhow::Result<Option<Part>> {
    let Some(name) = MANIFESTS.into_iter().find(|name| checkout.has(name)) else {
        return Ok(None);
    };
    let manifest = checkout.manifest("pyproject.toml")?.unwrap_or_default();
    let project = Project::new(checkout, manifest);
    let mut part = Part::new(name);
    let Some(tooling) = project.tooling() else {
        return Ok(Some(part.lacks_program("python3")));
    };
    part.setups = tooling.setups;
    part.probe = Some(tooling.probe.to_owned());
    part.registries = project.registries();
    Ok(Some(match python_tests::find(checkout) {
        Some(tests) => project.add_checks(part, &tests, &tooling.python),
        None => part.lacks_tests(),
    }))
}

/// For a folder of scripts, which has tests but declares nothing to install.
pub(super) fn read_without_manifest(checkout: &Checkout) -> Option<Part> {
    let tests = python_tests::find(checkout)?;
    let project = Project::new(checkout, Value::Null);
    let part = Part::new("the Python tests");
    let python = match project.venv {
        Some(venv) => format!("{venv}/bin/python"),
        None if checkout.has_program("python3") => "python3".to_owned(),
        None => return None,
    };
    Some(project.add_checks(part, &tests, &python))
}

impl<'a> Project<'a> {
    fn new(checkout: &'a Checkout, manifest: Value) -> Self {
        let is_venv = |name: &&str| checkout.is_program(format!("{name}/bin/python"));
        Self {
            checkout,
            manifest,
            venv: VENVS.into_iter().find(is_venv),
        }
    }

    fn tooling(&self) -> Option<Tooling> {
        let checkout = self.checkout;
        let has_uv = checkout.has_program("uv");
        let is_poetrys = checkout.has("poetry.lock") || self.manifest["tool"]["poetry"].is_object();
        let made_by_uv = |venv| {
            checkout
                .text(format!("{venv}/pyvenv.cfg"))
                .contains("\nuv = ")
        };
        if has_uv && checkout.has("uv.lock") {
            Some(self.uv())
        } else if is_poetrys && checkout.has_program("poetry") {
            Some(self.poetry())
        } else if has_uv && self.venv.is_some_and(made_by_uv) {
            Some(self.pip(Installer::Uv))
        } else if self.venv.is_some() || checkout.has_program("python3") {
            Some(self.pip(Installer::Pip))
        } else {
            None
        }
    }

    fn uv(&self) -> Tooling {
        let extra = self.extra().map(|name| format!(" --extra {name}"));
        let group = self.group().map(|name| format!(" --group {name}"));
        let wanted: String = extra.into_iter().chain(group).collect();
        // `uv sync` rewrites a lock file that was made with another index, and `uv pip` does not.
        let mut setups = vec![format!("uv sync --inexact{wanted}")];
        setups.extend(self.pip(Installer::Uv).setups);
        let python = match self.venv {
            Some(".venv") => ".venv/bin/python".to_owned(),
            _ => format!("uv run --frozen{wanted} python"),
        };
        Tooling {
            setups,
            probe: UV_PROBE,
            python,
        }
    }

    fn poetry(&self) -> Tooling {
        let mut install = "poetry install -n".to_owned();
        install.extend(self.extra().map(|name| format!(" --extras {name}")));
        // Poetry refuses to install from a lock file that lacks a dependency.
        let setup = |install: String| {
            if self.checkout.has("poetry.lock") {
                format!("{{ {install} || {{ poetry lock -n && {install}; }}; }}")
            } else {
                without_new_lock(&install, "poetry.lock")
            }
        };
        Tooling {
            setups: vec![setup(install.clone()), setup(install + " --no-root")],
            probe: POETRY_PROBE,
            python: "poetry run python".to_owned(),
        }
    }

    fn pip(&self, installer: Installer) -> Tooling {
        let venv = self.venv.unwrap_or(VENVS[0]);
        let python = format!("{venv}/bin/python");
        let (create, install, probe) = match installer {
            Installer::Uv => (
                format!("uv venv -q {venv}"),
                format!("uv pip install -q --python {python}"),
                UV_PROBE,
            ),
            // A project without an environment has been using the system's packages.
            Installer::Pip => (
                format!(
                    "python3 -m venv --system-site-packages {venv} && echo '*' > {venv}/.gitignore"
                ),
                format!("{python} -m pip install -q"),
                PIP_PROBE,
            ),
        };
        let mut prepare = format!("{{ [ -x {python} ] || {{ {create}; }}; }}");
        if installer == Installer::Pip {
            if self.venv.is_some() && !self.checkout.has(format!("{venv}/bin/pip")) {
                prepare += &format!(" && {python} -m ensurepip >/dev/null");
            }
            if self.group().is_some() {
                // No earlier pip reads dependency groups.
                prepare += &format!(" && {install} 'pip>=25.1'");
            }
        }

        let installs = self.installs(&install, &python).into_iter();
        Tooling {
            setups: installs.map(|it| format!("{prepare} && {it}")).collect(),
            probe,
            // The check runs in the checkout too, where the set-up has made no environment.
            python: match self.venv {
                Some(_) => python,
                None => format!("PATH=\"$PWD/{venv}/bin:$PATH\" python3"),
            },
        }
    }

    /// The ways to install what the project declares, the best first.
    fn installs(&self, install: &str, python: &str) -> Vec<String> {
        let checkout = self.checkout;
        let mut listed: String = (REQUIREMENTS.iter().filter(|file| checkout.has(file)))
            .map(|file| format!(" -r {file}"))
            .collect();
        listed.extend(self.group().map(|name| format!(" --group {name}")));

        let mut installs = Vec::new();
        let is_declared = self.manifest["project"].is_object();
        let is_package = checkout.has("setup.py")
            || self.manifest["build-system"].is_object()
            || is_declared && checkout.has("src");
        if is_package {
            let extra = self.extra().map(|name| format!("[{name}]"));
            let editable = format!("{install} -e '.{}'{listed}", extra.unwrap_or_default());
            // setuptools leaves a folder that the install does not need, and git may not ignore.
            let tidied = format!("{editable} && rm -rf *.egg-info src/*.egg-info");
            installs.extend([editable, tidied]);
        }
        if is_declared {
            let extra =
                (self.extra()).map(|name| format!(", *p['optional-dependencies']['{name}']"));
            installs.push(format!(
                "{python} -c \"import tomllib; p = tomllib.load(open('pyproject.toml', \
                 'rb'))['project']; print(*p.get('dependencies', []){}, sep=chr(10))\" > \
                 \"${{TMPDIR:-/tmp}}/dependencies.txt\" && {install} -r \
                 \"${{TMPDIR:-/tmp}}/dependencies.txt\"{listed}",
                extra.unwrap_or_default()
            ));
        } else if !listed.is_empty() {
            installs.push(format!("{install}{listed}"));
        }
        installs
    }

    fn add_checks(&self, mut part: Part, tests: &Tests, python: &str) -> Part {
        let pytest = self.has_pytest().then(|| format!("{python} -m pytest"));
        let runs = tests.unittest_runs.iter();
        let runs: Vec<_> = runs.map(|run| format!("{python} {run}")).collect();
        let unittest = super::joined(runs.iter());
        if tests.wants_pytest && pytest.is_none() {
            part.warnings.push(
                "the tests are written for pytest, which is not installed for this project".into(),
            );
        }
        let (first, second) = if tests.wants_pytest {
            (pytest, unittest)
        } else {
            (unittest, pytest)
        };
        part.checks = first.into_iter().chain(second).collect();
        part
    }

    /// Whether pytest is installed, or will be when the set-up makes the environment.
    fn has_pytest(&self) -> bool {
        let checkout = self.checkout;
        if let Some(venv) = self.venv {
            let versions = std::fs::read_dir(checkout.root.join(venv).join("lib"));
            let mut versions = versions.into_iter().flatten().flatten();
            let settings = checkout.text(format!("{venv}/pyvenv.cfg"));
            return versions.any(|lib| lib.path().join("site-packages/pytest").exists())
                || settings.contains("site-packages = true") && checkout.has_program("pytest");
        }
        let manifest = &self.manifest;
        let tables = [
            &manifest["project"]["dependencies"],
            &manifest["project"]["optional-dependencies"],
            &manifest["dependency-groups"],
            &manifest["tool"]["poetry"],
            &manifest["tool"]["uv"],
        ];
        let files = REQUIREMENTS.iter().map(|file| checkout.text(file));
        let mut declared = tables.iter().map(ToString::to_string).chain(files);
        checkout.has_program("pytest") || declared.any(|text| text.contains("pytest"))
    }

    fn extra(&self) -> Option<&'static str> {
        test_group(&self.manifest["project"]["optional-dependencies"])
    }

    fn group(&self) -> Option<&'static str> {
        test_group(&self.manifest["dependency-groups"])
    }

    fn registries(&self) -> Registries {
        let checkout = self.checkout;
        let mut registries = Registries::default();
        registries.add_variables(checkout, |name| {
            (name.starts_with("PIP_") || name.starts_with("UV_"))
                && (name.contains("INDEX") || name.ends_with("FIND_LINKS"))
        });
        let settings = user_folder(checkout, "XDG_CONFIG_HOME", ".config");
        for file in [
            settings.join("pip/pip.conf"),
            settings.join("uv/uv.toml"),
            user_folder(checkout, "PIP_CONFIG_FILE", ".pip/pip.conf"),
            "/etc/pip.conf".into(),
        ] {
            registries.add_user_file(checkout, file);
        }

        for file in REQUIREMENTS.into_iter().chain(["uv.toml"]) {
            registries.add_project_file(checkout, file);
        }
        let tool = &self.manifest["tool"];
        registries.add_project_text(&format!("{:#}", tool["uv"]));
        registries.add_project_text(&format!("{:#}", tool["poetry"]["source"]));
        registries
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Installer {
    Pip,
    Uv,
}

fn test_group(groups: &Value) -> Option<&'static str> {
    TEST_GROUPS.into_iter().find(|name| groups[name].is_array())
}
