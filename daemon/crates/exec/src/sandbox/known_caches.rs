//! Where tools keep what they download and build, outside the project.

use std::path::{Path, PathBuf};

use agentd_protocol::Env;

/// Where one tool keeps its cache.
pub(super) struct Cache {
    pub(super) name: &'static str,
    /// The cache's usual place in the home folder.
    usual: &'static str,
    /// The environment variable that moves the cache elsewhere.
    variable: Option<&'static str>,
    /// False for a folder that also holds installed programs, which an empty one cannot replace.
    is_replaceable: bool,
    /// If one of these programs is installed, a missing cache is created so that it can be layered.
    pub(super) programs: &'static [&'static str],
    /// Set for a tool that can build from a read-only cache: the subfolder that it downloads to.
    pub(super) downloads: Option<&'static str>,
    /// The settings files that a separate folder shares with the user's cache, through links.
    pub(super) settings: &'static [&'static str],
}

/// A folder comes before those that may lie inside it.
pub(super) const CACHES: [Cache; 17] = [
    Cache {
        downloads: Some("registry"),
        settings: &["config.toml"],
        ..Cache::moved_by("CARGO_HOME", "cargo", ".cargo")
    },
    Cache {
        downloads: Some("pkg"),
        ..Cache::moved_by("GOPATH", "go", "go")
    },
    Cache {
        settings: &["gradle.properties"],
        ..Cache::moved_by("GRADLE_USER_HOME", "gradle", ".gradle")
    },
    Cache::moved_by("npm_config_cache", "npm", ".npm"),
    Cache::moved_by("XDG_CACHE_HOME", "xdg", ".cache"),
    Cache {
        variable: Some("PNPM_HOME"),
        ..Cache::of(&["pnpm"], "pnpm-home", ".local/share/pnpm")
    },
    Cache::moved_by("UV_TOOL_DIR", "uv-tools", ".local/share/uv/tools"),
    Cache::moved_by("BUN_INSTALL_CACHE_DIR", "bun", ".bun/install/cache"),
    Cache::moved_by("YARN_GLOBAL_FOLDER", "yarn", ".yarn/berry"),
    Cache::of(&["mvn", "java"], "maven", ".m2"),
    Cache::of(&["sbt"], "sbt", ".sbt"),
    Cache::of(&["sbt"], "ivy", ".ivy2"),
    Cache::of(&["dotnet"], "nuget", ".nuget"),
    Cache::of(&["bundle"], "bundler", ".bundle/cache"),
    Cache::of(&["mix"], "mix", ".mix"),
    Cache::of(&["mix"], "hex", ".hex/packages"),
    Cache::of(&["dart", "flutter"], "pub", ".pub-cache"),
];

/// The folders that many programs share, each with the variable that moves it.
const XDG_FOLDERS: [(&str, &str); 4] = [
    (".cache", "XDG_CACHE_HOME"),
    (".config", "XDG_CONFIG_HOME"),
    (".local/share", "XDG_DATA_HOME"),
    (".local/state", "XDG_STATE_HOME"),
];

/// What build tools keep in `~/.local/share` and `~/.local/state`. The rest of those folders is other
/// programs' data, with their logins and histories.
const IN_DATA: &str = "\
    aquaproj-aqua asdf cabal conda corepack coursier fnm gem ghcup hatch jupyter/kernels kotlin \
    mamba mise NuGet nvm pdm pipx pnpm proto pyenv pypoetry R renv rtx rustup rv rye uv virtualenv \
    virtualenvs volta yarn zig";
const IN_STATE: &str = "cabal fnm_multishells mise nix/profiles pnpm";

/// The folders in whose place a project gets an empty one of its own, each with a name for that. The
/// logs of Gradle and npm hold the variables and arguments of the user's own builds.
pub(super) fn replaced(home: &Path, env: &Env) -> Vec<(&'static str, PathBuf)> {
    let inside = |name, folder| {
        let cache = CACHES.iter().find(|cache| cache.name == name);
        cache.map(|cache| (name, cache.location(home, env).join(folder)))
    };
    let mut folders = vec![
        ("data", in_home(".local/share", home, env)),
        ("state", in_home(".local/state", home, env)),
    ];
    folders.extend(inside("gradle", "daemon"));
    folders.extend(inside("npm", "_logs"));
    folders
}

/// The build tools' folders in `~/.local/share` and `~/.local/state`, each with a name for its layer.
pub(super) fn in_shared_folders(home: &Path, env: &Env) -> Vec<(String, PathBuf)> {
    let mut folders = Vec::new();
    for (base, names) in [("share", IN_DATA), ("state", IN_STATE)] {
        for name in names.split_ascii_whitespace() {
            let folder = in_home(&format!(".local/{base}/{name}"), home, env);
            folders.push((format!("{base}-{}", name.replace('/', "-")), folder));
        }
    }
    folders
}

/// Where a path from the home folder is, if a variable has moved the XDG folder that holds it.
pub(super) fn in_home(name: &str, home: &Path, env: &Env) -> PathBuf {
    let moved = XDG_FOLDERS.iter().find_map(|(usual, variable)| {
        let rest = Path::new(name).strip_prefix(usual).ok()?;
        let folder = env
            .get(*variable)
            .map(Path::new)
            .filter(|it| it.is_absolute())?;
        Some(folder.iter().chain(rest).collect())
    });
    moved.unwrap_or_else(|| home.join(name))
}

impl Cache {
    const fn of(
        programs: &'static [&'static str],
        name: &'static str,
        usual: &'static str,
    ) -> Self {
        Self {
            name,
            usual,
            variable: None,
            is_replaceable: false,
            programs,
            downloads: None,
            settings: &[],
        }
    }

    const fn moved_by(variable: &'static str, name: &'static str, usual: &'static str) -> Self {
        Self {
            variable: Some(variable),
            is_replaceable: true,
            ..Self::of(&[], name, usual)
        }
    }

    /// Where the user's cache is for a command with this environment.
    pub(super) fn location(&self, home: &Path, env: &Env) -> PathBuf {
        let moved_to = self
            .variable
            .and_then(|variable| env.get(variable))
            .map(PathBuf::from);
        moved_to
            .filter(|path| path.is_absolute())
            .unwrap_or_else(|| in_home(self.usual, home, env))
    }

    /// The variable that may point the tool at an empty folder, where the cache cannot be layered.
    pub(super) fn replacing_variable(&self) -> Option<&'static str> {
        self.variable.filter(|_| self.is_replaceable)
    }
}
