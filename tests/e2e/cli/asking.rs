//! Approvals and questions on the command line, with a terminal and without.

use super::only_session;
use crate::harness::*;

fn pending(rig: &Rig) -> String {
    rig.attach(&only_session(rig)).wait("approval.requested");
    string(&rig.ctl(["approval", "list", "--json"]).ok().json()["approvals"][0]["approvalId"])
}

fn question() -> Reply {
    call(
        "ask_user",
        json!({"question": "Which colour?", "choices": ["red", "blue"]}),
    )
}

#[test]
fn with_no_terminal_the_denial_names_a_flag_that_works() {
    let rig = Rig::new(by_step([bash("touch made"), say("done")]));
    let stderr = rig.ctl(["run", "go"]).ok().stderr;
    assert!(!rig.exists("made"));
    assert_has(
        &stderr,
        "• bash touch made\n  └ denied: This needs approval",
    );
    assert_eq!(stderr.matches("This needs approval").count(), 1, "{stderr}");
    assert_has(rig.model.request(1).results()[0], "--mode");
    let rule = stderr
        .split("--allow '")
        .nth(1)
        .and_then(|rest| rest.split('\'').next());
    rig.ctl(["run", "--allow", rule.expect(&stderr), "go"]).ok();
    assert!(rig.exists("made"));
}

#[test]
fn with_no_terminal_a_plan_is_the_answer() {
    let ran = Rig::new([say("1. Mend it")])
        .ctl(["run", "--plan", "go"])
        .ok();
    assert_has(ran.stdout, "1. Mend it");
    assert_has(&ran.stderr, "Plan only");
    assert_lacks(&ran.stderr, "denied");
}

#[test]
fn with_no_terminal_a_question_does_not_hang() {
    let rig = Rig::new([question(), say("I chose red")]);
    assert_eq!(rig.ctl(["run", "go"]).ok().stdout, "I chose red\n");
    assert_has(rig.model.request(1).results()[0], "Nobody is there");
}

#[test]
fn a_terminal_is_asked_even_when_the_prompt_is_piped() {
    let rig = Rig::new([
        bash("touch one"),
        bash("touch two"),
        question(),
        say("done"),
    ]);
    let mut running = rig
        .program("sh")
        .args(["-c", "echo go | NO_COLOR=1 agentctl run"])
        .terminal();
    let mut answer = |round: usize, prompt: &str, typed: &str| {
        eventually("it asks", || {
            running.wait_stdout(prompt).matches(prompt).count() == round
        });
        running.send(typed);
    };
    answer(1, "what to do instead: ", "/allow\n");
    answer(2, "what to do instead: ", "use make\n");
    answer(1, "Your answer: ", "2\n");
    assert_has(running.finish().ok().stdout, "touch one");
    assert!(rig.exists("one") && !rig.exists("two"));
    let request = rig.model.request(3);
    assert_has(request.results()[1], "use make");
    assert_has(request.results()[2], "blue");
}

#[test]
fn words_approve_nothing_at_a_line_prompt() {
    const PROMPT: &str = "what to do instead:";
    let gate = Gate::new();
    let rig = Rig::new([
        after(&gate).bash("touch one"),
        bash("touch two"),
        bash("touch two"),
        say("done"),
    ]);
    let mut running = rig.agentctl(["run", "go"]).terminal();
    gate.reached();
    running.send("/allow\nis it read");
    running.wait_stdout("is it read");
    gate.open();
    // The first line is the end of the word that was begun before the prompt appeared.
    let lines = ["y", "yes", "a", "always", "/alow", "wait, why?", "/always"];
    for (index, line) in lines.into_iter().enumerate() {
        eventually("it asks", || {
            running.wait_stdout(PROMPT).matches(PROMPT).count() == index + 1
        });
        running.send(format!("{line}\n"));
    }
    assert_has(running.finish().ok().stdout, "To approve, type /allow");
    assert_has(rig.model.request(1).results()[0], "wait, why?");
    assert!(!rig.exists("one") && rig.exists("two"));
}

#[test]
fn the_question_goes_away_when_another_client_answers() {
    let rig = Rig::new([bash("touch made"), say("done")]);
    let running = rig.agentctl(["run", "go"]).terminal();
    running.wait_stdout("Allow?");
    rig.ctl(["approval", "allow", &pending(&rig)[..5]]).ok();
    assert_has(running.finish().ok().stdout, "answered elsewhere: allow");
    assert!(rig.exists("made"));
}

#[test]
fn a_detached_run_waits_and_no_onlooker_denies_for_it() {
    let rig = Rig::new([bash("touch made"), say("first"), say("second")]);
    rig.ctl(["run", "--detach", "go"]).ok();
    let id = pending(&rig);
    let (attached, queued) = (
        rig.agentctl(["attach"]).spawn(),
        rig.agentctl(["run", "-c", "next"]).spawn(),
    );
    attached.wait_stderr("Waiting for an answer");
    queued.wait_stderr("Waiting for an answer");
    rig.attach(&only_session(&rig))
        .wait_for("the second prompt", |event| event["text"] == "next");
    assert_has(rig.ctl(["approval", "list"]).ok().stdout, &id[..8]);
    assert_has(rig.ctl(["approval", "show", &id]).ok().stdout, "touch made");
    assert_has(
        rig.ctl(["approval", "answer", &id, "yes"]).exits(2).stderr,
        "approval allow",
    );
    rig.ctl(["approval", "deny", &id, "-m", "not today"]).ok();
    assert_eq!(queued.finish().ok().stdout, "second\n");
    assert_has(attached.finish().ok().stdout, "first\n› next\nsecond\n");
    assert_has(rig.model.request(1).results()[0], "not today");
    assert_has(
        rig.ctl(["approval", "allow", &id]).exits(2).stderr,
        "agentctl approval list",
    );
}

