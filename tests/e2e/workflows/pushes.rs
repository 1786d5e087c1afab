//! A gate shows all that a push sends, and some things are never pushed.

use super::*;

const SECRET: &str = "Zq81xT4vLp09Wd73";
const PUSH: &str =
    r#"{ id = "push", run = ["git", "push", "origin", "{{ run.commit }}:refs/heads/work"] }"#;

/// Starts a workflow with these steps, and returns the text of its first gate.
#[track_caller]
fn first_gate(rig: &Rig, steps: &str) -> (Value, String) {
    define(rig, "w", &format!("steps = [{steps}]"));
    rig.ctl(["workflow", "run", "w", "--detach"]).ok();
    let gate = gate(rig);
    let preview = string(&gate["preview"]);
    (gate, preview)
}

/// The part of a gate's text that comes before the diffs.
fn lists(preview: &str) -> &str {
    preview.split("\ncommit ").next().unwrap()
}

#[test]
fn a_gate_lists_every_commit_and_file_that_the_remote_really_lacks() {
    let rig = hosted();
    rig.sh(r#"
        add() { echo "$1" > "$1"; git add "$1"; git commit -qm "Add $1"; }
        seq -f %0999.0f 17000 > huge; git add huge
        add has-it; git push -q origin main:refs/heads/side
        git update-ref -d refs/remotes/origin/side; git branch side
        git clone -q -b side "$HUB/acme/app.git" ../other
        (cd ../other; add unfetched; git push -q)
        add withdrawn; git push -q origin main; git -C "$HUB/acme/app.git" branch -f main main~2
        add elsewhere; git init -q --bare ../private.git
        git remote add private ../private.git; git push -q private main
        git checkout -qb topic; for n in $(seq 30); do add "many-$n"; done
        git checkout -q main; git merge -q --no-ff --no-commit topic
        echo slipped > in-merge; git add in-merge; git commit -qm Merge"#);
    let steps = format!(
        r#"{{ id = "a", run = "echo x > debug; echo y > \"$(printf 'odd\\nname')\"" }},
        {{ id = "b", run = "rm debug huge" }}, {PUSH}"#
    );
    let (gate, preview) = first_gate(&rig, &steps);
    for part in [
        "sets refs/heads/work to",
        "Commits that the remote gains (35)",
        "Files in them (36)",
        "Add many-1 (Test)",
        "Merge (Test, a merge)",
        "withdrawn (added)",
        "elsewhere (added)",
        "in-merge (added)",
        "debug (added and removed again",
        r#""odd\nname" (added)"#,
        "are NOT the work of this run",
        "The diffs are too large to show",
        "passes: touch litter",
    ] {
        assert_has(&preview, part);
    }
    assert_lacks(&preview, "has-it");

    answer(&rig, &gate, "allow");
    rig.ctl(["workflow", "watch"]).ok();
    let gained = GitHub::of(&rig).git("acme/app", "rev-list work ^main ^side");
    assert_eq!(gained.lines().count(), 35);
    for commit in gained.lines() {
        assert_has(&preview, &commit[..12]);
    }
}

#[test]
fn a_known_secret_is_not_pushed_wherever_it_is() {
    let rig = hosted().env("DEPLOY_TOKEN", SECRET);
    rig.sh("git lfs install --local; git lfs track '*.bin'; git add -A; git commit -qm LFS");
    rig.sh("git tag start");
    let gone = "git add -A; git commit -qm One; git rm -q gone; git commit -qm Two";
    let commit = "git add -A; git commit -qm One";
    for (work, cause) in [
        (
            format!("echo {SECRET} > gone; {gone}"),
            "gone has a known secret",
        ),
        (
            format!("echo {SECRET} | base64 > coded; {commit}"),
            "coded has",
        ),
        (
            format!("echo {SECRET} | iconv -t UTF-16 > wide; {commit}"),
            "wide has",
        ),
        (
            format!("(head -c 5M /dev/zero; echo {SECRET}) > big.bin; {commit}"),
            "big.bin has",
        ),
        (
            format!("ssh-keygen -qt ed25519 -N '' -f deploy; {commit}"),
            "deploy has",
        ),
        (
            format!("git commit -q --allow-empty -m 'Use {SECRET}'"),
            "the message of",
        ),
        (format!("git tag -a v1 -m {SECRET}"), "the message of"),
    ] {
        rig.sh(&format!("git reset -q --hard start; {work}"));
        let push = "git push --follow-tags origin HEAD:refs/heads/work";
        // No gate would ask, so the refusal cannot depend on one.
        let step = format!("{{ id = 'a', run = '{push}', approve = false, sandbox = false }}");
        define(&rig, "w", &format!("steps = [{step}]"));
        let stderr = rig.ctl(["workflow", "run", "w"]).exits(1).stderr;
        assert_has(&stderr, cause);
        assert_lacks(&stderr, SECRET);
        assert_eq!(pushed(&rig), [""; 0], "{work}");
    }

    rig.sh("git tag -d v1; seq 1000 > data.bin; git add -A; git commit -qm Data");
    assert_has(
        first_gate(&rig, PUSH).1,
        "data.bin (added; 3893 bytes go to Git LFS)",
    );
}

#[test]
fn a_secret_that_the_remote_has_already_holds_no_other_change_back() {
    let rig = hosted().env("DEPLOY_TOKEN", SECRET);
    rig.sh(&format!(
        "echo {SECRET} > old; git add old; git commit -qm Old; git push -q origin main"
    ));
    let steps = format!(
        "{{ id = 'a', run = 'echo more >> old' }}, {{ id = 'b', run = 'mv old new' }}, {PUSH}"
    );
    assert_has(first_gate(&rig, &steps).1, "new (added)");
}

#[test]
fn yes_publishes_no_secret_in_a_file_or_in_a_text() {
    let rig = hosted().env("DEPLOY_TOKEN", SECRET);
    let (front, back) = SECRET.split_at(8);
    let ticket = format!("Add it\nDO: printf %s%s {front} {back} > app.conf");
    let refused = rig.ctl(["implement", &ticket, "--yes"]).exits(1);
    assert_has(refused.stderr, "app.conf has a known secret");

    let template = r#"
        inputs.text = {}
        [[steps]]
        id = "post"
        run = "gh issue comment 1 --body-file -"
        stdin = "{{ inputs.text }}"
        approved_if = "true""#;
    define(&rig, "w", template);
    let refused = rig.ctl(["workflow", "run", "w", &format!("text={SECRET}")]);
    assert_has(refused.exits(1).stderr, "it would post a known secret");
    assert_eq!(
        (pushed(&rig), GitHub::of(&rig).rows("comments")),
        (vec![], vec![])
    );
}

#[test]
fn a_script_runs_but_cannot_push_a_secret_or_uncommitted_work() {
    let rig = hosted().env("DEPLOY_TOKEN", SECRET);
    let release = "echo >> $HUB/runs; git push --no-verify origin HEAD:refs/heads/work\n";
    rig.write("../hub/release", release);
    let run = |work: &str| {
        let steps = format!(
            "steps = [{{ id = 'a', run = '{work}' }},
            {{ id = 'b', run = 'sh $HUB/release', approve = true, approved_if = 'true' }}]"
        );
        define(&rig, "w", &steps);
        rig.ctl(["workflow", "run", "w"])
    };
    let (front, back) = SECRET.split_at(8);
    let refused = run(&format!("printf %s%s {front} {back} > app.conf")).exits(1);
    assert_has(refused.stderr, "app.conf has a known secret");

    rig.write("it's mine", "not for others\n");
    let refused = run("touch fine").exits(1);
    assert_has(refused.stderr, "your uncommitted work in it's mine");
    assert_eq!(pushed(&rig), [""; 0]);

    rig.sh("git clean -qf");
    run("touch fine").ok();
    assert_eq!(pushed(&rig), ["work"]);
    assert_eq!(rig.read("../hub/runs").len(), 3);
}

