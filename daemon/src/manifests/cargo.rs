//! The commands for a Rust project.

use super::checkout::Checkout;
use super::registries::user_folder;
use super::{Part, without_new_lock};

/// A home of its own has the user's settings, and none of their downloads.
const PROBE: &str = "mkdir home && { cp \"${CARGO_HOME:-$HOME/.cargo}\"/config* home; \
                     cargo init --lib --vcs none --name probe; } && \
                     echo 'itoa = \"1\"' >> Cargo.toml && \
                     CARGO_HOME=$PWD/home CARGO_NET_RETRY=0 cargo fetch";
/// Signs of a test in a source file. An example in a comment runs as a test too.
const TEST_SIGNS: [&str; 5] = ["test]", "test(", "#[test_case", "/// ```", "//! ```"];

pub(super) fn read(checkout: &Checkout) -> anyhow::Result<Option<Part>> {
    let Some(manifest) = checkout.manifest("Cargo.toml")? else {
        return Ok(None);
    };
    let mut part = Part::new("Cargo.toml");
    if !checkout.has_program("cargo") {
        return Ok(Some(part.lacks_program("cargo")));
    }

    part.setups = vec![if checkout.has("Cargo.lock") {
        "cargo fetch".to_owned()
    } else {
        without_new_lock("cargo fetch", "Cargo.lock")
    }];
    part.probe = Some(PROBE.to_owned());
    let registries = &mut part.registries;
    registries.add_variables(checkout, |name| {
        name.starts_with("CARGO_REGISTRIES_") && name.ends_with("_INDEX")
    });
    let home = user_folder(checkout, "CARGO_HOME", ".cargo");
    registries.add_user_file(checkout, home.join("config.toml"));
    registries.add_project_file(checkout, ".cargo/config.toml");

    let has_test = |text: String| TEST_SIGNS.iter().any(|sign| text.contains(sign));
    let mut sources = checkout.files(|name| name.ends_with(".rs"));
    if !checkout.has("tests") && !sources.any(|file| has_test(checkout.text(file))) {
        return Ok(Some(part.lacks_tests()));
    }
    part.checks = vec![if manifest["workspace"].is_object() {
        "cargo test --workspace".to_owned()
    } else {
        "cargo test".to_owned()
    }];
    Ok(Some(part))
}
