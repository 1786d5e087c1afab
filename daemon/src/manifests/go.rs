//! The commands for a Go project.

use super::Part;
use super::checkout::Checkout;
use super::registries::user_folder;

/// `go mod download` alone leaves a new requirement out of `go.sum`, and `go mod tidy` would remove
/// one that no file imports yet.
const SETUP: &str = "go mod download && go list -mod=mod -e -deps -test ./... >/dev/null";
/// Go asks its proxy for the module, and its checksum database for the module's sum.
const PROBE: &str = "go mod init probe && GOPATH=$PWD/go GOMODCACHE=$PWD/go/mod \
                     GOFLAGS=-modcacherw go get github.com/google/uuid@v1.6.0";

pub(super) fn read(checkout: &Checkout) -> anyhow::Result<Option<Part>> {
    if !checkout.has("go.mod") {
        return Ok(None);
    }
    let mut part = Part::new("go.mod");
    if !checkout.has_program("go") {
        return Ok(Some(part.lacks_program("go")));
    }

    part.setups = if checkout.has("vendor/modules.txt") {
        vec!["{ go list -mod=vendor ./... >/dev/null || go mod vendor; }".to_owned()]
    } else {
        vec![SETUP.to_owned(), "go mod download".to_owned()]
    };
    part.probe = Some(PROBE.to_owned());
    let registries = &mut part.registries;
    registries.add_variables(checkout, |name| name == "GOPROXY" || name == "GOSUMDB");
    let settings = user_folder(checkout, "XDG_CONFIG_HOME", ".config");
    registries.add_user_file(checkout, settings.join("go/env"));

    let mut tests = checkout.files(|name| name.ends_with("_test.go"));
    if tests.next().is_none() {
        return Ok(Some(part.lacks_tests()));
    }
    part.checks = vec!["go test ./...".to_owned()];
    Ok(Some(part))
}
