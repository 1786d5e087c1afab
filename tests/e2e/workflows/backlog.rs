//! Tickets that start themselves: a label, and a schedule that works through it.

use super::*;

fn add_ticket(rig: &Rig, number: u32, work: &str) {
    let title = format!("Add part{number}");
    let body = format!("DO: {work}");
    let issue = json!({"number": number, "title": title, "body": body, "labels": ["bot, easy"]});
    GitHub::of(rig).call("add_issue", issue);
}

/// How many runs have begun to work on a ticket.
fn begun(rig: &Rig) -> usize {
    let requests = rig.model.requests();
    let gathering = requests
        .iter()
        .filter(|it| it.contains("# Step: Gather context"));
    gathering.count()
}

#[test]
fn a_schedule_works_through_a_backlog_and_does_no_ticket_twice() {
    let rig = hosted();
    GitHub::of(&rig).set(json!({"page_size": 2}));
    rig.agentctl([
        "schedule",
        "add",
        "--name",
        "backlog",
        "--cron",
        "0 3 29 2 *",
    ])
    .args([
        "--workflow",
        "milestone",
        "--input",
        "label=bot, easy",
        "--input",
        "yes=true",
    ])
    .run()
    .ok();
    let fire = || {
        rig.ctl(["schedule", "run", "backlog"]).ok();
        rig.ctl(["workflow", "watch"])
    };
    assert_has(fire().ok().stdout, "no such open ticket");
    assert_eq!(rig.model.requests().len(), 0);

    // The first waits at its gate in a run of the user's, the third builds on that, and one fails.
    add_ticket(&rig, 1, "touch part1");
    add_ticket(&rig, 3, "cp part1 part3");
    add_ticket(&rig, 4, "touch part4");
    add_ticket(&rig, 5, "true");
    let waiting = rig
        .ctl(["implement", "--ticket", "1", "--detach"])
        .ok()
        .stdout;
    gate(&rig);
    rig.restart();
    fire().exits(1);
    assert_eq!((begun(&rig), pulls(&rig).len()), (3, 1));

    GitHub::of(&rig).call("update_pull", json!({"number": 100, "state": "CLOSED"}));
    add_ticket(&rig, 6, "touch part6");
    let said = fire().ok().stdout;
    for part in [
        &*format!("issues/1: run {} is working on it", waiting.trim()),
        "issues/3: it builds on ticket 1",
        "has worked on it, and is completed",
        "has worked on it, and is failed",
        "pull/101",
    ] {
        assert_has(&said, part);
    }
    assert_eq!((begun(&rig), pulls(&rig).len()), (4, 2));
}

#[test]
fn of_several_runs_that_start_together_one_takes_the_ticket() {
    let rig = hosted();
    add_ticket(&rig, 4, "touch part4");
    rig.start();
    together(3, |index| {
        let start = match index {
            0 => ["implement", "--ticket", "4"],
            _ => ["milestone", "start", "--label=bot, easy"],
        };
        rig.agentctl(start).args(["--yes", "--no-trial"]).run().ok();
    });
    assert_eq!((begun(&rig), pulls(&rig).len()), (1, 1));
}

#[test]
fn a_number_is_a_milestones_title_before_it_is_its_number() {
    let rig = hosted();
    let github = GitHub::of(&rig);
    github.set(json!({"page_size": 1}));
    for (number, milestone) in [(4, "2031"), (5, "1"), (6, "v2")] {
        let body = format!("DO: touch part{number}");
        let issue =
            json!({"number": number, "title": "Add it", "body": body, "milestone": milestone});
        github.call("add_issue", issue);
    }
    for (name, ticket) in [("2031", 4), ("1", 5), ("4", 6)] {
        rig.ctl(["milestone", "start", name, "--yes"]).ok();
        let body = string(&pulls(&rig).last().unwrap()["body"]);
        assert_has(body, &format!("/issues/{ticket}"));
    }
    assert_has(
        rig.ctl(["milestone", "start", "2031"]).ok().stdout,
        "Skipped",
    );
    assert_eq!(pulls(&rig).len(), 3);
}

#[test]
fn a_milestone_gives_the_users_own_ticket_the_inputs_that_it_has() {
    let rig = hosted();
    let template =
        "inputs.id = {}\noutput = 'did {{ inputs.id }}'\nsteps = [{ id = 'a', value = 1 }]";
    define(&rig, "ticket", template);
    add_ticket(&rig, 4, "true");
    let ran = rig.ctl(["milestone", "start", "--label=bot, easy"]).ok();
    assert_eq!(ran.stdout, format!("did {GITHUB_URL}/issues/4\n"));
}
