//! `agentctl config get|set|update`, and the documents that are made from the defaults.

use super::*;

fn with_file(text: &str) -> Rig {
    let rig = Rig::new([]);
    rig.write(rig.settings_file(), text);
    rig
}

#[test]
fn the_sample_the_reference_and_the_schema_in_the_docs_are_current() {
    let rig = Rig::new([]);
    for (verb, name) in [
        ("sample", "config.sample.toml"),
        ("reference", "config-reference.md"),
        ("schema", "config.schema.json"),
    ] {
        let (file, made) = (
            workspace().join("docs").join(name),
            rig.ctl(["config", verb]).ok().stdout,
        );
        if std::env::var_os("AGENTD_UPDATE_DOCS").is_some() {
            rig.write(&file, &made);
        }
        assert!(
            rig.read(&file) == made,
            "docs/{name} is out of date: run this test with AGENTD_UPDATE_DOCS=1"
        );
    }
}

#[test]
fn the_samples_values_are_the_defaults_and_fit_the_schema() {
    let rig = with_file("");
    let defaults = rig.ctl(["config", "show", "--json"]).ok().json();
    let sample = rig
        .ctl(["config", "sample"])
        .ok()
        .stdout
        .replace("\n# ", "\n");
    assert_has(&sample, "\nretries = 5\n");
    rig.write(rig.settings_file(), &sample);
    assert_eq!(rig.ctl(["config", "show", "--json"]).ok().json(), defaults);
    let schema = jsonschema::draft7::new(&rig.ctl(["config", "schema"]).ok().json()).unwrap();
    assert!(schema.is_valid(&toml::from_str(&sample).unwrap()));
    assert!(!schema.is_valid(&json!({"validate": {"retries": "many"}})));
}

#[test]
fn set_keeps_comments_and_line_ends_and_get_reads_the_value() {
    let rig = with_file("# mine\r\n[validate]\r\n# why\r\nretries = 2 # few\r\n");
    rig.ctl(["config", "set", "validate.retries", "3"]).ok();
    assert_eq!(
        rig.read(rig.settings_file()),
        "# mine\r\n[validate]\r\n# why\r\nretries = 3 # few\r\n"
    );
    for (key, value) in [
        ("validate.command", "true"),
        ("validate.command", "echo \"a\" # b"),
        ("models.'a/b.1'.context_window", "4096"),
        ("permissions.deny", "[\"Read(.env)\"]"),
    ] {
        rig.ctl(["config", "set", key, value]).ok();
        assert_eq!(
            rig.ctl(["config", "get", key]).ok().stdout.trim_end(),
            value
        );
    }
    rig.ctl(["config", "unset", "validate.retries"]).ok();
    assert_eq!(
        rig.ctl(["config", "get", "validate.retries"]).ok().stdout,
        "5\n"
    );
    rig.ctl(["config", "get", "model"]).exits(1);
    rig.ctl(["config", "get", "providers.ollama.base_url"])
        .exits(1);
    rig.ctl(["config", "get", "providers.ollama.nonsense"])
        .exits(2);
    rig.ctl(["config", "get", "nonsense"]).exits(2);
}

#[test]
fn a_wrong_key_or_value_changes_nothing() {
    let text = "[validate]\nretries = 2\n";
    let rig = with_file(text);
    for (key, value, why) in [
        ("validate.retrie", "1", "did you mean `retries`"),
        ("validate.retries", "many", "validate.retries"),
        ("validate.retries.x", "1", "not a table"),
        ("validate", "1", "is a table"),
        ("a b", "1", "is no key"),
        ("models.a/b.effort", "low", "with quotes"),
        ("budget.day", "-1", "US dollars"),
        ("budget.day", "$5", "US dollars"),
        ("routing.min_confidence", "60", "from 0 to 1"),
        ("web.timeout", "5m", "a whole number above 0"),
        ("validate.timeout", "0", "a whole number above 0"),
        ("mcp.call_timeout", "0", "a whole number above 0"),
        ("mcp.servers.a.start_timeout", "0", "a whole number above 0"),
        ("web", "1", "a table of keys"),
        ("config_version", "2", "newer agentd"),
    ] {
        assert_has(rig.ctl(["config", "set", key, value]).exits(2).stderr, why);
        assert_eq!(rig.read(rig.settings_file()), text);
    }
}

#[test]
fn update_shows_each_change_and_makes_those_that_are_agreed_to() {
    let text = "[validate]\n# why\nretires = 2 # few\n";
    let rig = with_file(text);
    assert_has(rig.ctl(["config", "update"]).exits(2).stderr, "--yes");
    assert_eq!(rig.read(rig.settings_file()), text);

    let mut asking = rig.agentctl(["config", "update"]).terminal();
    asking.wait_stdout("/yes or /no:");
    asking.send("n\n");
    assert_has(
        asking.wait_stdout("change 2 of 2"),
        "validate.retires to retries",
    );
    asking.send("/yes\n");
    asking.finish().ok();
    assert_eq!(
        rig.read(rig.settings_file()),
        text.replace("retires", "retries")
    );

    assert_has(
        rig.ctl(["config", "update", "--yes"]).ok().stdout,
        "up to date",
    );
    assert_has(rig.read(rig.settings_file()), "config_version = 1\n");
}

#[test]
fn a_file_of_a_later_version_is_refused_and_left_alone() {
    let text = "config_version = 2\nvalidate = 'a new shape'\n";
    assert_has(
        with_file(text).ctl(["config", "show"]).exits(2).stderr,
        "install a newer agentd",
    );
    let rig = Rig::new([]).file(".agentd/config.toml", text);
    assert_has(
        rig.ctl(["config", "update", "--project", "--yes"])
            .exits(2)
            .stderr,
        "version 2",
    );
    assert_has(
        rig.ctl(["config", "set", "--project", "model", "a/b"])
            .exits(2)
            .stderr,
        "version 2",
    );
    assert_eq!(rig.read(".agentd/config.toml"), text);
}

