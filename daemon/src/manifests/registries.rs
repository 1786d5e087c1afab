//! Finds the hosts that package managers' settings name. Everything here blocks.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use agentd_config::rule::Destination;
use regex::Regex;
use url::Url;

use super::checkout::Checkout;

static ADDRESS: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"https?://[^\s"',|\\]+"#).expect("the pattern is valid"));

/// The hosts in a package manager's settings, by who wrote those.
#[derive(Default)]
pub(crate) struct Registries {
    pub(crate) users: Vec<Destination>,
    pub(crate) projects: Vec<Destination>,
}

impl Registries {
    /// Adds what the variables name whose names, in upper case, pass a test.
    pub(super) fn add_variables(&mut self, checkout: &Checkout, is_setting: fn(&str) -> bool) {
        for (name, value) in &checkout.env {
            if is_setting(&name.to_uppercase()) {
                self.users.extend(addresses(value));
            }
        }
    }

    /// Adds what a file of the user's names. A relative path starts at the home folder.
    pub(super) fn add_user_file(&mut self, checkout: &Checkout, path: impl AsRef<Path>) {
        let text = checkout.text(checkout.home.join(path));
        self.users.extend(named_in(&text));
    }

    pub(super) fn add_project_file(&mut self, checkout: &Checkout, path: &str) {
        self.add_project_text(&checkout.text(path));
    }

    pub(super) fn add_project_text(&mut self, text: &str) {
        self.projects.extend(named_in(text));
    }
}

/// The folder that a variable names, or else its usual place in the home folder.
pub(super) fn user_folder(checkout: &Checkout, variable: &str, usual: &str) -> PathBuf {
    checkout
        .env
        .get(variable)
        .map_or(usual, String::as_str)
        .into()
}

/// The hosts in a settings file of any format, without those in comments and those of proxies.
fn named_in(text: &str) -> impl Iterator<Item = Destination> {
    text.lines().flat_map(|line| {
        let line = line.split(" #").next().unwrap_or_default().trim();
        let key = line.split("://").next().unwrap_or_default().to_lowercase();
        let is_proxy = key.contains("proxy") && !key.starts_with("goproxy");
        let is_setting = !line.starts_with(['#', ';']) && !is_proxy;
        addresses(if is_setting { line } else { "" })
    })
}

fn addresses(text: &str) -> impl Iterator<Item = Destination> {
    ADDRESS.find_iter(text).filter_map(|address| {
        let url = Url::parse(address.as_str()).ok()?;
        Destination::new(url.host_str()?, url.port_or_known_default()?)
    })
}
