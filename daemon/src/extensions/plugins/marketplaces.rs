//! Keeps the marketplaces that the user has added, and turns a plugin's name into its origin.
//!
//! Only a marketplace's source and its list of names are kept. An install reads the source again.

use std::io;
use std::path::{Path, PathBuf};

use agentd_config::{read_text, write_atomic};
use agentd_core::ApiError;
use agentd_protocol::plugin::{Marketplace, Origin};
use agentd_protocol::{Env, Paths, code};
use anyhow::Context;

use super::listing::Listing;
use super::{Plugins, fetch};

/// The list's name in the data folder.
pub(crate) const MARKETPLACES_FILE: &str = "marketplaces.json";

impl Plugins {
    /// Reads a marketplace and remembers it. A relative folder starts at `cwd`.
    pub(crate) async fn add_marketplace(
        &self,
        mut origin: Origin,
        cwd: &Path,
        env: &Env,
    ) -> Result<Marketplace, ApiError> {
        let resolved = fetch::resolve_marketplace(&origin.source, cwd).await?;
        origin.source = resolved.source;
        origin.revision = origin.revision.or(resolved.revision);
        let scratch = self.create_scratch_folder().await?;
        let checkout = scratch.path().join("checkout");
        let (folder, _commit) = fetch::files_of(&origin, checkout, env).await?;

        self.with_list(move |paths, _| {
            let listing = Listing::read(&folder, &fetch::without_password(&origin.source))?;
            drop(scratch);
            let added = Marketplace::new(&listing.name, origin, listing.offered());
            let mut all = read(paths)?;
            if let Some(earlier) = all.extract_if(.., |it| it.name == added.name).next()
                && earlier.origin.source != added.origin.source
            {
                return Err(ApiError::conflict(format!(
                    "a marketplace named {0} was added from {1}: run `agentctl plugin marketplace \
                     remove {0}` first",
                    added.name,
                    shown(earlier).origin.source
                )));
            }
            all.push(added.clone());
            write(paths, &all)?;
            Ok(shown(added))
        })
        .await
    }

    pub(crate) async fn marketplaces(&self) -> Result<Vec<Marketplace>, ApiError> {
        let all = self.with_list(|paths, _| read(paths)).await?;
        Ok(all.into_iter().map(shown).collect())
    }

    pub(crate) async fn remove_marketplace(&self, name: String) -> Result<(), ApiError> {
        self.with_list(move |paths, _| {
            let mut all = read(paths)?;
            let index = all.iter().position(|it| it.name == name);
            all.remove(index.ok_or_else(|| no_marketplace(&name))?);
            write(paths, &all)
        })
        .await
    }

    /// Returns the origin with a URL or a canonical folder as its source. The source may also be
    /// `NAME` or `NAME@MARKETPLACE`.
    pub(super) async fn resolve(&self, mut origin: Origin, cwd: &Path) -> Result<Origin, ApiError> {
        let Some((name, marketplace)) = self.find_by_name(&origin.source, cwd).await? else {
            origin.source = fetch::resolve_source(&origin.source, cwd).await?;
            return Ok(origin);
        };
        Ok(Origin::new(marketplace.source)
            .name(name.to_owned())
            .revision(origin.revision.or(marketplace.revision))
            .path(origin.path))
    }

    /// Returns the plugin's name and its marketplace, unless the source is a folder or a URL. An
    /// added marketplace comes before a folder, so that a project cannot slip in its own plugin.
    async fn find_by_name<'a>(
        &self,
        source: &'a str,
        cwd: &Path,
    ) -> Result<Option<(&'a str, Origin)>, ApiError> {
        let split = split_name(source);
        if split.is_none() && source.contains(['/', ':']) {
            return Ok(None);
        }
        let all = self.with_list(|paths, _| read(paths)).await?;
        let Some((name, place)) = split else {
            return Ok(offering(&all, source)?.map(|added| (source, added.origin.clone())));
        };
        if let Some(added) = all.into_iter().find(|it| it.name == place) {
            return Ok(Some((name, added.origin)));
        }
        match fetch::resolve_marketplace(place, cwd).await {
            Ok(marketplace) => Ok(Some((name, marketplace))),
            // A folder's name may have an `@`.
            Err(_) if fetch::resolve_source(source, cwd).await.is_ok() => Ok(None),
            Err(_) => Err(no_marketplace(place)),
        }
    }
}

/// Writes the list into a backup's data folder, and returns warnings of what it lacks. This blocks.
pub(crate) fn back_up_marketplaces(paths: &Paths, folder: &Path) -> anyhow::Result<Vec<String>> {
    let mut all = match read(paths) {
        Ok(all) => all,
        Err(error) => return Ok(vec![format!("a file is left out: {}", error.message)]),
    };
    let has_login =
        |it: &mut Marketplace| fetch::without_password(&it.origin.source) != it.origin.source;
    let warn = |it: Marketplace| {
        let name = it.name;
        format!("the marketplace {name} is left out, because its URL holds a login")
    };
    let warnings = all.extract_if(.., has_login).map(warn).collect();
    if !all.is_empty() {
        write_atomic(
            &folder.join(MARKETPLACES_FILE),
            &serde_json::to_vec_pretty(&all)?,
        )?;
    }
    Ok(warnings)
}

/// Splits `NAME@MARKETPLACE`, which `git@host:path` and `https://me@host/path` are not.
fn split_name(source: &str) -> Option<(&str, &str)> {
    let (name, place) = source.split_once('@')?;
    let is_name = !name.is_empty() && !name.contains(['/', ':']);
    (is_name && (fetch::is_url(place) || !place.contains(':'))).then_some((name, place))
}

/// Returns the one marketplace that has a plugin of this name.
fn offering<'a>(all: &'a [Marketplace], name: &str) -> Result<Option<&'a Marketplace>, ApiError> {
    let has_it = |it: &&Marketplace| it.plugins.iter().any(|plugin| plugin.name == name);
    let found: Vec<_> = all.iter().filter(has_it).collect();
    if found.len() > 1 {
        let names: Vec<_> = found
            .iter()
            .map(|it| format!("{name}@{}", it.name))
            .collect();
        let message = format!("{name:?} could mean {}", names.join(" or "));
        return Err(ApiError::invalid(message));
    }
    Ok(found.first().copied())
}

fn no_marketplace(name: &str) -> ApiError {
    ApiError::not_found(format!(
        "no marketplace is named {name:?}: see `agentctl plugin marketplace list` and `add`"
    ))
}

fn shown(mut marketplace: Marketplace) -> Marketplace {
    marketplace.origin.source = fetch::without_password(&marketplace.origin.source);
    marketplace
}

/// A URL in the file may hold a password, so it is outside the plugins' folder.
fn file(paths: &Paths) -> PathBuf {
    paths.data.join(MARKETPLACES_FILE)
}

fn read(paths: &Paths) -> Result<Vec<Marketplace>, ApiError> {
    let file = file(paths);
    let parsed = match read_text(&file) {
        Ok(text) => serde_json::from_str(&text).map_err(io::Error::other),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        Err(error) => Err(error),
    };
    parsed.map_err(|cause| {
        let name = file.display();
        let message = format!("{name}: {cause}; delete it, and add the marketplaces again");
        ApiError::new(code::SETTINGS, message)
    })
}

fn write(paths: &Paths, all: &[Marketplace]) -> Result<(), ApiError> {
    let file = file(paths);
    let json = serde_json::to_vec_pretty(all).map_err(ApiError::failed)?;
    Ok(write_atomic(&file, &json).with_context(|| format!("cannot write {}", file.display()))?)
}
