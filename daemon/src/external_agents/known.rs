//! The agents that agentd knows by name. Each list holds words separated by white space.

pub(super) struct Known {
    pub(super) name: &'static str,
    pub(super) command: &'static str,
    /// The npm package that has the command.
    pub(super) package: &'static str,
    pub(super) sign_in: &'static str,
    /// The hosts of its vendor's models and logins.
    pub(super) hosts: &'static str,
    /// The variables that send it to another server.
    pub(super) addresses: &'static str,
    pub(super) keys: &'static str,
    pub(super) env: &'static [(&'static str, &'static str)],
    /// The mode of its own in which it leaves the most decisions to agentd.
    pub(super) mode: Option<&'static str>,
    pub(super) never_asks: bool,
    /// Its settings that lie directly in the home folder.
    pub(super) home_settings: &'static str,
    pub(super) folders: &'static [Folder],
}

/// A folder that an agent writes. It is `inner` under what `variable` names, or else under `usual`
/// in the home folder.
pub(super) struct Folder {
    pub(super) variable: &'static str,
    pub(super) usual: &'static str,
    pub(super) inner: &'static str,
    /// The entries that the agent gets from the user's folder. Its other sessions are not among them.
    pub(super) settings: &'static str,
    pub(super) logins: &'static str,
}

pub(super) static KNOWN: [Known; 4] = [
    Known {
        name: "claude",
        command: "claude-agent-acp",
        package: "@agentclientprotocol/claude-agent-acp",
        sign_in: "run `claude` and type /login, or set ANTHROPIC_API_KEY",
        hosts: "api.anthropic.com platform.claude.com",
        addresses: "ANTHROPIC_BASE_URL",
        keys: "ANTHROPIC_API_KEY ANTHROPIC_AUTH_TOKEN ANTHROPIC_CUSTOM_HEADERS \
               CLAUDE_CODE_OAUTH_TOKEN",
        env: &[("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1")],
        mode: Some("default"),
        never_asks: false,
        home_settings: ".claude.json",
        folders: &[Folder {
            variable: "CLAUDE_CONFIG_DIR",
            usual: ".claude",
            inner: "",
            settings: ".claude.json CLAUDE.md agents commands hooks output-styles plugins rules \
                       settings.json settings.local.json skills",
            logins: ".credentials.json",
        }],
    },
    Known {
        name: "codex",
        command: "codex-acp",
        package: "@agentclientprotocol/codex-acp",
        sign_in: "run `codex login`",
        hosts: "api.openai.com auth.openai.com chatgpt.com",
        addresses: "OPENAI_BASE_URL",
        keys: "CODEX_API_KEY OPENAI_API_KEY",
        env: &[("NO_BROWSER", "1")],
        // Its other modes need a sandbox of its own, which cannot be made inside agentd's.
        mode: Some("agent-full-access"),
        never_asks: true,
        home_settings: "",
        folders: &[Folder {
            variable: "CODEX_HOME",
            usual: ".codex",
            inner: "",
            settings: ".env AGENTS.md AGENTS.override.md agents config.toml hooks hooks.json \
                       plugins prompts rules skills",
            logins: "auth.json",
        }],
    },
    Known {
        name: "gemini",
        command: "gemini --acp",
        package: "@google/gemini-cli",
        sign_in: "run `gemini` and sign in, or set GEMINI_API_KEY",
        hosts: "cloudcode-pa.googleapis.com generativelanguage.googleapis.com \
                oauth2.googleapis.com",
        addresses: "GOOGLE_GEMINI_BASE_URL",
        keys: "GEMINI_API_KEY GOOGLE_API_KEY",
        env: &[("NO_BROWSER", "true"), ("GEMINI_SANDBOX", "false")],
        mode: Some("default"),
        never_asks: false,
        home_settings: "",
        folders: &[Folder {
            variable: "GEMINI_CLI_HOME",
            usual: "",
            inner: ".gemini",
            settings: ".env GEMINI.md agents commands extensions hooks policies settings.json \
                       skills trustedFolders.json",
            logins: "gemini-credentials.json google_accounts.json oauth_creds.json",
        }],
    },
    Known {
        name: "opencode",
        command: "opencode acp",
        package: "opencode-ai",
        sign_in: "run `opencode auth login`",
        hosts: "opencode.ai *.opencode.ai",
        addresses: "",
        keys: "OPENCODE_API_KEY OPENCODE_CONFIG_CONTENT",
        env: &[
            ("OPENCODE_DISABLE_AUTOUPDATE", "1"),
            (
                "OPENCODE_PERMISSION",
                r#"{"bash":"ask","edit":"ask","webfetch":"ask"}"#,
            ),
        ],
        mode: None,
        never_asks: false,
        home_settings: "",
        folders: &[
            Folder {
                variable: "XDG_CONFIG_HOME",
                usual: ".config",
                inner: "opencode",
                settings: "AGENTS.md agent agents command commands config.json node_modules \
                           opencode.json opencode.jsonc plugin plugins skill skills tool tools",
                logins: "",
            },
            opencodes("XDG_DATA_HOME", ".local/share", "auth.json"),
            opencodes("XDG_STATE_HOME", ".local/state", ""),
            opencodes("XDG_CACHE_HOME", ".cache", ""),
        ],
    },
];

const fn opencodes(variable: &'static str, usual: &'static str, logins: &'static str) -> Folder {
    Folder {
        variable,
        usual,
        inner: "opencode",
        settings: "",
        logins,
    }
}

impl Known {
    /// Whether a command starts this agent, by its program's name or by its package's.
    pub(super) fn is_run_by(&self, command: &[String]) -> bool {
        let program = self.command.split(' ').next();
        let names_package = |word: &String| word.contains(self.package);
        command.first().and_then(|word| word.rsplit('/').next()) == program
            || command.iter().any(names_package)
    }
}
