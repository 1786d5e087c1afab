//! Finding, checking and trusting templates.

use super::*;

#[test]
fn a_wrong_template_is_refused_with_its_file_line_and_cause_before_anything_runs() {
    let rig = project("", no_model());
    let first = "[inputs.text]\ndefault = ''\n[[steps]]\nid = 'first'\nrun = 'touch \
                 ran'\n[[steps]]\nid = 'second'\n";
    for (rest, line, cause) in [
        ("run = 'a", 8, "string"),
        ("run = 'a'\nretry = 2", 9, "unknown field `retry`"),
        ("when = 'true'", 6, "exactly one of"),
        (
            "run = 'a'\nneeds = ['third']",
            9,
            "there is no step \"third\"",
        ),
        (
            "run = 'echo \"{{ inputs.text }}\"'",
            8,
            "cannot be put into shell text",
        ),
        (
            "run = ['sh', '-ec', '{{ inputs.text }}']",
            8,
            "cannot be a program or its text",
        ),
        (
            "run = ['bash', '-c', '-e', '{{ inputs.text }}']",
            8,
            "cannot be a program or its text",
        ),
        (
            "run = ['node', '--eval', '{{ inputs.text }}']",
            8,
            "cannot be a program or its text",
        ),
        (
            "run = ['env', '{{ inputs.text }}']",
            8,
            "cannot be a program or its text",
        ),
        (
            "run = 'eval \"$T\"'\nenv.T = '{{ inputs.text }}'",
            8,
            "cannot be a program or its text",
        ),
        (
            "workflow = 'ticket'\ninputs.tool = '{{ steps.first.output }}'",
            9,
            "names the tool to call",
        ),
        (
            "tool = 'bash'\narguments.command = '{{ inputs.text }}'",
            8,
            "write a command as `run`",
        ),
        (
            "agent = '''\nfine\n{{ inputs.txt }}'''",
            10,
            "in place of txt there is text",
        ),
        ("agent = '''\nfine\n{% if %}'''", 10, "syntax error"),
        (
            "agent = 'a'\ntools = ['read']",
            9,
            "there is no tool \"read\"",
        ),
        ("agent = 'a'\nmodel = 'nobody/model'", 9, "nobody"),
        ("agent = 'a'\nschema.type = 'strng'", 9, "not a JSON schema"),
        ("workflow = 'w'", 8, "w -> w"),
        (
            "workflow = 'ticket'\ninputs.test = '{{ inputs.text }}'",
            9,
            "is run as a command",
        ),
    ] {
        define(&rig, "w", &format!("{first}{rest}"));
        for command in [["workflow", "run", "w"], ["workflow", "validate", "w"]] {
            let error = rig.ctl(command).exits(2).stderr;
            assert_has(&error, &format!("workflows/w.toml:{line}: "));
            assert_has(&error, cause);
        }
    }
    assert_has(
        &rig.ctl(["workflow", "validate"]).exits(2).stdout,
        "6 workflows passed",
    );
    assert_has(&rig.ctl(["workflow", "list"]).ok().stdout, "is wrong");
    assert_eq!(
        rig.client().call("task/list", json!({}))["tasks"],
        json!([])
    );
}

#[test]
fn inputs_are_typed_and_a_dry_run_starts_nothing() {
    let template = "\u{feff}inputs.size = { type = 'integer' }\r\ninputs.tags = { type = 'list', \
                    default = [] }\r\nsteps = [{ id = 'send', run = 'gh release list' }]\r\n";
    let rig = project(template, no_model());
    for (input, cause) in [
        ("tags=a", "size is required"),
        ("size=big", "must be an integer"),
        ("sise=1", "size, tags"),
    ] {
        assert_has(
            &rig.ctl(["workflow", "run", "w", input]).exits(2).stderr,
            cause,
        );
    }
    let prospect = rig
        .ctl([
            "workflow",
            "run",
            "w",
            "size=3",
            "tags=a, b",
            "--dry-run",
            "--json",
        ])
        .ok()
        .json();
    assert_eq!(prospect["inputs"], json!({"size": 3, "tags": ["a", "b"]}));
    assert_has(
        &rig.ctl(["workflow", "run", "w", "size=3", "--dry-run"])
            .ok()
            .stdout,
        "once you approve",
    );
    assert_has(
        &rig.ctl(["workflow", "status"]).exits(2).stderr,
        "has run no workflow",
    );

    let params =
        json!({"cwd": rig.project, "workflow": "w", "inputs": {"size": 1}, "idempotencyKey": "k"});
    assert_eq!(
        rig.client().call("workflow/run", params.clone()),
        rig.client().call("workflow/run", params)
    );
}

#[test]
fn a_projects_template_runs_only_as_it_was_trusted() {
    let rig = project("", no_model());
    let template = "output = '{{ steps.a.output }}'\nsteps = [{ id = 'a', run = 'echo first' }]";
    rig.write(".agentd/workflows/own.toml", template);
    assert_has(
        &rig.ctl(["workflow", "run", "own"]).exits(2).stderr,
        "not trusted",
    );
    assert_has(
        &rig.ctl(["workflow", "run", ".agentd/workflows/own.toml"])
            .exits(2)
            .stderr,
        "give its name",
    );
    rig.ctl(["workflow", "validate", ".agentd/workflows/own.toml"])
        .ok();
    assert_has(&rig.ctl(["trust", "--show"]).stdout, "echo first");
    assert_eq!(
        rig.ctl(["workflow", "run", "own", "--trust"]).ok().stdout,
        "first\n"
    );

    rig.write(
        ".agentd/workflows/own.toml",
        template.replace("first", "second"),
    );
    rig.write(".agentd/workflows/review.toml", template);
    rig.ctl(["workflow", "run", "own"]).exits(2);
    let built_in = rig.ctl(["workflow", "run", "review", "--dry-run"]).ok();
    assert_has(&built_in.stdout, "Review your changes");
    assert_has(&built_in.stderr, "the project's own review is not used");
}
