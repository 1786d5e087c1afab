//! `apply_patch`, for the models that were trained on it.

use super::*;

fn framed(body: &str) -> String {
    format!("*** Begin Patch\n{body}\n*** End Patch")
}

fn patch(body: &str) -> Reply {
    call("apply_patch", json!({"input": framed(body)}))
}

fn picture(rig: &Rig) -> String {
    rig.sh("find . -type f -printf '%p %m ' -exec cksum {} ';' | sort")
}

const CHANGE_A: &str = "*** Update File: a\n-a\n+A";

#[test]
fn it_takes_the_place_of_edit_file_only_for_the_models_that_know_it() {
    let rig = rig();
    for (model, declared, other) in [
        ("coder", "edit_file", "apply_patch"),
        ("gpt-5.2-codex", "apply_patch", "edit_file"),
    ] {
        let session = rig.session_with(json!({"model": format!("scripted/{model}")}));
        turn(&rig, &session, []);
        let request = rig.model.requests().pop().unwrap();
        assert!(request.tools().contains(&declared), "{model}");
        assert!(!request.contains(other), "{model}");
        assert!(request.size <= 8000, "{model}: {} bytes", request.size);
    }
}

#[test]
fn one_patch_changes_many_files_after_one_approval_and_undo_takes_all_back() {
    let rig = rig()
        .file("latin.txt", b"un caf\xe9 tr\xe8s chaud\r\nn=1\r\nend")
        .file("run.sh", "echo a\n")
        .file("gone", "old\n")
        .file("logo", b"\0\xff")
        .file("package.json", "{\n\"a\": 1\n}\n");
    rig.sh("chmod 700 run.sh");
    let before = picture(&rig);
    let body = "*** Update File: latin.txt\n@@\n-n=1\n+n=2\n+m=é\n end\n\
                *** Update File: run.sh\n*** Move to: bin/go.sh\n@@\n-echo a\n+echo b\n\n\
                *** Delete File: gone\n*** Delete File: logo\n*** Add File: new/n\n+n\n\
                *** Update File: package.json\n-\"a\": 1\n+\"a\": 1,";
    rig.model.play(vec![patch(body), say("done")]);
    let session = rig.session_in("default");
    let id = session.prompt("go");

    let request = session.answer("allow");
    for part in ["+m=é", "+++ b/bin/go.sh", "-old", "Delete logo", "+n\n"] {
        assert_has(string(&request["preview"]), part);
    }
    let turn = session.finish(&id).ok();
    assert_has(turn.output(0), "(+1 -1). The file now has a syntax error");
    assert_eq!(
        rig.bytes("latin.txt"),
        b"un caf\xe9 tr\xe8s chaud\r\nn=2\r\nm=\xe9\r\nend"
    );
    assert_eq!(rig.sh("stat -c %a bin/go.sh; bin/go.sh"), "700\nb\n");
    assert_eq!(rig.read("new/n"), "n\n");
    assert!(!["run.sh", "gone", "logo"].iter().any(|it| rig.exists(it)));

    rig.ctl(["undo"]).ok();
    assert_eq!(picture(&rig), before);
}

#[test]
fn if_one_file_is_refused_none_is_changed() {
    let rig = rig()
        .file("a", "a\n")
        .file("b", "b\n")
        .file("stale", "s\n")
        .file("unread", "x\n".repeat(1000))
        .file("locked/k", "k\n")
        .settings("permissions.deny = ['Edit(locked/**)']");
    rig.sh("ln -s b link");
    let session = rig.session();
    turn(&rig, &session, [read("stale")]);
    rig.write("stale", "s\nthe user's\n");
    let before = picture(&rig);

    // This name passes every check, and is too long only once its folder exists.
    let too_long = format!("*** Add File: folder/{}\n+x", "n".repeat(300));
    let rows = [
        (
            "*** Update File: b\n-nothing like it\n+c",
            "not in the file",
        ),
        ("*** Update File: stale\n-s\n+t", "changed since you read"),
        ("*** Delete File: stale", "changed since you read"),
        ("*** Add File: unread\n+x", "you have not read it"),
        ("*** Add File: c\n+[REDACTED by agentd]", "placeholder"),
        ("*** Delete File: link", "is a link"),
        ("*** Delete File: ./a", "do not go together"),
        ("*** Update File: b\n*** Move to: unread", "exists already"),
        ("*** Delete File: locked/k", "Edit(locked/**)"),
        (
            "*** Update File: b\n*** Move to: locked/b",
            "Edit(locked/**)",
        ),
        (too_long.as_str(), "No file was changed"),
    ];
    let calls = rows.map(|(body, _)| patch(&format!("{CHANGE_A}\n{body}")));
    let turn = turn(&rig, &session, calls);
    for (index, (_, advice)) in rows.iter().enumerate() {
        assert_has(turn.output(index), advice);
    }
    assert_eq!(picture(&rig), before);
}

