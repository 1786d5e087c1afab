//! The lists of what a build needs from the home folder. Each holds names separated by white space.
//!
//! A path that starts with `.config`, `.local/share` or `.local/state` follows the XDG variable that
//! moves that folder. The caches are in `known_caches.rs`.

/// Toolchains that a project may use although they are not on the `PATH`.
pub(super) const TOOLCHAINS: &str = "\
    .asdf .bun .cabal .conda/envs .conda/pkgs .deno .dotnet .elan .fnm .gem .ghcup .goenv .hex \
    .jdks .jenv .julia .konan .local/include .local/lib .local/libexec .local/pipx .nix-profile \
    .node-gyp .nodenv .nvm .opam .platformio .pyenv .rbenv .rubies .rustup .rvm .rye .sdkman \
    .stack .swiftpm .venvs .virtualenvs .volta .yarn Android/Sdk anaconda3 mambaforge micromamba \
    miniconda3 miniforge3 perl5 sdk venvs";

/// Settings that name mirrors, certificates and folders. They are shown without their logins, and
/// so is what they name in the home folder.
pub(super) const SETTINGS_WITH_PATHS: &str = "\
    .bazelrc .bunfig.toml .cargo/config .cargo/config.toml .condarc .config/go/env \
    .config/pdm/config.toml .config/pip/pip.conf .config/pnpm/config.yaml .config/pnpm/rc \
    .config/pypoetry/config.toml .config/uv/uv.toml .gradle/gradle.properties .m2/settings.xml \
    .m2/toolchains.xml .mambarc .mavenrc .npmrc .pip/pip.conf .yarnrc .yarnrc.yml";

/// Further settings, which are shown without their logins.
pub(super) const SETTINGS: &str = "\
    .asdfrc .bundle/config .config/mise/config.toml .config/NuGet/NuGet.Config .gemrc \
    .nuget/NuGet/NuGet.Config .pydistutils.cfg";

/// Files that choose a version or a style, and have no place for a login.
pub(super) const PLAIN_SETTINGS: &str = "\
    .clang-format .conda/environments.txt .config/git/attributes .config/git/ignore .config/ruff \
    .config/rustfmt .config/uv/.python-version .editorconfig .go-version .java-version \
    .node-version .nvmrc .python-version .ruby-version .rustfmt.toml .terminfo .tool-versions";

/// Variables that name a settings file.
pub(super) const SETTINGS_VARIABLES: &str = "\
    BASH_ENV CONDARC GIT_CONFIG_SYSTEM GOENV NPM_CONFIG_GLOBALCONFIG NPM_CONFIG_USERCONFIG \
    PIP_CONFIG_FILE UV_CONFIG_FILE";

/// Variables that name a part of a toolchain, a cache or certificates, or a list of such paths.
pub(super) const TOOL_VARIABLES: &str = "\
    ANDROID_HOME ANDROID_NDK_HOME ANDROID_SDK_ROOT ASDF_DATA_DIR ASDF_DIR AWS_CA_BUNDLE \
    C_INCLUDE_PATH CARGO_HTTP_CAINFO CARGO_TARGET_DIR CC CCACHE_DIR CLASSPATH CMAKE_PREFIX_PATH \
    CMAKE_TOOLCHAIN_FILE CONDA_EXE CONDA_PREFIX COREPACK_HOME CPATH CPLUS_INCLUDE_PATH \
    CURL_CA_BUNDLE CXX DENO_DIR FNM_DIR GEM_HOME GEM_PATH GIT_EXEC_PATH GIT_SSL_CAINFO \
    GIT_TEMPLATE_DIR GOBIN GOCACHE GOMODCACHE GOPATH GOROOT JAVA_HOME LD_LIBRARY_PATH LIBCLANG_PATH \
    LIBRARY_PATH MAMBA_EXE MAMBA_ROOT_PREFIX MISE_DATA_DIR NIX_SSL_CERT_FILE NODE_EXTRA_CA_CERTS \
    NODE_PATH NPM_CONFIG_CAFILE NPM_CONFIG_PREFIX NVM_DIR PERL5LIB PIP_CACHE_DIR PIP_CERT \
    PIP_CONSTRAINT PIP_FIND_LINKS PIPX_HOME PKG_CONFIG_PATH PLAYWRIGHT_BROWSERS_PATH POETRY_CACHE_DIR \
    POETRY_HOME PROTOC PYENV_ROOT PYTHONHOME PYTHONPATH PYTHONUSERBASE REQUESTS_CA_BUNDLE \
    RUSTC_WRAPPER RUSTUP_HOME SCCACHE_DIR SDKMAN_DIR SSL_CERT_DIR SSL_CERT_FILE UV_CACHE_DIR \
    UV_PROJECT_ENVIRONMENT UV_PYTHON UV_PYTHON_INSTALL_DIR VCPKG_ROOT VIRTUAL_ENV WORKON_HOME \
    YARN_CACHE_FOLDER";

/// Any other variable counts if its name ends like this, and its folder has a `bin` or a `lib`.
pub(super) const INSTALLATION_ENDINGS: &str = "_DIR _HOME _INSTALL _PATH _PREFIX _ROOT _SDK";

/// The keys of git's settings that name a file or a folder which git reads.
pub(super) const GIT_PATH_KEYS: &str = "\
    blame.ignorerevsfile commit.template core.attributesfile core.excludesfile core.hookspath \
    gpg.allowedsignersfile http.sslcainfo http.sslcapath init.templatedir";

/// Folders that hold the user's own documents, or the data of many programs. None is shown as a
/// whole, even if a program in it is on the `PATH` or the project lies beside it.
pub(super) const PERSONAL: &str = "\
    .claude .config .local .local/share .local/state .var Backup Backups Desktop Documents \
    Downloads Dropbox Library Mail Maildir Movies Music Nextcloud OneDrive Photos Pictures Private \
    Public Secrets snap Templates Videos";

/// The usual names of a folder of dotfiles, in the home folder or beside the project.
pub(super) const DOTFILES: &str = ".dotfiles dot-files dotfiles Dotfiles";

/// What `~/.cache` holds that no build needs: pages, mail, pictures, clipboards and logins.
pub(super) const PRIVATE_CACHES: &str = "\
    1password agentd atuin aws bitwarden BraveSoftware chromium claude claude-cli-nodejs cliphist \
    clipmenu codex discord epiphany evolution fish gcloud geary gemini gh github-copilot \
    google-chrome keepassxc kube librewolf microsoft-edge mozilla mutt neomutt nvim op opencode \
    opera rclone slack thumbnails thunderbird tracker tracker3 vim vivaldi zsh";

/// The folders of a toolchain or a cache that hold only what was installed or downloaded.
pub(super) const CONTENT: &str = "\
    _cacache _npx .git .github api bin caches doc downloads envs git go-build hosted include installs \
    jdks lib lib64 libexec man node node_modules node-gyp packages pip pkg pkgs pnpm pre-commit \
    registry repository share shims site-packages store test toolchains uv versions virtualenv \
    virtualenvs wrapper yarn";

/// A project that lies directly in one of these has the system beside it, and no other projects.
pub(super) const SYSTEM_FOLDERS: &str = "\
    / /etc /home /nix /opt /run /tmp /usr /usr/lib /usr/local /usr/share /var /var/lib /var/tmp";
