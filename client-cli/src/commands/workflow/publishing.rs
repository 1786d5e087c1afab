//! The flags that say where and how work is published.

use agentd_protocol::workflow::Inputs;

/// The flags of `implement`, `milestone start` and `task publish`.
#[derive(clap::Args)]
#[group(id = "publishing", multiple = true)]
pub(crate) struct PublishFlags {
    /// Push to this remote, which may be your fork [default: origin]
    #[arg(long)]
    remote: Option<String>,
    /// Open the pull request against this branch [default: the branch that the run starts from]
    #[arg(long, value_name = "BRANCH")]
    base: Option<String>,
    /// Open it in this repository [default: the one that gh takes, or the parent of your fork]
    #[arg(long, value_name = "OWNER/NAME")]
    repo: Option<String>,
    /// Open it as a draft
    #[arg(long)]
    draft: bool,
    /// Push and open it without asking. A known secret or uncommitted work is still refused
    #[arg(long)]
    yes: bool,
    /// Then follow it until it is green: fix CI, act on review comments and resolve conflicts
    #[arg(long)]
    follow: bool,
}

impl PublishFlags {
    /// Returns an input only for each flag that was given, so that a template that the user wrote
    /// need not declare the others.
    pub(crate) fn inputs(self) -> Inputs {
        let texts = [
            ("remote", self.remote),
            ("base", self.base),
            ("repository", self.repo),
        ];
        let switches = [
            ("draft", self.draft),
            ("yes", self.yes),
            ("follow", self.follow),
        ];

        let mut inputs = Inputs::new();
        for (name, text) in texts {
            inputs.extend(text.map(|text| (name.into(), text.into())));
        }
        for (name, is_given) in switches {
            inputs.extend(is_given.then(|| (name.into(), true.into())));
        }
        inputs
    }
}
