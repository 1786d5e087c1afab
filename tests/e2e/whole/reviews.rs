//! A review reads each line of its diff, with a model that looks at nothing but its prompt.

use super::*;

const BUGS: [&str; 3] = ["BUG-in-a-big-file", "BUG-in-a-long-line", "BUG-in-between"];
/// Writes about 60 kB in three files, each with one of the bugs in its middle.
const WRITE: &str = "{ seq -f 'value_%g' 2000; echo BUG-in-a-big-$k; seq -f 'other_%g' 2000; } > a; \
    echo BUG-in-$b > m; echo $(seq 2000) BUG-in-a-long-$l $(seq 2000) > z";

fn write_bugs() -> String {
    format!("k=file b=between l=line; {WRITE}")
}

fn bugs_in(request: &Request) -> Vec<&'static str> {
    BUGS.into_iter()
        .filter(|bug| request.contains(bug))
        .collect()
}

fn reviewer(request: &Request) -> Reply {
    let bugs = bugs_in(request);
    if !request.contains("# Step: Review for") {
        return say(bugs.join(" "));
    }
    let finding = |bug: &&str| json!({"path": "a", "severity": "high", "problem": bug});
    say(json!({"findings": bugs.iter().map(finding).collect::<Vec<_>>()}).to_string())
}

fn project(script: Script) -> Rig {
    Rig::new(script).file("base", "one\n").git()
}

#[test]
fn the_review_workflow_finds_what_is_anywhere_in_a_diff_that_outgrows_the_window() {
    let known = project(script(reviewer)).window(8000);
    // Only its refusal tells the daemon how small this model's window is.
    let unknown = project(script(reviewer));
    unknown.model.limit(8000);
    for rig in [known, unknown] {
        rig.sh(&write_bugs());
        let review = rig.ctl(["workflow", "run", "review", "aspects=bugs"]).ok();
        assert_eq!(review.stdout.trim(), BUGS.join(" "));
        let requests = rig.model.requests();
        let sent: String = requests.iter().map(|request| request.text()).collect();
        let lines: HashSet<_> = sent.lines().collect();
        assert!((1..=2000).all(|n| lines.contains(&*format!("+value_{n}"))));
    }
}

#[test]
fn the_review_workflow_reads_a_diff_of_more_than_a_mebibyte() {
    let rig = project(script(reviewer));
    let review = ["workflow", "run", "review", "aspects=bugs"];
    assert_has(rig.ctl(review).exits(1).stderr, "no changes");
    for (name, bug) in ["a", "b", "c"].into_iter().zip(BUGS) {
        rig.write(name, haystack(bug, 400_000));
    }
    assert_eq!(rig.ctl(review).ok().stdout.trim(), BUGS.join(" "));
}

#[test]
fn a_review_fails_if_one_part_is_not_read_and_repeats_no_part_after_a_crash() {
    let gate = Gate::new();
    let held = gate.clone();
    let rig = project(script(move |request| {
        if request.contains(", part 3 of") {
            return after(&held).say(r#"{"findings": []}"#);
        }
        if request.contains(", part 4 of") {
            return http_error(400, "refused");
        }
        reviewer(request)
    }))
    .window(8000);
    rig.sh(&write_bugs());
    rig.ctl(["workflow", "run", "review", "aspects=bugs", "--detach"])
        .ok();
    gate.reached();
    rig.restart();
    gate.open();
    assert_eq!(rig.ctl(["workflow", "watch"]).exits(1).stdout, "");
    let requests = rig.model.requests();
    let asked = |text: &str| requests.iter().filter(|it| it.contains(text)).count();
    assert_eq!(
        [", part 2 of", ", part 4 of", "Write the review"].map(asked),
        [1, 1, 0]
    );
}

#[test]
fn a_review_fails_if_the_server_silently_drops_most_of_it() {
    let rig = project(script(|_| say(r#"{"findings": []}"#).usage(4096, 0, 10)));
    rig.sh(&write_bugs());
    let review = rig.ctl(["workflow", "run", "review", "aspects=bugs"]);
    assert_has(review.exits(1).stderr, "server dropped part");
}

#[test]
fn what_a_verifier_finds_in_any_part_goes_back_to_the_agent() {
    let model = || {
        script(|request| {
            // A verifier's second prompt also repeats what the first one found.
            let text = request.text();
            let changes = text.split("# The changes").nth(1).unwrap_or_default();
            let mut bugs = bugs_in(request);
            bugs.retain(|bug| changes.contains(bug));
            let last_prompt = request.texts(Role::User).pop().unwrap_or_default();
            if request.contains("# Step: Verify") {
                let done = bugs.is_empty();
                let answer =
                    json!({"done": done, "problems": bugs, "title": "T", "description": ""});
                say(answer.to_string())
            } else if request.contains("# Review: ") {
                let verdict = if bugs.is_empty() { "PASS" } else { "FAIL" };
                say(format!("{}\nVERDICT: {verdict}", bugs.join(" ")))
            } else if request.contains("# Step: Gather") || request.news().contains("ran-2") {
                say("Done.")
            } else if BUGS.iter().all(|bug| last_prompt.contains(bug)) {
                bash("rm a z; echo mended > m; echo ran-$((1+1))")
            } else {
                bash(&format!("{}; echo ran-$((1+1))", write_bugs()))
            }
        })
    };
    let ticket = project(model()).window(16_000);
    ticket
        .ctl(["implement", "Add it", "--no-pr", "--test", "true"])
        .ok();
    let task = project(model()).window(16_000);
    task.ctl(["task", "add", "Add it", "--verify", "test -e m"])
        .ok();
    task.ctl(["task", "run", "--review", "--wait"]).ok();
    for rig in [ticket, task] {
        let files =
            rig.sh("git show $(git for-each-ref --format='%(refname)' refs/heads/agentd):m");
        assert_eq!(files, "mended\n");
    }
}
