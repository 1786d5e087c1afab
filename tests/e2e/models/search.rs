//! `web_search`, through each provider's own search.

use super::*;

const PAGE: &str = "https://docs.test/guide";

fn search() -> Reply {
    call("web_search", json!({"query": "okapi release notes"})).usage(0, 0, 0)
}

fn done() -> Reply {
    say("Done.").usage(0, 0, 0)
}

/// Anthropic's reply after two searches, with a thousand tokens of input.
fn found_by_anthropic() -> Reply {
    let block = |block| json!({"type": "content_block_start", "content_block": block});
    let pages = json!([{"type": "web_search_result", "url": PAGE, "title": "Guide"}]);
    let usage = json!({"input_tokens": 1000, "server_tool_use": {"web_search_requests": 2}});
    events(&[
        block(json!({"type": "server_tool_use", "name": "web_search", "input": {}})),
        block(json!({"type": "web_search_tool_result", "content": pages})),
        block(json!({"type": "text", "text": "Version 9 is out."})),
        json!({"type": "message_delta", "usage": usage}),
        json!({"type": "message_stop"}),
    ])
}

#[test]
fn each_provider_searches_in_its_own_way_and_the_cost_is_counted() {
    let page = json!({"url": PAGE, "title": "Guide"});
    let text = json!({"type": "output_text", "text": "Version 9 is out.", "annotations": [page]});
    let output = json!([
        {"type": "web_search_call", "status": "completed", "action": {"type": "search"}},
        {"type": "web_search_call", "status": "completed", "action": {"type": "open_page"}},
        {"type": "message", "content": [text]},
    ]);
    let response = json!({"output": output, "usage": {"input_tokens": 1000}});
    let of_openai = events(&[json!({"type": "response.completed", "response": response})]);
    let delta = json!({"content": "Version 9 is out.", "annotations": [{"url_citation": page}]});
    let choices = json!([{"delta": delta, "finish_reason": "stop"}]);
    let of_openrouter = events(&[json!({"choices": choices, "usage": {"cost": 0.03}})]);
    let grounding = json!({
        "webSearchQueries": ["okapi"],
        "groundingChunks": [{"web": {"uri": PAGE, "title": "Guide"}}],
    });
    let content = json!({"parts": [{"text": "Version 9 is out."}]});
    let of_google = json!({
        "candidates": [{"content": content, "groundingMetadata": grounding}],
        "usageMetadata": {"promptTokenCount": 1000},
    });

    for (model, api, found, sent, cost) in [
        (
            "anthropic/claude-sonnet-5-6",
            Api::Anthropic,
            Some(found_by_anthropic()),
            "web_search_20250305",
            0.022,
        ),
        (
            "openai/gpt-6.2-sol",
            Api::Responses,
            Some(of_openai),
            r#""type":"web_search""#,
            0.012,
        ),
        (
            "openrouter/anthropic/claude-sonnet-5.6",
            Api::Chat,
            Some(of_openrouter),
            "plugins",
            0.03,
        ),
        (
            "gemini/gemini-3.5-flash",
            Api::Chat,
            None,
            "googleSearch",
            0.0155,
        ),
    ] {
        let is_google = found.is_none();
        let replies = [Some(search()), found, Some(done())].into_iter().flatten();
        let rig = hosted(model, api, Vec::from_iter(replies))
            .settings("providers.gemini.api_key_env = 'GEMINI_API_KEY'")
            .env("GEMINI_API_KEY", "key-for-the-test");
        let route = "/v1/models/gemini-3.5-flash:generateContent";
        rig.model.route(route, http(200, of_google.clone()));

        let turn = rig.session().run("a private prompt").ok();
        assert_eq!(
            turn.output(0),
            format!("Version 9 is out.\n\nPages:\n- {PAGE} Guide")
        );
        assert_costs(&turn.finished["usage"], cost);
        assert_costs(
            &rig.ctl(["stats", "--json"]).ok().json()["total"]["usage"],
            cost,
        );

        let request = if is_google {
            let request = rig
                .model
                .probes()
                .into_iter()
                .find(|it| it.path == route)
                .unwrap();
            assert_eq!(request.headers["x-goog-api-key"], "key-for-the-test");
            request
        } else {
            rig.model.request(1)
        };
        assert_has(&request.body, sent);
        assert_has(&request.body, "okapi release notes");
        assert_lacks(&request.body, "a private prompt");
    }
}

#[test]
fn a_search_keeps_the_users_plugins_and_says_if_its_report_is_cut() {
    let delta = json!({"content": "Version", "annotations": [{"url_citation": {"url": PAGE}}]});
    let found = events(&[json!({"choices": [{"delta": delta, "finish_reason": "length"}]})]);
    let rig = hosted("openrouter/coder", Api::Chat, [search(), found, done()]);
    rig.configure("models.'openrouter/coder'.body.plugins = [{ id = 'web', max_results = 2 }]");
    assert_has(rig.session().run("go").ok().output(0), "cut off");
    assert_eq!(
        rig.model.request(1).body["plugins"],
        json!([{"id": "web", "max_results": 2}])
    );
}

#[test]
fn gemini_2_bills_one_search_however_many_queries_it_makes() {
    let rig = hosted("gemini/gemini-2.5-pro", Api::Chat, [search(), done()]);
    let grounding = json!({"webSearchQueries": ["okapi", "okapi 9"]});
    let found = json!({"candidates": [{"groundingMetadata": grounding}]});
    rig.model.route(
        "/v1/models/gemini-2.5-pro:generateContent",
        http(200, found),
    );
    rig.configure(
        "models.'gemini/gemini-2.5-pro'.price = { input = 1, output = 1, searches = 35 }",
    );
    assert_costs(&rig.session().run("go").ok().finished["usage"], 0.035);
}

#[test]
fn a_search_asks_until_a_rule_decides() {
    let replies = [
        search(),
        found_by_anthropic(),
        search(),
        found_by_anthropic(),
        done(),
    ];
    let rig = hosted("anthropic/claude-sonnet-5-6", Api::Anthropic, replies);
    let session = rig.session_in("acceptEdits");
    let turn = session.prompt("go");
    assert_has(session.answer("always"), "okapi release notes");
    let turn = session.finish(&turn).ok();
    assert_eq!(turn.all("approval.requested").len(), 1);
    assert_has(turn.output(1), PAGE);

    rig.configure("permissions.deny = ['WebSearch']");
    rig.model.play([search(), done()]);
    assert_eq!(rig.session().run("go").ok().tool(0)["status"], "denied");
}

#[test]
fn a_local_model_searches_through_another_unless_the_session_is_local_only() {
    let remote = Model::start([found_by_anthropic(), say("I remember version 8.")]);
    let rig =
        Rig::new(by_step([search(), done()])).settings(&remote.provider("far", Api::Anthropic));
    assert_has(rig.session().run("go").ok().output(0), "web.search_model");

    rig.configure("web.search_model = 'far/claude-sonnet-5-6'");
    let params = json!({"localOnly": true, "permissionMode": "bypassPermissions"});
    assert_has(
        rig.session_with(params).run("go").ok().output(0),
        "local-only",
    );
    assert_lacks(rig.model.last_request().system(), "web_search");
    assert_eq!(remote.requests().len() + remote.probes().len(), 0);

    assert_has(rig.session().run("go").ok().output(0), PAGE);
    assert_has(rig.model.last_request().system(), "web_search");
    assert_has(rig.session().run("go").ok().output(0), "without searching");
}
