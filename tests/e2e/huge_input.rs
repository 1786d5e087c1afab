//! No input ends the daemon, however long or deep it is.

use crate::harness::*;

/// Runs a workflow whose one step has this value, and returns all that `agentctl` printed.
fn value_of(rig: &Rig, text: &str) -> String {
    let step = format!("[[steps]]\nid = 'a'\nvalue = \"{text}\"\n");
    let template = format!("output = '{{{{ steps.a.output }}}}'\n{step}");
    rig.write(rig.data.join("workflows/w.toml"), template);
    let ran = rig.ctl(["workflow", "run", "w"]);
    ran.stdout + &ran.stderr
}

/// A connection fails its next call if the daemon has died, even though `agentctl` starts another.
fn assert_alive(client: &Client) {
    client.call("session/list", json!({}));
}

#[test]
fn a_template_that_is_too_much_fails_and_one_that_is_only_heavy_works() {
    let rig = Rig::new([]).git();
    let client = rig.client();
    let namespace = "{% set n = namespace(x=0) %}";
    let too_much = "nested too deeply, or needs more";
    for (text, expected) in [
        (format!("{{{{ 7000{} }}}}", "+1".repeat(123)), "7123"),
        (
            format!(
                "{namespace}{{% for i in range(100) %}}{{% set n.x = n.x + i %}}{{% endfor %}}{{{{ n.x }}}}"
            ),
            "4950",
        ),
        (format!("{{{{ 1{} }}}}", "+1".repeat(120_000)), too_much),
        (
            format!("{namespace}{{% set n.x = n %}}{{{{ n }}}}"),
            too_much,
        ),
        (
            "{{ [[[[1] * 999] * 999] * 999] * 999 }}".to_owned(),
            too_much,
        ),
        (
            "{{ [[1]] | map('to' ~ 'json', 99999999999) | list }}".to_owned(),
            too_much,
        ),
        ("{{ [1] | tojson(99999999999) }}".to_owned(), too_much),
        ("{{ 'a' * 99999999 }}".to_owned(), "fuel"),
        (
            format!("{{{{ [1]{} }}}}", "|batch(1)".repeat(70)),
            "levels deep",
        ),
    ] {
        assert_has(value_of(&rig, &text), expected);
        assert_alive(&client);
    }
}

#[test]
fn the_files_of_an_untrusted_project_end_nothing() {
    let key = format!("{{{}a = ", "a.".repeat(70));
    let toml = format!("{}1{}", key.repeat(70), "}".repeat(70));
    let aliases = format!("x: [&a {}, {}]", "x".repeat(100_000), "*a,".repeat(40_000));
    let rig = Rig::new([])
        .file(
            ".agentd/workflows/deep.toml",
            format!("[[steps]]\nid = 'a'\nvalue = {toml}"),
        )
        .file(
            ".claude/agents/large.md",
            format!("---\n{aliases}\n---\nWork."),
        );
    rig.sh("cd .claude/agents; for n in $(seq 200); do ln -s . $n; done");
    let client = rig.client();

    assert_has(
        rig.ctl(["workflow", "validate", "deep"]).stderr,
        "levels deep",
    );
    rig.write(".agentd/config.toml", format!("x = {toml}"));
    let shown = rig.ctl(["doctor"]);
    assert_has(shown.stdout + &shown.stderr, "levels deep");
    assert_alive(&client);
}

#[test]
fn a_schema_may_chain_thousands_of_references() {
    let link = |index: usize| json!({"$ref": format!("#/$defs/d{index}")});
    let mut schema = link(0);
    for index in 0..4000 {
        schema["$defs"][format!("d{index}")] = json!({"allOf": [link(index + 1)]});
    }
    schema["$defs"]["d4000"] = json!({"required": ["a"]});
    let rig = Rig::new([say("{}"), say(r#"{"a": 1}"#)]).file("schema.json", schema.to_string());
    rig.ctl(["run", "--output-schema", "schema.json", "go"])
        .ok();
    assert_eq!(rig.model.requests().len(), 2);
}