#[test]
fn a_question_is_answered_from_another_shell() {
    let rig = Rig::new([question(), say("done")]);
    rig.ctl(["run", "--detach", "go"]).ok();
    let id = pending(&rig);
    assert_has(
        rig.ctl(["approval", "allow", &id]).exits(2).stderr,
        "approval answer",
    );
    rig.ctl(["approval", "answer", &id, "dark", "green"]).ok();
    rig.ctl(["attach"]).ok();
    assert_has(rig.model.request(1).results()[0], "dark green");
}

#[test]
fn a_project_is_trusted_only_by_a_yes_or_the_flag() {
    let project = || {
        let rig = Rig::new(by_step([bash("touch made"), say("done")]));
        rig.file(
            ".agentd/config.toml",
            "permissions.allow = ['Bash(touch made)']",
        )
    };
    let rig = project();
    assert_has(rig.ctl(["run", "go"]).ok().stderr, "--trust");
    assert!(!rig.exists("made"));
    rig.ctl(["run", "--trust", "go"]).ok();
    assert!(rig.exists("made"));

    let rig = project();
    let mut running = rig.agentctl(["run", "go"]).terminal();
    assert_has(running.wait_stdout("/yes or /no:"), "Bash(touch made)");
    for (asked, typed) in (1..).zip(["y", "yes", "yes please\n/yes", "/yes"]) {
        eventually("it asks", || {
            running.wait_stdout("/no:").matches("/no:").count() == asked
        });
        running.send(format!("{typed}\n"));
    }
    running.finish().ok();
    assert!(rig.exists("made"));
}

#[test]
fn the_end_of_an_interrupted_sentence_picks_no_choice_and_a_paste_is_one_answer() {
    let gate = Gate::new();
    let choices = json!({"question": "Which?", "choices": ["keep", "drop the table"]});
    let rig = Rig::new([after(&gate).call("ask_user", choices), say("done")]);
    let mut running = rig.agentctl(["run", "go"]).terminal();
    gate.reached();
    running.send("also see step ");
    running.wait_stdout("also see step");
    gate.open();
    running.wait_stdout("Your answer:");
    running.send("2\n");
    eventually("it asks again", || {
        running
            .wait_stdout("not taken")
            .matches("Your answer:")
            .count()
            == 2
    });
    running.send("neither\nof them\n");
    running.finish().ok();
    assert_has(rig.model.request(1).results()[0], "neither\nof them");
}

#[test]
fn words_do_not_take_back_the_changes_of_a_turn() {
    let rig = Rig::new([bash(r"printf '\0' > data.bin"), say("done")]);
    let rig = rig.settings("phases.accept = true");
    let mut running = rig.agentctl(["run", "--mode", "auto", "go"]).terminal();
    assert_has(running.wait_stdout("Keep them?"), "\"data.bin\" is created");
    running.send("looks good\n");
    eventually("it asks again", || {
        running
            .wait_stdout("Words decide nothing")
            .matches("Keep them?")
            .count()
            == 2
    });
    running.send("/allow\n");
    assert_lacks(running.finish().ok().stdout, "confirm");
    assert!(rig.exists("data.bin"));
}

#[test]
fn an_approval_shows_every_character_of_a_command_or_a_diff() {
    let long_line = format!("{}; end-of-line\n", "x".repeat(5000));
    let filler = "# 0123456789\n".repeat(15_000);
    let long_text = format!("{long_line}{filler}the-middle\n{filler}");
    let write = |content: &str| call("write_file", json!({"path": "f", "content": content}));
    let rows = [
        (write(&long_text), "end-of-line\n  +# 0"),
        (write(&long_text), "\n  +the-middle\n"),
        (write("\0rm x"), r#""\u0000rm x""#),
        (write("a\rb\u{200b}\r\n"), "+a␍b<U+200B>␍\n"),
        (bash("touch a \\\r\nrm b"), "touch a \\␍\n  rm b"),
        (
            bash("touch a\u{a0}#\u{202e}\x1b[8m"),
            "a<U+00A0>#<U+202E>␛[8m",
        ),
    ];
    let (calls, parts): (Vec<_>, Vec<_>) = rows.into_iter().unzip();
    let rig = Rig::new(Vec::new()).window(2_000_000);
    for (call, part) in calls.into_iter().zip(parts) {
        rig.model.play(vec![call]);
        let session = rig.session_in("default");
        session.prompt("go");
        let id = string(&session.wait("approval.requested")["approvalId"]);
        let shown = rig.ctl(["approval", "show", &id]).ok().stdout;
        assert!(shown.contains(part), "no {part:?} in {shown:.300}");
    }
}