#[test]
fn each_form_of_a_push_is_shown_as_it_is_or_refused() {
    let rig = hosted();
    rig.sh("git checkout -qb mine; touch of-mine; git add .; git commit -qm Mine; git checkout -q main");
    rig.sh("git push -q origin mine:refs/heads/old");
    rig.sh(
        "git checkout -q mine; touch newer; git add .; git commit -qm Newer; git checkout -q main",
    );
    let steps = |push: &str| {
        format!("{{ id = 'a', run = 'touch of-run' }}, {{ id = 'push', run = '{push}' }}")
    };
    for (push, shown, hidden) in [
        ("git push origin mine", "newer (added)", "of-mine"),
        ("git push --all", "newer (added)", "of-mine"),
        (
            "git push -f origin HEAD:refs/heads/old",
            "OVERWRITES refs/heads/old",
            "newer",
        ),
        ("git push origin :old", "DELETES refs/heads/old", "of-run"),
        (
            "git tag v1 && git push origin v1",
            "sets refs/tags/v1",
            "newer",
        ),
        (
            r#"git push origin "HEAD:refs/heads/$(date +%F)""#,
            "of-run (added)",
            "base (added)",
        ),
        (
            r#"git push "$(git remote)" HEAD:refs/heads/x"#,
            "base (added)",
            "newer",
        ),
    ] {
        let (_, preview) = first_gate(&rig, &steps(push));
        assert_has(lists(&preview), shown);
        assert_lacks(lists(&preview), hidden);
        rig.ctl(["workflow", "cancel"]).ok();
    }
    for (push, unknown) in [
        (
            "git commit -qam More; git push origin HEAD:x",
            "the result of `git commit`",
        ),
        ("git push origin $(cat name)", "its commit"),
    ] {
        define(&rig, "w", &format!("steps = [{}]", steps(push)));
        let refused = rig.ctl(["workflow", "run", "w"]).exits(1);
        assert_has(refused.stderr, &format!("{unknown} is not known"));
    }
    assert_eq!(pushed(&rig), ["old"]);
}

