//! `agentctl plugin marketplace`: manages the lists from which plugins are installed by name.

use agentd_protocol::plugin::{
    Marketplace, MarketplaceAdd, MarketplaceList, MarketplaceRemove, Marketplaces,
};
use anyhow::Result;

use crate::ctl::{Ctl, env};
use crate::output::{Table, human};

#[derive(clap::Subcommand)]
pub(super) enum Verb {
    /// Remember a marketplace, or refresh its list of plugins
    Add {
        /// A folder, the URL of a git repository, or owner/repository on GitHub
        source: String,
        /// Use this branch, tag or full commit id
        #[arg(long)]
        rev: Option<String>,
    },
    /// List the plugins of the marketplaces
    List,
    /// Forget a marketplace, and keep the plugins that were installed from it
    Remove {
        /// The marketplace's name, from `agentctl plugin marketplace list`
        name: String,
    },
}

pub(super) async fn run(verb: Verb, ctl: &Ctl) -> Result<()> {
    match verb {
        Verb::Add { source, rev } => {
            let params = MarketplaceAdd::new(&ctl.cwd, source)
                .revision(rev)
                .env(env());
            ctl.print(&params, print_added).await
        }
        Verb::List => ctl.print(&MarketplaceList::new(), print_plugins).await,
        Verb::Remove { name } => {
            ctl.print(&MarketplaceRemove::new(&name), |_| say!("Removed {name}."))
                .await
        }
    }
}

fn print_added(added: &Marketplace) {
    let plugins = human::count(added.plugins.len(), "plugin");
    say!(
        "Added {}, with {plugins}: see `agentctl plugin marketplace list`.",
        added.name
    );
}

fn print_plugins(list: &Marketplaces) {
    let mut table = Table::new(["plugin", "marketplace", "description"]);
    for marketplace in &list.marketplaces {
        for plugin in &marketplace.plugins {
            table.row([
                plugin.name.as_str().into(),
                marketplace.name.as_str().into(),
                plugin.description.as_str().into(),
            ]);
        }
    }
    table.print_or(
        "No marketplaces. `agentctl plugin marketplace add` takes a folder or a git URL.",
    );
}
