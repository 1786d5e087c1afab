//! The pickers for the mode, the model and the effort, and the usage that the editor shows.

use super::Editor;
use crate::harness::*;

/// Each picker's category, current value and choices.
fn summary(message: &Value) -> Vec<String> {
    let describe = |picker: &Value| {
        let choices = list(&picker["options"]);
        let choices: Vec<_> = choices.iter().map(|it| string(&it["value"])).collect();
        let [category, current] = ["category", "currentValue"].map(|key| string(&picker[key]));
        format!("{category}={current} of {}", choices.join(" "))
    };
    list(&message["configOptions"])
        .iter()
        .map(describe)
        .collect()
}

#[test]
fn the_pickers_change_the_session_and_follow_other_clients() {
    let rig = Rig::new([say("One."), say("Two.")])
        .settings("models.'scripted/gpt-4o' = { context_window = 100000 }");
    rig.model.describe("listed", 50_000, &["tools"]);
    let mut editor = Editor::start(&rig, &[]);
    let new = json!({"cwd": rig.project, "mcpServers": []});
    editor.session = string(&editor.remote.call("session/new", new)["sessionId"]);
    let choose = |id, value| {
        let choice = json!({"configId": id, "value": value});
        summary(&editor.call("session/set_config_option", choice))
    };

    // The providers' models come with the session, or in an update if they are late.
    eventually("the provider's models", || {
        choose("mode", "acceptEdits")[1].ends_with("scripted/listed")
    });
    assert_eq!(
        choose("effort", "high"),
        [
            "mode=acceptEdits of default acceptEdits plan dontAsk auto bypassPermissions",
            "model=scripted/coder of scripted/coder scripted/gpt-4o scripted/listed",
            "thought_level=high of default none low medium high max",
        ]
    );
    editor.run("first");
    assert_eq!(rig.model.request(0).body["reasoning_effort"], "high");
    assert_has(&choose("effort", "default")[2], "=default");
    editor.run("second");
    assert_eq!(rig.model.request(1).body["reasoning_effort"], Value::Null);

    for (id, value) in [("model", "nobody/x"), ("effort", "hard"), ("speed", "fast")] {
        let choice = json!({"sessionId": editor.session, "configId": id, "value": value});
        editor.remote.refused("session/set_config_option", choice);
    }
    assert_eq!(
        choose("model", "scripted/gpt-4o").len(),
        2,
        "that model does not think"
    );

    rig.ctl([
        "session",
        "set",
        "--model",
        "scripted/listed",
        "--effort",
        "low",
    ])
    .ok();
    let update = editor.wait_ever("the other client's choice", |it| {
        it["type"] == "config_option_update" && summary(it)[1].contains("=scripted/listed")
    });
    let other = Editor::start(&rig, &[]);
    let load = json!({"sessionId": editor.session, "cwd": rig.project, "mcpServers": []});
    let loaded = summary(&other.remote.call("session/load", load));
    assert_has(&loaded[1], "=scripted/listed");
    assert_eq!(loaded[2], summary(&update)[2]);
    assert_has(&loaded[2], "=low");
}

#[test]
fn usage_has_the_window_and_the_cost_with_subagents_and_comes_again_on_loading() {
    let delegate = call("run_subagent", json!({"task": "CHILD", "agent": "explore"}));
    let rig = Rig::new(by_prompt([
        (
            "PARENT",
            vec![delegate.usage(1000, 0, 0), say("Done.").usage(2000, 0, 50)],
        ),
        ("CHILD", vec![say("Found.").usage(5000, 0, 0)]),
    ]))
    .settings("models.'scripted/coder'.price = { input = 250.0, output = 0.0 }");
    let editor = Editor::open(&rig, "default");
    editor.run("PARENT");

    for editor in [&editor, &Editor::load(&rig, &editor.session)] {
        let usage = editor.wait_ever("the last usage", |it| it["used"] == 2050);
        assert_eq!(usage["size"], 200_000);
        assert_eq!(usage["cost"], json!({"amount": 2, "currency": "USD"}));
    }
}
