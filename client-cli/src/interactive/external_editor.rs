//! Lets the user write a prompt, or change a file, in `$VISUAL` or `$EDITOR`.

use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result, bail};
use tokio::process::Command;

use crate::input;

/// Opens the text in the user's editor, and returns it as the editor saved it.
pub(super) async fn edit(text: &str) -> Result<String> {
    let mut file = tempfile::Builder::new()
        .prefix("agentctl-")
        .suffix(".md")
        .tempfile()?;
    file.write_all(text.as_bytes())?;
    open(file.path()).await.context("the text is as it was")?;

    let bytes = tokio::fs::read(file.path())
        .await
        .context("cannot read the edited text")?;
    Ok(input::decode(&bytes))
}

/// Opens a file in the user's editor, and waits until the editor ends.
pub(super) async fn open(file: &Path) -> Result<()> {
    // As in git, the variable holds a shell command.
    let editor = editor_command();
    let status = Command::new("sh")
        .args(["-c", &format!("{editor} \"$@\""), "sh"])
        .arg(file)
        .status()
        .await?;
    if !status.success() {
        bail!("`{editor}` ended with {status}; $VISUAL or $EDITOR chooses the editor");
    }
    Ok(())
}

fn editor_command() -> String {
    ["VISUAL", "EDITOR"]
        .into_iter()
        .filter_map(|name| std::env::var(name).ok())
        .find(|command| !command.is_empty())
        .unwrap_or_else(|| "vi".into())
}
