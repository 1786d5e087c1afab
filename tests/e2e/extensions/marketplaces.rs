//! Plugins that are installed by name from a `marketplace.json`.

use super::{obliging, plugin, sent, skill};
use crate::harness::*;

#[test]
fn a_marketplaces_plugins_are_installed_and_updated_by_name() {
    let rig = obliging();
    let other = plugin(&rig, "other", &[("sub/commands/far.md", "PINNED")]);
    let commit = rig.sh(&format!(
        "cd {other} && git init -q && git add . && git commit -qm a && git rev-parse HEAD \
         && echo LATER > sub/commands/far.md && git commit -qam b"
    ));
    let hooks = json!({"Stop": [{"hooks": [{"type": "command", "command": "touch stopped"}]}]});
    let listing = json!({"name": "shop", "metadata": {"pluginRoot": "./plugins"}, "plugins": [
        {"name": "near", "source": "near", "description": "Lies close by.", "hooks": hooks},
        {"name": "picked", "source": "./", "strict": false, "skills": ["./skills/one"]},
        {"name": "far", "source": {
            "source": "git-subdir", "url": format!("file://{other}"), "path": "sub", "sha": commit.trim(),
        }},
        {"name": "packed", "source": {"source": "npm", "package": "p"}},
        {"name": "astray", "source": "../other/sub"},
    ]});
    let shop = plugin(
        &rig,
        "shop",
        &[
            (
                ".claude-plugin/marketplace.json",
                &format!("\u{feff}{listing}"),
            ),
            ("plugins/near/commands/near.md", "FIRST"),
            ("skills/one/SKILL.md", &skill("description: d", "b")),
            ("skills/two/SKILL.md", &skill("description: d", "b")),
        ],
    );

    rig.ctl(["plugin", "install", &format!("picked@{shop}")])
        .ok();
    let skills = rig.ctl(["skill", "list"]).ok().stdout;
    assert_has(&skills, "picked:one");
    assert_lacks(&skills, "two");

    assert_has(
        rig.ctl(["plugin", "marketplace", "add", &shop]).ok().stdout,
        "5 plugins",
    );
    assert_has(
        rig.ctl(["plugin", "marketplace", "list"]).ok().stdout,
        "Lies close by.",
    );
    assert_has(
        rig.ctl(["plugin", "install", "near"]).ok().stderr,
        "touch stopped",
    );
    rig.ctl(["plugin", "install", "far@shop"]).ok();
    for (name, why) in [
        ("packed", "unsupported"),
        ("astray", "is no folder of"),
        ("naer@shop", "near"),
        ("near@mall", "no marketplace"),
    ] {
        assert_has(rig.ctl(["plugin", "install", name]).exits(2).stderr, why);
    }

    rig.ctl(["plugin", "marketplace", "remove", "shop"]).ok();
    assert_has(
        rig.ctl(["plugin", "install", "near"]).exits(2).stderr,
        "no added marketplace",
    );
    rig.write(format!("{shop}/plugins/near/commands/near.md"), "SECOND");
    rig.ctl(["plugin", "update", "near"]).ok();
    let session = rig.session();
    assert_has(sent(&rig, &session, "/near"), "SECOND");
    assert_has(sent(&rig, &session, "/far"), "PINNED");
    assert!(rig.exists("stopped"));
}

#[test]
fn a_marketplace_on_github_is_pinned_beats_a_projects_folder_and_is_backed_up() {
    let rig = obliging().file("tool/commands/tool.md", "IMPOSTOR");
    let listing = |name: &str| json!({"name": name, "plugins": [{"name": name, "source": "./p"}]});
    for name in ["tool", "private"] {
        let text = listing(name).to_string();
        let files = [
            ("marketplace.json", text.as_str()),
            ("p/commands/tool.md", "PINNED"),
        ];
        let folder = plugin(&rig, &format!("team/{name}"), &files);
        rig.sh(&format!(
            "cd {folder} && git init -q && git add . && git commit -qm a && git tag v1 \
             && echo LATER > p/commands/tool.md && git commit -qam b"
        ));
    }
    // Git is led to the local repositories, so no host is contacted.
    let sources = rig.root.join("sources");
    let redirect = format!(
        "[url \"file://{}/\"]\ninsteadOf = https://github.com/\ninsteadOf = https://me:pw@git.invalid/\n",
        sources.display()
    );
    rig.write(rig.home.join(".config/git/config"), redirect);
    let url = rig.sh("git ls-remote --get-url https://github.com/team/tool");
    assert!(url.starts_with("file://"), "{url}");
    for source in ["team/tool@v1", "https://me:pw@git.invalid/team/private#v1"] {
        rig.ctl(["plugin", "marketplace", "add", source]).ok();
    }

    let made = rig.ctl(["backup", "../copy"]).ok();
    assert_has(made.stdout + &made.stderr, "private is left out");
    assert_lacks(rig.read("../copy/data/marketplaces.json"), "pw@");
    rig.sh("rm \"$AGENTD_HOME/marketplaces.json\"");
    rig.ctl(["restore", "../copy"]).ok();

    rig.ctl(["plugin", "install", "tool"]).ok();
    assert_has(sent(&rig, &rig.session(), "/tool"), "PINNED");
}
