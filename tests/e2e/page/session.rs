//! The Session screen.

use super::browser::*;
use crate::harness::*;

#[test]
fn a_session_is_started_followed_and_undone_with_hostile_text_everywhere() {
    let todo = json!({"content": HOSTILE, "activeForm": HOSTILE, "status": "in_progress"});
    let write = json!({"path": "made.py", "content": format!("text = '{HOSTILE}'\n")});
    let answer = format!(
        "# All **done**\n\n{HOSTILE}\n\n| a |\n|---|\n| {HOSTILE} |\n\n```html\n{HOSTILE}\n```\n\n\
         See [the manual](https://example.invalid/), [here](#/spending) and setup.py."
    );
    let rig = Rig::new(by_prompt([
        (
            "PARENT",
            vec![
                think(HOSTILE).call("todo_write", json!({"todos": [todo]})),
                call("run_subagent", json!({"task": "CHILD", "agent": "explore"})),
                bash(&format!("echo '{HOSTILE}' | tr b B; exit 3")),
                call("write_file", write),
                say(answer),
            ],
        ),
        ("CHILD", vec![say("The child's report.")]),
    ]))
    .git();
    let page = Browser::open(&rig);
    page.click(&button("New session"));
    page.fill(&field("Project folder"), "/no/such/folder");
    page.fill(&field("Prompt"), &format!("PARENT {HOSTILE}"));
    page.select(&field("Mode"), "auto");
    page.click(&button("Start"));
    page.wait("css=[role=alert]:has-text('/no/such/folder')");
    page.audit();
    page.fill(&field("Project folder"), rig.project.to_str().unwrap());
    page.click(&button("Start"));

    page.see("Changed 1 file");
    page.wait("css=.markdown strong:text-is('done')");
    let links = "[...document.querySelectorAll('.markdown a')].map((link) => link.href)";
    assert_eq!(page.eval(links), json!(["https://example.invalid/"]));
    page.wait("css=.todo:has-text('<img src=leaked.png')");
    page.click("css=summary:has-text('Reasoning')");
    page.click("css=summary:has-text('exit 3')");
    page.wait("css=.output:has-text('<B class=hostile>Bold')");
    page.click("css=summary:has-text('made.py')");
    page.wait("css=.file-diff:has-text('<script>pwned=1</script>')");
    page.audit();

    page.resize(Size::Phone);
    page.click(&button("Undo"));
    page.wait("css=dialog .file-diff:has-text('made.py')");
    assert!(rig.exists("made.py"));
    page.click(&button("Undo the turn"));
    page.see("Undid the changes to 1 file");
    assert!(!rig.exists("made.py"));
    page.click(&button("Redo"));
    page.click(&button("Redo the turn"));
    page.see("Redid the changes to 1 file");

    // An undo says so before it overwrites a later change.
    rig.write("made.py", "mine = 1\n");
    page.click(&button("Undo"));
    page.wait(&button("Overwrite and undo"));
    page.press("Escape");
    assert_eq!(rig.read("made.py"), "mine = 1\n");

    page.resize(Size::Desktop);
    page.click("css=.subagent a");
    page.wait("css=.reply:has-text(\"The child's report.\")");
    page.wait(&link("Parent session"));
}

#[test]
fn a_turn_is_steered_and_cancelled_and_a_queued_prompt_withdrawn() {
    let gate = Gate::new();
    let rig = Rig::new([
        say("Looking").hold(&gate).bash("true"),
        say("Going left").stall(),
    ]);
    let session = rig.session();
    let page = Browser::open(&rig);
    page.go(&format!("/session/{}", session.id));
    page.see("Nothing has been said yet");

    page.tab_to(&field("Prompt"));
    page.type_text("Begin");
    page.press("Enter");
    page.see("Looking");
    page.wait(&button("Steer"));
    page.fill(&field("Prompt"), "Later");
    page.click(&button("Queue"));
    page.click(&button("Withdraw"));
    page.gone("css=.queued");
    page.fill(&field("Prompt"), "Turn left");
    page.click(&button("Steer"));
    page.wait("css=.queued:has-text('Turn left')");

    gate.open();
    page.see("Going left");
    page.click(&button("Cancel turn"));
    page.wait(&button("Send"));
    let stored = session.stored();
    let prompts = stored
        .iter()
        .filter(|event| event["type"] == "message.user");
    let prompts: Vec<_> = prompts.map(|event| &event["text"]).collect();
    assert_eq!(prompts, ["Begin", "Turn left"]);
    let ended = stored
        .iter()
        .rfind(|event| event["type"] == "turn.finished");
    assert_eq!(ended.unwrap()["status"], "cancelled");
}

#[test]
fn a_long_transcript_opens_at_its_end_and_loads_the_rest_when_asked() {
    let steps = |range: std::ops::Range<usize>| {
        range.fold(reply(), |reply, step| {
            reply.call("glob", json!({"pattern": format!("step-{step}")}))
        })
    };
    let mut replies: Vec<_> = (0..10).map(|n| steps(n * 20..(n + 1) * 20)).collect();
    replies.push(say("The end."));
    let rig = Rig::new(replies);
    let session = rig.session();
    session.run("The beginning.").ok();

    let page = Browser::open(&rig);
    page.go(&format!("/session/{}", session.id));
    page.see("The end.");
    assert_eq!(page.count("css=.prompt"), 0);
    assert_eq!(page.eval("scrollY > 1000"), true);
    page.click(&button("Show earlier"));
    page.wait("css=.prompt:has-text('The beginning.')");
    let titles = "[...document.querySelectorAll('.transcript summary')].map((row) => row.textContent.match(/step-\\d+/)[0])";
    let all: Vec<_> = (0..200).map(|step| format!("step-{step}")).collect();
    assert_eq!(page.eval(titles), json!(all));
}
