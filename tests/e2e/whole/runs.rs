//! What the steps of a workflow and the tasks of a run are handed.

use super::*;

#[test]
fn a_steps_output_is_whole_for_the_next_step_or_the_step_fails() {
    let rig = Rig::new([]).file("base", "one\n").git();
    rig.write("wide", format!("{}\n", "x".repeat(3000)).repeat(30));
    rig.sh("seq 5000 >> wide");
    let count = "{{ steps.a.output | lines | length }}";
    for (step, output, expected) in [
        ("run = 'seq 200000'", count, Ok("200000")),
        (
            "run = 'seq 200000', for_each = '[1]'",
            count,
            Err("limit of 1 MiB"),
        ),
        ("run = 'printf %17000000s x'", count, Err("limit of 16 MiB")),
        (
            "run = 'seq 300000'",
            "{{ steps.a.status }}",
            Ok("completed"),
        ),
        (
            "tool = 'read_file', arguments.path = 'wide'",
            "{{ steps.a.output | lines | length }} {{ 'more bytes' in steps.a.output }}",
            Ok("5030 false"),
        ),
        (
            "tool = 'grep', arguments.pattern = '[0-9]'",
            count,
            Err("Stopped early"),
        ),
    ] {
        let template = format!("output = \"{output}\"\nsteps = [{{ id = 'a', {step} }}]");
        define(&rig, &template);
        let ran = rig.ctl(["workflow", "run", "w"]);
        match expected {
            Ok(output) => assert_eq!(ran.ok().stdout.trim(), output),
            Err(reason) => assert_has(ran.exits(1).stderr, reason),
        }
    }
}

#[test]
fn a_steps_agent_reaches_every_word_of_its_request_and_of_what_it_is_handed() {
    let rig = Rig::new(thorough(|_| say("Done.")))
        .window(32_000)
        .file("base", "one\n")
        .file("clipped", haystack("IN-A-CLIP", 9000))
        .file("handed", haystack("IN-AN-OUTPUT", 9000))
        .git();
    rig.write("../ticket", haystack("IN-THE-TICKET", 50_000));
    let template = r#"
        request = "{{ inputs.text }}"
        inputs.text = {}
        steps = [
            { id = "a", run = "cat clipped" },
            { id = "b", run = "cat handed" },
            { id = "c", agent = "{{ steps.a.output | clip(500) }}", tools = [] },
        ]"#;
    define(&rig, template);
    let ran = rig.ctl(["workflow", "run", "w", "--file", "text=../ticket"]);
    assert_has(ran.ok().stderr, "c: The request has 499");
    for needle in ["IN-THE-TICKET", "IN-AN-OUTPUT", "IN-A-CLIP"] {
        assert_reached(&rig, needle);
    }
}

#[test]
fn a_tasks_agent_reaches_every_word_of_its_description_and_of_earlier_results() {
    let rig = Rig::new(thorough(|request| {
        if request.contains("# Task: first") {
            return say(haystack("IN-A-RESULT", 40_000));
        }
        say("Nothing needs to change.")
    }))
    .window(64_000)
    .file("base", "one\n")
    .git();
    let prompt = haystack("IN-THE-DESCRIPTION", 90_000);
    for task in [
        json!({"cwd": rig.project, "title": "first", "name": "first"}),
        json!({"cwd": rig.project, "title": "second", "prompt": prompt, "dependsOn": ["first"]}),
    ] {
        rig.client().call("task/create", task);
    }
    let ran = rig.ctl(["task", "run", "--wait"]).ok();
    assert_has(ran.stderr, "warning: The prompt has");
    assert_reached(&rig, "IN-THE-DESCRIPTION");
    let requests = rig.model.requests();
    let mut results = requests.iter().flat_map(|request| request.results());
    assert!(results.any(|result| result.contains("IN-A-RESULT")));
}

#[test]
fn whoever_watches_a_run_is_told_once_that_the_instructions_are_cut() {
    let rig = Rig::new(script(|_| say("Nothing needs to change.")))
        .file("AGENTS.md", haystack("A RULE", 100_000))
        .git();
    define(
        &rig,
        "steps = [{ id = 'a', agent = 'One' }, { id = 'b', agent = 'Two' }]",
    );
    rig.ctl(["task", "add", "first"]).ok();
    rig.ctl(["task", "add", "second"]).ok();
    for command in [["task", "run", "--wait"], ["workflow", "run", "w"]] {
        let said = rig.ctl(command).ok().stderr;
        assert_eq!(said.matches("AGENTS.md has 999").count(), 1, "{said}");
    }
}

#[test]
fn a_workflows_report_says_how_to_get_all_that_it_cuts() {
    let rig = Rig::new([]).file("base", "one\n").git();
    rig.write("../long", haystack("IN-AN-INPUT", 20_000));
    let template = r#"
        inputs.text = {}
        steps = [{ id = "a", run = "head -c 300 /dev/zero > binary; seq -f n%g 30000 > long" }]"#;
    define(&rig, template);
    rig.ctl(["workflow", "run", "w", "--file", "text=../long"])
        .ok();

    let report = rig.ctl(["workflow", "report"]).ok().stdout;
    assert_lacks(&report, "GIT binary patch");
    let hints = report
        .lines()
        .filter(|line| line.ends_with("prints all of it."));
    let rest: String = hints
        .map(|hint| rig.sh(hint.split('`').nth(1).unwrap()))
        .collect();
    for needle in ["IN-AN-INPUT", "+n15000\n"] {
        assert_lacks(&report, needle);
        assert_has(&rest, needle);
    }
}
