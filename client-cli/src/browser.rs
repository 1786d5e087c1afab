//! Opens the user's browser.

use std::ffi::OsStr;
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use agentd_protocol::Paths;

/// The browsers that may be installed as snaps.
const SNAPS: [&str; 2] = ["firefox", "chromium"];

/// Starts a browser on an address or a file, and does not wait for it.
pub(crate) fn open(target: impl AsRef<OsStr>) -> io::Result<()> {
    let browser = match std::env::var_os("BROWSER") {
        Some(browser) if !browser.is_empty() => browser,
        _ if cfg!(target_os = "macos") => "open".into(),
        _ => "xdg-open".into(),
    };
    Command::new(browser)
        .arg(target)
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        // A Ctrl-C in this terminal must not end the browser.
        .process_group(0)
        .spawn()
        .map(drop)
}

/// Opens an address that holds a secret. Other users and sandboxed commands can read a program's
/// arguments, so the browser is given a private file that leads to the address.
pub(crate) fn open_privately(url: &str, paths: &Paths) -> io::Result<()> {
    let url = url.replace('&', "&amp;").replace('"', "&quot;");
    let page = format!(
        "<!doctype html><meta charset=\"utf-8\"><title>agentd</title>\n\
         <meta http-equiv=\"refresh\" content=\"0; url={url}\">\n\
         <a href=\"{url}\">Open agentd</a>\n"
    );

    let folder = readable_folder(paths);
    // Only its owner can read a temporary file.
    let mut draft = tempfile::NamedTempFile::new_in(&folder)?;
    draft.write_all(page.as_bytes())?;
    let file = folder.join("agentd-login.html");
    draft.persist(&file)?;
    open(file)
}

/// Returns a folder that the browser can read and the sandbox hides. A snap, as Ubuntu's Firefox is,
/// cannot read hidden folders such as the daemon's, while any other browser can read the snap's.
fn readable_folder(paths: &Paths) -> PathBuf {
    let folders = SNAPS.map(|snap| paths.home.join("snap").join(snap).join("common"));
    let snap_folder = folders.into_iter().find(|folder| folder.is_dir());
    snap_folder.unwrap_or_else(|| paths.data.clone())
}