#[test]
fn no_edit_drops_or_displaces_a_comment() {
    let rig = with_file("");
    for (before, words, after) in [
        (
            "# top\nmodel = 'a/b'\n[web]\n",
            &["unset", "model"][..],
            "# top\n[web]\n",
        ),
        (
            "# top\n[budget]\n# why\nday = 1\n[web]\n",
            &["unset", "budget"],
            "# top\n# why\n[web]\n",
        ),
        (
            "# only this\n",
            &["set", "model", "a/b"],
            "# only this\n\nmodel = \"a/b\"\n",
        ),
        (
            "model = 'a/b'\n# web = {}\n",
            &["set", "budget.day", "1"],
            "model = 'a/b'\n# web = {}\n\n[budget]\nday = 1\n",
        ),
        (
            "#:schema s.json\n\n# money\n[budget]\n",
            &["update", "--yes"],
            "#:schema s.json\n\nconfig_version = 1\n\n# money\n[budget]\n",
        ),
        (
            "config_version = 1\n# t\n[validat]\n# r\nretires = 1 # few\ntimeout = 9\n[web]\n",
            &["update", "--yes"],
            "config_version = 1\n# t\n[validate]\n# r\nretries = 1 # few\ntimeout = 9\n[web]\n",
        ),
        (
            "discover = [ # all\n  # first\n  'a', # mine\n  'b' # gone\n  # 'c',\n] # end\n",
            &["set", "discover", "['d', \"a\"]"],
            "discover = [ # all\n  'd',\n  # first\n  \"a\", # mine\n  # gone\n  # 'c',\n] # end\n",
        ),
    ] {
        rig.write(rig.settings_file(), before);
        rig.agentctl(["config"]).args(words).run().ok();
        assert_eq!(rig.read(rig.settings_file()), after);
    }
}

#[test]
fn an_edit_keeps_the_encoding_and_the_line_ends() {
    let forms: [fn(&str) -> Vec<u8>; 4] = [
        |text| format!("\u{feff}{text}").into(),
        |text| text.replace('\n', "\r").into(),
        |text| {
            format!("\u{feff}{}", text.replace('\n', "\r\n"))
                .encode_utf16()
                .flat_map(u16::to_le_bytes)
                .collect()
        },
        |text| {
            format!("\u{feff}{text}")
                .encode_utf16()
                .flat_map(u16::to_be_bytes)
                .collect()
        },
    ];
    let rig = with_file("");
    for saved in forms {
        rig.write(rig.settings_file(), saved("# café\nbudget.day = 1\n"));
        rig.ctl(["config", "set", "budget.day", "2"]).ok();
        assert_eq!(
            rig.bytes(rig.settings_file()),
            saved("# café\nbudget.day = 2\n")
        );
    }
}

#[test]
fn a_linked_file_stays_a_link_even_when_its_target_is_missing() {
    let rig = with_file("");
    let (link, target) = (rig.settings_file(), rig.home.join("dotfiles.toml"));
    std::fs::rename(&link, &target).unwrap();
    std::os::unix::fs::symlink(&target, &link).unwrap();
    rig.ctl(["config", "set", "budget.day", "2"]).ok();
    assert_has(rig.read(&target), "day = 2");
    std::fs::remove_file(&target).unwrap();
    assert_has(
        rig.ctl(["config", "set", "budget.day", "3"])
            .exits(2)
            .stderr,
        "dotfiles.toml, which does not exist",
    );
    assert!(link.is_symlink());
}

#[test]
fn set_mends_a_broken_file_that_has_an_unknown_key_too() {
    let rig = Rig::new([]).file(
        ".agentd/config.toml",
        "[validate]\nretires = 1\ntimeout = '9'\n",
    );
    rig.ctl(["config", "set", "--project", "validate.timeout", "9"])
        .ok();
    assert_has(rig.read(".agentd/config.toml"), "timeout = 9\n");
}

#[test]
fn a_null_is_no_value_and_a_blank_command_is_none() {
    let rig = Rig::new([
        call("write_file", json!({"path": "made", "content": "x"})),
        say("Done"),
    ])
    .settings("validate.command = ' '");
    let hooks = json!({"Stop": [{"matcher": null, "hooks": [{"command": "touch stopped", "timeout": null}]}]});
    rig.write(
        rig.home.join(".claude/settings.json"),
        json!({"hooks": hooks}).to_string(),
    );
    assert_eq!(
        rig.session_in("auto")
            .run("go")
            .ok()
            .all("tool.finished")
            .len(),
        1
    );
    assert!(rig.exists("made") && rig.exists("stopped"));
}

#[test]
fn a_no_break_space_that_breaks_a_file_is_named() {
    let rig = Rig::new([]).file(".agentd/config.toml", "model =\u{a0}\"a/b\"\n");
    assert_has(
        rig.ctl(["config", "show"]).exits(2).stderr,
        "no-break space",
    );
}

#[test]
fn trust_shows_only_what_is_new() {
    let rig = Rig::new([]).file(".agentd/config.toml", "validate.command = 'old check'\n");
    assert_has(rig.ctl(["trust"]).ok().stderr, "old check");
    rig.write(
        ".agentd/config.toml",
        "validate.command = 'old check'\nprompt.append = 'new words'\n",
    );
    let shown = rig.ctl(["trust"]).ok().stderr;
    ["new words", "1 setting that you trusted before"]
        .iter()
        .for_each(|part| assert_has(&shown, part));
    assert_lacks(&shown, "old check");
}