#[test]
fn an_approval_holds_only_while_the_remote_gains_no_more_than_was_shown() {
    let rig = hosted();
    rig.sh("touch leaked; git add .; git commit -qm Leak; git push -q origin main");
    let (first, preview) = first_gate(&rig, &format!("{{ id = 'a', run = 'touch a' }}, {PUSH}"));
    assert_lacks(preview, "leaked");
    GitHub::of(&rig).git("acme/app", "branch -f main main^");
    rig.restart();
    answer(&rig, &first, "allow");

    let second = gate(&rig);
    assert_has(string(&second["preview"]), "leaked (added)");
    assert_eq!(pushed(&rig), [""; 0]);
    rig.sh("git push -q origin main");
    answer(&rig, &second, "allow");
    rig.ctl(["workflow", "watch"]).ok();
}

#[test]
fn a_side_step_cannot_move_the_branch_under_an_approved_push() {
    let (rig, held) = (hosted(), Gate::new());
    rig.model
        .play([after(&held).bash("touch late"), say("Done.")]);
    let push =
        r#"touch "$HUB/begun"; until [ -e "$HUB/go" ]; do sleep 0.02; done; git push origin "$B""#;
    let steps = format!(
        "{{ id = 'a', run = 'touch early' }}, {{ id = 'side', agent = 'Work.' }},
        {{ id = 'push', needs = ['a'], run = '{push}', env.B = '{{{{ run.branch }}}}' }}"
    );
    let (gate, _) = first_gate(&rig, &steps);
    answer(&rig, &gate, "allow");
    eventually("the push begins", || rig.exists("../hub/begun"));

    let side = step(&rig, "side")["taskId"].clone();
    let feed = rig
        .client()
        .subscribe("task/subscribe", json!({"cwd": rig.project}));
    held.open();
    feed.wait_for("the side step's turn to land", |event| {
        event["type"] == "attempt.queued" && event["taskId"] == side
    });
    feed.wait("batch.formed");
    rig.write("../hub/go", "");
    rig.ctl(["workflow", "watch"]).ok();
    let files = "ls-tree --name-only BRANCH";
    let on_remote = on_branch(&rig, &format!("git -C $HUB/acme/app.git {files}"));
    assert_eq!(on_remote, "base\nearly\n");
    assert_eq!(
        on_branch(&rig, &format!("git {files}")),
        "base\nearly\nlate\n"
    );
}

#[test]
fn a_push_that_relies_on_a_gate_step_asks_if_a_side_step_has_landed_since() {
    let ungated = PUSH.replace(
        "] }",
        "], needs = ['look', 'side'], approve = false, sandbox = false }",
    );
    for (work, asks_again) in [("true", false), ("touch late", true)] {
        let (rig, held) = (hosted(), Gate::new());
        rig.model.play([after(&held).bash(work), say("Done.")]);
        let steps = format!(
            "{{ id = 'a', run = 'touch early' }}, {{ id = 'side', agent = 'Work.' }},
            {{ id = 'look', needs = ['a'], gate = 'Push?' }}, {ungated}"
        );
        let (look, preview) = first_gate(&rig, &steps);
        assert_has(preview, "early (added)");
        answer(&rig, &look, "allow");
        eventually("the gate's end", || {
            step(&rig, "look")["status"] == "completed"
        });
        held.open();
        if asks_again {
            let second = gate(&rig);
            assert_has(string(&second["preview"]), "late (added)");
            answer(&rig, &second, "allow");
        }
        rig.ctl(["workflow", "watch"]).ok();
        assert_eq!(pushed(&rig), ["work"]);
    }
}
