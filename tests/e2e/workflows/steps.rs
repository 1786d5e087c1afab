//! The kinds of step, their order, their worktrees, and what follows a failure.

use super::*;

#[test]
fn values_pass_from_step_to_step_and_stay_text() {
    let template = r#"
        output = "{{ steps.words.output }}"
        inputs = { text = {}, count = { type = "integer", default = 1 } }
        [[steps]]
        id = "think"
        agent = "Rate this: {{ inputs.text }}"
        model = "scripted/other"
        tools = ["read_file"]
        schema = { type = "object", required = ["score"], properties.score.type = "integer" }
        [[steps]]
        id = "never"
        when = "steps.think.output.score + inputs.count != 9"
        run = "touch never"
        [[steps]]
        id = "keep"
        run = 'printf %s "$TEXT" > env; cat > stdin'
        env.TEXT = "{{ inputs.text }}"
        stdin = "{{ inputs.text }}"
        [[steps]]
        id = "write"
        tool = "write_file"
        arguments = { path = "tool", content = "{{ inputs.text }}" }
        [[steps]]
        id = "words"
        run = ["printf", "%s|%s|it's", "{{ inputs.text }}", "{{ steps.never.status }}"]"#;
    let rig = project(template, [say("Seven."), say(r#"{"score": 7}"#)]);
    let ran = rig
        .ctl([
            "workflow",
            "run",
            "w",
            &format!("text={HOSTILE}"),
            "count=2",
            "--mode",
            "bypassPermissions",
        ])
        .ok();
    assert_eq!(ran.stdout, format!("{HOSTILE}|skipped|it's\n"));
    assert_eq!(
        on_branch(&rig, "git show BRANCH:env BRANCH:stdin BRANCH:tool"),
        HOSTILE.repeat(3)
    );
    assert!(!rig.exists("../hub/ran") && !rig.exists("env"));
    let request = rig.model.request(0);
    assert_eq!(request.body["model"], "other");
    assert!(
        request.contains(HOSTILE)
            && request.tools().contains(&"read_file")
            && !request.tools().contains(&"bash")
    );
    assert_eq!(step(&rig, "think")["output"], json!({"score": 7}));
    rig.ctl(["task", "apply"]).ok();
    assert_eq!(rig.read("env"), HOSTILE);
}

#[test]
fn steps_in_sequence_share_a_worktree_that_is_set_up_once_and_others_merge() {
    let template = r#"
        steps = [
            { id = "a", run = "mkdir build; echo built > build/cache; echo a > a; pwd" },
            { id = "b", run = "cat build/cache set-up; touch litter; pwd", check = true },
            { id = "c", needs = ["a"], run = "test ! -e build && cp a c" },
            { id = "d", needs = ["b", "c"], run = "ls" },
        ]"#;
    let rig = project(template, no_model()).settings("worktrees.setup = 'echo once >> set-up'");
    rig.write(".gitignore", "build\nset-up\n");
    rig.ctl(["workflow", "run", "w"]).ok();
    assert_eq!(
        step(&rig, "b")["output"],
        format!("built\nonce\n{}", string(&step(&rig, "a")["output"]))
    );
    assert_eq!(step(&rig, "d")["output"], "a\nbase\nbuild\nc\nset-up");
    assert_no_worktree_is_left(&rig);
}

#[test]
fn the_items_of_a_list_run_side_by_side_and_give_their_outputs_in_order() {
    let template = r#"
        output = "{{ steps.each.output | join('+') }} {{ steps.none.output }}"
        steps = [
            { id = "list", run = "echo '[\"x\", \"y\", \"z\"]'", schema.type = "array" },
            { id = "each", for_each = "steps.list.output", agent = "Item {{ index }} is {{ item }}." },
            { id = "none", for_each = "[]", run = "false" },
        ]"#;
    let together = Gate::new();
    let held = together.clone();
    let rig = project(
        template,
        script(move |request| {
            let item = ["1 is x", "2 is y", "3 is z"]
                .into_iter()
                .find(|item| request.contains(item))
                .unwrap();
            if request.step() == 0 {
                after(&held).bash(&format!("touch {}", &item[5..]))
            } else {
                say(&item[5..])
            }
        }),
    );
    let running = rig.agentctl(["workflow", "run", "w"]).spawn();
    together.reached_by(3);
    together.open();
    assert_eq!(running.finish().ok().stdout, "x+y+z []\n");
    assert_eq!(
        on_branch(&rig, "git ls-tree --name-only BRANCH"),
        "base\nx\ny\nz\n"
    );
    assert_no_worktree_is_left(&rig);
}

#[test]
fn each_failure_policy_is_bounded() {
    let template = r#"
        steps = [
            { id = "goes_on", run = "touch dropped; echo why; exit 3", on_failure = "continue" },
            { id = "sees", value = "{{ steps.goes_on.status }} {{ steps.goes_on.output }}" },
            { id = "flaky", run = "mkdir -p build; echo >> build/tries; test $(wc -l < build/tries) = 3", on_failure = "retry" },
            { id = "mended", run = "cat fixed || { echo lacks fixed; exit 1; }", recover = "mend" },
            { id = "mend", run = 'echo "$WHY" >> fixed', env.WHY = "{{ failure.step }} {{ failure.output | trim | lines | last }}" },
            { id = "hopeless", run = "echo no", expect = "output == 'yes'", recover = "mend", retries = 2 },
            { id = "last", value = 1 },
        ]"#;
    let rig = project(template, no_model()).file(".gitignore", "build\n");
    assert_has(
        &rig.ctl(["workflow", "run", "w"]).exits(1).stderr,
        "/hopeless: `output == 'yes'` does not hold",
    );
    assert_eq!(
        statuses(&rig),
        "goes_on=skipped sees=completed flaky=completed mended=completed mend.1=completed \
         hopeless=failed mend.2=completed mend.3=completed last=blocked"
    );
    assert_has(string(&step(&rig, "sees")["output"]), "failed why");
    let tries = |path| list(&step(&rig, path)["attempts"]).len();
    assert_eq!(
        [
            tries("goes_on"),
            tries("flaky"),
            tries("mended"),
            tries("hopeless")
        ],
        [1, 3, 2, 3]
    );
    assert_eq!(
        on_branch(&rig, "git ls-tree --name-only BRANCH"),
        ".gitignore\nbase\nfixed\n"
    );
    assert_eq!(
        on_branch(&rig, "git show BRANCH:fixed | tail -2"),
        "hopeless no\nhopeless no\n"
    );

    rig.ctl([
        "task",
        "update",
        &string(&step(&rig, "hopeless")["name"]),
        "--status",
        "skipped",
    ])
    .ok();
    rig.ctl(["workflow", "resume"]).ok();
    rig.ctl(["workflow", "watch"]).ok();
    assert_no_worktree_is_left(&rig);
}

#[test]
fn a_nested_run_has_its_own_branch_and_is_paused_cancelled_and_resumed_with_its_parent() {
    let rig = project(
        "steps = [{ id = 'inner', workflow = 'inner', inputs.word = '{{ 6 * 7 }}' }]",
        no_model(),
    );
    let inner = r#"
        inputs.word = {}
        output = "{{ steps.last.output }}"
        steps = [
            { id = "first", run = 'echo "$WORD" >> base', env.WORD = "{{ inputs.word }}" },
            { id = "look", gate = "Good?" },
            { id = "again", gate = "Sure?" },
            { id = "last", run = "cat base" },
        ]"#;
    define(&rig, "inner", inner);
    rig.ctl(["workflow", "run", "w", "--detach"]).ok();
    let feed = rig
        .client()
        .subscribe("task/subscribe", json!({"cwd": rig.project}));
    let (first, look) = (gate(&rig), step(&rig, "inner/look")["taskId"].clone());
    rig.ctl(["workflow", "pause"]).ok();
    answer(&rig, &first, "allow");
    feed.wait_for("the gate's end", |event| {
        event["type"] == "attempt.closed" && event["taskId"] == look
    });
    rig.restart();
    assert_has(statuses(&rig), "inner/look=completed inner/again=pending");

    rig.ctl(["workflow", "resume"]).ok();
    gate(&rig);
    rig.ctl(["workflow", "cancel"]).ok();
    assert_eq!(
        (
            approvals(&rig),
            rig.client().call("run/list", json!({"open": true}))["runs"].clone()
        ),
        (vec![], json!([]))
    );
    rig.ctl(["workflow", "resume"]).ok();
    answer(&rig, &gate(&rig), "allow");
    rig.ctl(["workflow", "watch"]).ok();
    let output = &step(&rig, "inner")["output"];
    assert_eq!(output["output"], "one\n42");
    assert_eq!(
        rig.sh("git branch --format='%(refname:short)'"),
        format!("{}\nmain\n", string(&output["branch"]))
    );
}

#[test]
fn an_agent_starts_from_a_bundle_within_its_budget() {
    let template = r#"
        request = "Make parse_header accept an empty line"
        steps = [
            { id = "note", agent = "Take notes." },
            { id = "same", agent = "Look again." },
            { id = "edit", run = "echo two >> base; f=private; echo classified >> $f; seq 5000" },
            { id = "tight", agent = "Be brief.", context_tokens = 500 },
        ]"#;
    let rig = project(
        template,
        script(|request| say(format!("Answer {}.", request.text().len()))),
    )
    .settings("permissions.deny = ['Read(private)']")
    .file(
        "src/header.py",
        "def parse_header(line):\n    return line.split(':')\n",
    )
    .file(
        "tests/test_header.py",
        "def test_parse_header():\n    assert parse_header('a:b')\n",
    );
    rig.ctl(["workflow", "run", "w"]).ok();
    let first = rig.model.request(0).text();
    for part in [
        "# The request\n\nMake parse_header",
        "return line.split(':')",
        "def test_parse_header",
        " Start",
    ] {
        assert_has(&first, part);
    }
    assert_has(
        rig.model.request(1).text(),
        &string(&step(&rig, "note")["output"]),
    );
    let context = |path| step(&rig, path)["attempts"][0]["context"].clone();
    assert_eq!(
        ["note", "same", "tight"].map(|path| context(path)["cached"] == true),
        [false, true, false]
    );
    let tight = rig.model.request(2).text();
    assert!(
        tight.contains("+two") && !tight.contains("classified"),
        "{tight}"
    );
    assert!(
        tight.split_once("# The request").unwrap().1.len() <= 1500,
        "{tight}"
    );
}

#[test]
fn a_budget_holds_for_nested_runs_and_can_be_raised() {
    let rig = project(
        "steps = [{ id = 'a', agent = 'One.' }, { id = 'b', workflow = 'inner' }]",
        no_model(),
    )
    .settings("models.'scripted/coder'.price = { input = 1.0, output = 1.0 }");
    define(&rig, "inner", "steps = [{ id = 'c', agent = 'Two.' }]");
    rig.model
        .play(script(|_| say("Done.").usage(100_000, 0, 0)));
    let running = rig
        .agentctl(["workflow", "run", "w", "--max-cost", "0.05"])
        .spawn();
    running.wait_stderr("has spent $0.1000 of its budget of $0.0500");
    assert_eq!(rig.model.requests().len(), 1);
    rig.ctl(["workflow", "resume", "--max-cost", "1"]).ok();
    assert_has(&running.finish().ok().stderr, "$0.20");
    let costs: Vec<_> = list(&state(&rig)["steps"])
        .iter()
        .map(|step| step["usage"]["cost"].clone())
        .collect();
    assert_eq!(costs, [0.1, 0.1, 0.1]);
}

#[test]
fn outside_git_steps_work_in_place() {
    let rig = Rig::new(no_model());
    define(
        &rig,
        "w",
        "steps = [{ id = 'a', run = 'echo a > a' }, { id = 'b', run = 'sleep 613', timeout = 1 }]",
    );
    assert_has(
        &rig.ctl(["workflow", "run", "w"]).exits(1).stderr,
        "b: failed",
    );
    assert_eq!(
        (rig.read("a").as_str(), rig.processes("sleep 613")),
        ("a\n", vec![])
    );
    assert_has(
        &rig.ctl(["implement", "anything"]).exits(2).stderr,
        "needs a git repository",
    );
}

#[test]
fn a_commands_output_is_its_standard_output_and_a_failure_has_both_streams() {
    let template = r#"
        steps = [
            { id = "json", run = "echo '[\"warning\"]' >&2; echo '[1, 2]'", schema.type = "array" },
            { id = "quiet", run = "mkdir deep; cd deep; echo only a warning >&2" },
            { id = "literal", run = "echo '[no output]'" },
            { id = "floods", run = "seq 200000 >&2; seq 30000; seq 200000 >&2" },
            { id = "tool", tool = "read_file", arguments.path = "base" },
            { id = "fails", run = "echo result; echo cause >&2; exit 3" },
        ]"#;
    let rig = project(template, no_model());
    let remark = json!({"hookSpecificOutput": {"hookEventName": "PostToolUse", "additionalContext": "a remark"}});
    rig.write("../hub/remark", remark.to_string());
    rig.configure("hooks.PostToolUse = [{ hooks = [{ command = 'cat $HUB/remark' }] }]");
    assert_has(&rig.ctl(["workflow", "run", "w"]).exits(1).stderr, "cause");
    let output = |path| step(&rig, path)["output"].clone();
    assert_eq!(
        ["json", "quiet", "literal"].map(output),
        [json!([1, 2]), json!(""), json!("[no output]")]
    );
    assert!(
        output("floods")
            == (1..=30000)
                .map(|number: u32| number.to_string())
                .collect::<Vec<_>>()
                .join("\n")
    );
    assert_has(output("tool"), "one");
    assert_lacks(output("tool"), "a remark");
    for part in ["result", "cause"] {
        assert_has(output("fails"), part);
    }
}

#[test]
fn a_runs_refs_keep_its_replaced_commits_and_none_outlives_its_branch() {
    let rig = project(
        "steps = [{ id = 'a', run = 'echo of step a > a' }, { id = 'b', commit = 'Add a' }]",
        no_model(),
    );
    let run = || {
        rig.ctl(["workflow", "run", "w"]).ok();
        string(&state(&rig)["run"]["branch"])
    };
    let (deleted, kept) = (run(), run());
    rig.sh(&format!("git branch -D {deleted}"));
    let mut left = [kept, run()];
    left.sort();
    // The commit that the step `b` has replaced names its own ref.
    let refs = |kind| {
        left.each_ref()
            .map(|it| format!("refs/agentd/{kind}/{it}\n"))
            .concat()
    };
    assert_eq!(
        rig.sh("git for-each-ref --format='%(refname)' refs/agentd | cut -d/ -f1-5"),
        refs("base") + &refs("replaced")
    );

    rig.sh("git reflog expire --expire=now --all; git gc -q --prune=now");
    assert_has(rig.ctl(["workflow", "report"]).ok().stdout, "+of step a");
}
