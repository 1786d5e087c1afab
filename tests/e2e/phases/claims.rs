//! The daemon tests the model's claim that a check failed before the turn.

use super::*;

const PASSED_BEFORE: &str = "passes on the files from before the turn";
/// It needs a secret file and a dependency, and says nothing when it lacks them.
const QUIET_CHECK: &str = "test -f .env && test -f deps/lib && grep -q good result";

/// A project whose `result` holds this. Its model runs `work`, and then only ever makes the claim.
fn project(check: &str, result: &str, work: &'static str) -> Rig {
    let model = script(move |request| match request.step() {
        0 => bash(work),
        1 => say("done"),
        _ => say("PREEXISTING: it failed before."),
    });
    Rig::new(model)
        .settings(&format!(
            "worktrees.copy = ['.env']\n[validate]\ncommand = '''{check}'''\nretries = 2\n"
        ))
        .file(".gitignore", ".env\ndeps/\nreport\n")
        .file(".env", "KEY=1\n")
        .file("deps/lib", "good\n")
        .file("web/keep", "")
        .file("result", result)
}

fn warnings(turn: &Turn) -> String {
    let warnings = turn.all("session.warning");
    warnings.iter().map(|it| string(&it["message"])).collect()
}

fn copies(rig: &Rig) -> String {
    rig.sh(&format!("find {} -name '*.copy'", rig.root.display()))
}

#[test]
fn a_false_claim_is_refused_until_the_run_fails() {
    let rig = project(QUIET_CHECK, "good", "echo bad > result").git();
    let ran = rig.ctl(["run", "--mode", "auto", "fix it"]).exits(1);
    assert_has(&ran.stderr, PASSED_BEFORE);
    assert_has(&ran.stderr, "checks failed");
    assert_has(rig.model.request(3).news(), PASSED_BEFORE);
    assert_eq!(rig.model.requests().len(), 4);
    assert_eq!(rig.sh("cat result"), "bad\n");
    assert_eq!(copies(&rig), "");
}

#[test]
fn a_model_whose_claim_is_refused_can_still_fix_the_check() {
    let rig = project(QUIET_CHECK, "good", "");
    rig.model.play([
        bash("echo bad > result"),
        say("done"),
        say("PREEXISTING: it failed before."),
        bash("echo good again > result"),
        say("fixed"),
    ]);
    let turn = rig.session_in("auto").run("fix it").ok();
    assert_eq!(turn.finished["validation"], "passed");
    assert_eq!(list(&turn.finished["checks"]).len(), 1);
}

#[test]
fn the_result_is_true_wherever_the_session_works() {
    let check = format!("git status -s > /dev/null 2>&1; date +%N | tee report; {QUIET_CHECK}");
    for (is_git, mode, in_worktree, folder) in [
        (false, "auto", false, ""),
        (true, "auto", false, "web"),
        (true, "bypassPermissions", false, ""),
        (true, "auto", true, "web"),
        (true, "bypassPermissions", true, ""),
    ] {
        for (before, expected) in [("good", "failed"), ("bad", "preexisting")] {
            let work = "cd $(git rev-parse --show-toplevel || pwd); echo worse > result";
            let rig = project(&check, before, work).file("report", "old");
            let rig = if is_git { rig.git() } else { rig };
            let place =
                json!({"permissionMode": mode, "worktree": in_worktree, "cwd": rig.path(folder)});
            let turn = rig.session_with(place.clone()).run("fix it");
            let warnings = warnings(&turn);
            assert_eq!(turn.finished["validation"], expected, "{place} {warnings}");
            assert_eq!(
                warnings.contains(PASSED_BEFORE),
                before == "good",
                "{place} {warnings}"
            );
        }
    }
}

#[test]
fn the_earlier_files_have_their_names_modes_and_links_and_uncommitted_work() {
    let check = "./run && test ! -e new && grep -q mine link && git rev-parse -q --verify HEAD";
    let work = "chmod -x run; rm link; rm -r web; touch new; git show HEAD:result > result";
    let rig = project(check, "committed", work).git();
    rig.sh("echo 'test -d web' > run; chmod +x run; echo mine > result; ln -s $PWD/result link");
    let turn = rig.session_in("auto").run("fix it");
    assert_has(warnings(&turn), PASSED_BEFORE);
}

