//! The Inbox: answering what waits in all projects, and seeing what has ended.

use super::browser::*;
use crate::harness::*;

#[test]
fn each_kind_of_request_is_shown_whole_and_answered_by_keyboard() {
    let command = format!("touch made 'a\u{202e}b' # {HOSTILE}");
    let write = |lines: usize| {
        let content = format!("{}last\u{200b} {HOSTILE}\n", "line\n".repeat(lines));
        let arguments = json!({"path": "<b class=hostile>.txt", "content": content});
        call("write_file", arguments)
    };
    let question = json!({"question": format!("Which? {HOSTILE}"), "choices": [HOSTILE, "Blue"]});
    let rig = Rig::new(by_prompt([
        ("RUN", vec![bash(&command), say("Ran.")]),
        ("EDIT", vec![write(1), write(1500), say("Left.")]),
        ("ASK", vec![call("ask_user", question), say("Noted.")]),
    ]))
    .file("../<b class=hostile>/README", "");
    let page = Browser::open(&rig);
    page.see("No work yet");

    let other = rig.root.join("<b class=hostile>");
    let sessions = [
        ("RUN", &rig.project),
        ("EDIT", &other),
        ("ASK", &rig.project),
    ]
    .map(|(prompt, cwd)| {
        let session = rig.session_with(json!({"cwd": cwd, "permissionMode": "default"}));
        let turn = session.prompt(&format!("{prompt} {HOSTILE}"));
        (session, turn)
    });
    page.see("touch made 'a<U+202E>b' # <img src=leaked.png");
    page.see("last<U+200B> <img src=leaked.png");
    page.see("Which? <img src=leaked.png");
    page.wait("css=.counter:text-is('3')");
    page.audit();

    let in_card =
        |text: &str, selector: String| format!("css=.approval:has-text('{text}') >> {selector}");
    page.tab_to(&in_card("touch made", button("Allow")));
    page.press("Enter");
    page.tab_to(&in_card("last<U", field("What to do instead")));
    page.type_text("Write more.");
    page.press("Enter");
    page.tab_to(&button("Blue"));
    page.press("Space");

    // No line of a long diff waits behind a button.
    page.wait("css=.file-diff:has-text('+1501'):has-text('last<U+200B>')");
    page.click("css=button:text-is('Deny')");

    let [_, edit, ask] = sessions.map(|(session, turn)| session.finish(&turn).ok());
    assert!(rig.exists("made"));
    assert!(!other.join("<b class=hostile>.txt").exists());
    assert_has(edit.output(0), "Write more.");
    assert_has(ask.output(0), "Blue");
    page.see("Nothing needs you");
    page.wait("css=.work:has-text('completed') >> nth=2");
    page.audit();
}

#[test]
fn a_gate_is_announced_linked_to_and_approved_on_a_phone() {
    let workflow = format!(
        "title = 'Release {HOSTILE}'
        [[steps]]
        id = 'write'
        run = 'echo shipped > notes.txt'
        [[steps]]
        id = 'ask'
        gate = 'Ship it? {HOSTILE}'"
    );
    let rig = Rig::new([]).git();
    rig.write(rig.data.join("workflows/ship.toml"), workflow);
    let page = Browser::open(&rig);
    page.resize(Size::Phone);
    page.click(&button("Settings"));
    page.click(&button("Turn notifications on"));
    page.wait(&button("Turn notifications off"));
    page.audit();
    page.press("Escape");
    page.go("/runs");
    page.see("No runs yet");
    page.eval("void (document.hasFocus = () => false)");

    let client = rig.client();
    let start = json!({"cwd": rig.project, "workflow": "ship"});
    let run = client.call("workflow/run", start)["runId"].clone();
    page.wait("css=.counter:text-is('1')");
    let gate = client.call("approval/list", json!({}))["approvals"][0].clone();
    let session = client.call("session/get", json!({"sessionId": gate["sessionId"]}));
    assert_eq!(session["runId"], run);

    page.go(&format!("/inbox/{}", string(&gate["approvalId"])));
    page.wait("css=.approval:focus .file-diff:has-text('notes.txt'):has-text('shipped')");
    page.audit();
    page.click(&button("Approve"));
    page.see("That request has been answered.");
    page.wait(&format!(
        "css=.work:has-text('Release <img') >> {}",
        link("Review")
    ));

    // The run's own sessions are not listed beside it.
    assert_eq!(page.count("css=.work"), 1);
    let own = client.call("session/list", json!({"topLevel": true}));
    assert_eq!(own["sessions"], json!([]));
    assert_eq!(
        page.eval("notifications.slice(1)"),
        json!([
            "An approval waits for you: project",
            "Run completed: project"
        ])
    );
}
