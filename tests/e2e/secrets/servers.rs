//! The keys that `mcp add` and `mcp import` are given.

use std::os::unix::fs::PermissionsExt;

use super::*;
use crate::mcp::{http_mock, mock};

#[test]
fn keys_go_to_the_owners_store_in_every_scope_and_the_servers_get_them() {
    let rig = rig();
    let with_key = |number: usize| {
        let mut server = mock(&[]);
        server["env"] = json!({"API_TOKEN": key(number)});
        server
    };
    for (number, scope) in ["user", "local", "project"].into_iter().enumerate() {
        rig.ctl([
            "mcp",
            "add",
            "-s",
            scope,
            scope,
            &with_key(number).to_string(),
        ])
        .ok();
    }
    let imported = json!({"mcpServers": {"imported": with_key(3)}});
    rig.write(rig.home.join(".claude.json"), imported.to_string());
    rig.ctl(["mcp", "import"]).ok();
    assert_has(rig.ctl(["mcp", "import"]).ok().stdout, "there already");
    // A name that is taken keeps its key.
    rig.ctl(["mcp", "add", "user", &with_key(9).to_string()])
        .exits(1);
    for (number, name) in ["user", "local", "project", "imported"]
        .into_iter()
        .enumerate()
    {
        let got = rig
            .ctl(["mcp", "call", name, "env", "name=API_TOKEN"])
            .ok()
            .stdout;
        assert_eq!(got.trim(), key(number));
    }

    let (_server, url) = http_mock(&rig, &["--token", &key(4)]);
    let header = format!("Authorization: Bearer {}", key(4));
    rig.ctl(["mcp", "add", "-s", "project", "remote", &url, "-H", &header])
        .ok();
    rig.ctl(["mcp", "list", "--check"]).ok();
    assert_has(rig.read(".mcp.json"), "Bearer ${MCP_REMOTE_AUTHORIZATION}");
    assert_lacks(rig.read(".mcp.json"), &key(2));

    let ask = call("mcp__user__env", json!({"name": "API_TOKEN"}));
    let turn = play(&rig, &rig.session_in("bypassPermissions"), [ask]);
    assert_has(turn.output(0), PLACEHOLDER);

    let store = rig.data.join("keys.toml");
    assert_eq!(
        store.metadata().unwrap().permissions().mode() & 0o777,
        0o600
    );
    rig.ctl(["mcp", "remove", "project"]).ok();
    assert_lacks(rig.read(&store), &key(2));
    assert_has(rig.read(&store), &key(4));
    assert_kept(&rig, 0..=4);
}