#[test]
fn a_true_claim_does_not_excuse_another_check_that_the_turn_broke() {
    let rig = project("false", "good", "echo bad > result")
        .settings("validate.checks = [{ paths = ['result'], command = 'grep -q good result' }]\n");
    let turn = rig.session_in("auto").run("fix it");
    assert_eq!(turn.finished["validation"], "failed");
    assert_has(warnings(&turn), "`grep -q good result` passes");
}

#[test]
fn a_turn_that_broke_an_ignored_file_is_not_excused() {
    for (work, why) in [
        ("touch new; rm .env", PASSED_BEFORE),
        (
            "touch new; echo bad > deps/lib",
            "the turn changed deps/lib,",
        ),
        ("touch new; rm deps/lib", "the turn changed deps,"),
    ] {
        let rig = project("test -f .env && grep -qs good deps/lib", "", work).git();
        let turn = rig.session_in("auto").run("fix it");
        assert_eq!(turn.finished["validation"], "failed", "{work}");
        assert_has(warnings(&turn), why);
    }
}

#[test]
fn a_denied_file_is_not_taken_from_the_checkpoint_for_a_check_to_print() {
    let rig = project("cat priv* < /dev/null", "", "echo private | xargs rm")
        .settings("[permissions]\ndeny = ['Read(private)']\n")
        .file("private", "not for a model");
    let turn = rig.session().run("fix it");
    assert_has(warnings(&turn), "private, which the session may not read");
    assert_lacks(rig.model.last_request().text(), "not for a model");
}

#[test]
fn a_check_that_fails_only_because_it_runs_on_a_copy_excuses_nothing() {
    // No copy keeps two names for one file.
    let check = "test a -ef b || { echo not linked; exit 1; }; grep -q good result";
    let rig = project(check, "good", "echo bad > result");
    rig.sh("touch a; ln a b");
    let turn = rig.session_in("auto").run("fix it");
    assert_eq!(turn.finished["validation"], "failed");
    assert_has(warnings(&turn), "ends otherwise on a copy");
}

#[test]
fn a_claim_is_refused_without_a_whole_checkpoint_or_beside_a_running_job() {
    let rig = project("false", "", "touch new").settings("[checkpoints]\nmax_files = 2\n");
    let turn = rig.session_in("auto").run("fix it");
    assert_eq!(turn.finished["validation"], "failed");
    assert_has(warnings(&turn), "does not cover the whole project");

    let rig = project("false", "", "touch new; sleep 600 &");
    let turn = rig.session_in("auto").run("fix it");
    assert_eq!(turn.finished["validation"], "failed");
    assert_has(warnings(&turn), "a background job still runs");
}

/// Starts a turn whose check, on the earlier files, writes to the project and then waits for as
/// long as the file `hold` exists. A check that finds its own writes fails.
fn held_on_the_earlier_files() -> (Rig, Session, String) {
    let check = "grep -q good result || exit 1; test -e deps/mark && exit 1; \
                 touch deps/mark mark; echo held; while test -e ../hold; do sleep 0.05; done";
    let rig = project(check, "good", "echo bad > result").git();
    rig.write("../hold", "");
    let session = rig.session_in("auto");
    let turn = session.prompt("fix it");
    assert_has(&session.wait("tool.output")["text"], "held");
    (rig, session, turn)
}

#[test]
fn a_crash_during_the_test_leaves_the_users_files_and_the_test_is_made_anew() {
    let (rig, session, turn) = held_on_the_earlier_files();
    rig.kill9();
    assert_eq!(rig.sh("cat result; find . -name mark"), "bad\n");

    rig.sh("rm ../hold");
    rig.start();
    let turn = rig.attach(&session.id).finish(&turn);
    assert_eq!(turn.finished["validation"], "failed");
    assert_has(rig.model.request(3).text(), PASSED_BEFORE);
    assert_eq!(rig.sh("cat result; find . -name mark"), "bad\n");
    assert_eq!(copies(&rig), "");
}

#[test]
fn a_cancel_during_the_test_removes_the_copy() {
    let (rig, session, turn) = held_on_the_earlier_files();
    assert_ne!(copies(&rig), "");
    session.call("session/cancel", json!({}));
    assert_eq!(session.finish(&turn).status(), "cancelled");
    assert_eq!(copies(&rig), "");
}
