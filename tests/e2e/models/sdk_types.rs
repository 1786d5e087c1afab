//! The requests of whole turns, held against the types of the official SDKs.

use super::*;

const MODELS: [(&str, Api); 4] = [
    ("anthropic/claude-sonnet-5-6", Api::Anthropic),
    ("anthropic/claude-haiku-4-5", Api::Anthropic),
    ("openai/gpt-6.2-sol", Api::Responses),
    ("openai/gpt-6.2-sol", Api::Chat),
];

#[test]
fn the_requests_of_turns_with_tools_fit_the_types_and_wrong_ones_do_not() {
    for (model, api) in MODELS {
        // OpenAI's Chat Completions sends no reasoning.
        let start = || {
            if api == Api::Chat {
                reply()
            } else {
                think("Next.")
            }
        };
        let rig = hosted(
            model,
            api,
            [
                start()
                    .say("On it.")
                    .call("read_file", json!({"path": "missing"}))
                    .call("read_file", json!({"path": "a.txt"})),
                start().call("write_file", json!({"path": "b.txt", "content": "b"})),
                say("Done."),
                call("web_search", json!({"query": "b"})),
                say("Nothing was found."),
                say("That is all."),
            ],
        )
        .file("a.txt", "a")
        .settings("permissions.allow = ['Edit', 'WebSearch']");
        let session = rig.session_with(json!({"effort": "max", "permissionMode": "default"}));
        run_with_image(&session).ok();
        session.run("search").ok();
        let requests = rig.model.requests();
        assert_eq!(requests.len(), if api == Api::Chat { 5 } else { 6 });

        let mut bodies: Vec<_> = requests.iter().map(|it| it.body.clone()).collect();
        let history = if api == Api::Responses {
            "input"
        } else {
            "messages"
        };
        let mut wrong = bodies[2].clone();
        wrong["made_up"] = json!(1);
        wrong[history][1]["made_up"] = json!(1);
        wrong["stream"] = json!("yes");
        wrong["tools"][0]["type"] = json!("made_up");
        wrong[history][0].as_object_mut().unwrap().remove("content");
        bodies.push(wrong);

        let checker = python(&rig, "sdk_types.py").args([api.name()]);
        let mut faults = list(&checker.pipe(json!(bodies).to_string()).ok().json());
        let of_wrong = faults.pop().unwrap();
        assert_eq!(faults, vec![json!([]); requests.len()], "{model} {api:?}");
        for fault in [
            "\"/made_up: unknown field",
            "/1/made_up: unknown field",
            "/stream: ",
            "/tools/0/",
            "/0/content: missing",
        ] {
            assert_has(&of_wrong, fault);
        }
    }
}