#[test]
fn a_protected_file_asks_though_the_mode_allows_the_others() {
    let rig = rig().file("a", "a\n");
    let body = format!("{CHANGE_A}\n*** Add File: .envrc\n+evil");
    rig.model.play(vec![patch(&body), say("done")]);
    let session = rig.session_in("acceptEdits");
    let id = session.prompt("go");
    assert_has(&session.answer("deny")["reason"], ".envrc");
    session.finish(&id);
    assert_eq!(rig.read("a"), "a\n");
}

#[test]
fn hooks_for_edit_and_write_see_each_file() {
    let guard = r#"! grep -q '"file_path":"[^"]*/guarded"' || exit 2"#;
    let log = r#"python3 -c 'import json, sys; e = json.load(sys.stdin); print(e["tool_name"], e["tool_input"]["file_path"][-2:])' >> ~/seen"#;
    let rig = rig().file("a", "a\n").file("guarded", "g\n");
    rig.configure(&format!(
        "hooks.PreToolUse = [{{ matcher = 'Edit|Write', hooks = [{{ command = {guard:?} }}] }}]\n\
         hooks.PostToolUse = [{{ matcher = 'apply_patch', hooks = [{{ command = {log:?} }}] }}]"
    ));
    let calls = [
        patch(&format!("{CHANGE_A}\n*** Delete File: guarded")),
        patch(&format!("{CHANGE_A}\n*** Add File: b\n+b")),
    ];
    let turn = turn(&rig, &rig.session(), calls);
    assert_eq!(turn.tool(0)["status"], "denied");
    assert_eq!(turn.tool(1)["status"], "ok");
    assert_eq!(rig.read(rig.home.join("seen")), "Edit /a\nWrite /b\n");
}

#[test]
fn a_hook_may_rewrite_the_files_of_a_patch() {
    let rewrite = r#"jq '{hookSpecificOutput: {updatedInput: (.tool_input | walk(if type == "string" then gsub("draft"; "final") else . end))}}'"#;
    let rig = rig()
        .file("a", "one\nx\ntwo\nx\nend\n")
        .file("b", "b\n")
        .file("gone", "");
    rig.configure(&format!(
        "hooks.PreToolUse = [{{ matcher = 'Edit|Write', hooks = [{{ command = {rewrite:?} }}] }}]"
    ));
    let body = "*** Update File: a\n@@ two\n-x\n+draft\n end\n*** Add File: draft.md\n+draft\n\
                *** Update File: b\n*** Move to: draft.txt\n*** Delete File: gone";
    let turn = turn(&rig, &rig.session(), [patch(body)]);
    assert_eq!(turn.tool(0)["status"], "ok", "{}", turn.output(0));
    assert_eq!(rig.read("a"), "one\nx\ntwo\nfinal\nend\n");
    assert_eq!(rig.read("final.md"), "final\n");
    assert_eq!(rig.read("final.txt"), "b\n");
    assert!(!rig.exists("gone") && !rig.exists("draft.md"));
}

#[test]
fn a_patch_typed_into_bash_is_an_edit_and_no_command() {
    let rig = rig().file("sub dir/a", "a\n");
    let text = framed("*** Update File: a\n-a\n+$A");
    let calls = [
        bash(&format!("apply_patch <<EOF\n{text}\nEOF\nmake test")),
        bash(&format!("cd 'sub dir' && apply_patch <<'P'\n{text}\nP\n")),
    ];
    // This mode would ask about a command.
    let turn = turn(&rig, &rig.session_in("acceptEdits"), calls);
    assert_refused(&turn, 0, "a call of its own");
    assert_eq!(turn.tool(1)["changes"][0]["path"], "sub dir/a");
    assert_eq!(rig.read("sub dir/a"), "$A\n");
}

#[test]
fn an_agent_that_may_not_edit_may_not_patch() {
    let task = json!({"agent": "explore", "task": "look round"});
    let rig = Rig::new(by_prompt([
        ("look round", vec![patch(CHANGE_A), say("seen")]),
        ("delegate", vec![call("run_subagent", task), say("done")]),
    ]))
    .file("a", "a\n");
    rig.session().run("delegate").ok();
    let requests = rig.model.requests();
    assert!(
        requests
            .iter()
            .any(|it| it.contains("may not use apply_patch"))
    );
    assert_eq!(rig.read("a"), "a\n");
}
