//! What hosted providers refuse or insist on, and the requests that are changed for them.

use super::*;

/// Answers each request, unless `refusal` gives an error for its body.
fn strict(refusal: impl Fn(&Value) -> Option<Value> + Send + 'static) -> Script {
    script(move |request| match refusal(&request.body) {
        Some(error) => http(400, json!({"error": error})),
        None => say("Hi"),
    })
}

fn said(message: &str) -> Value {
    json!({"type": "invalid_request_error", "message": message})
}

#[test]
fn a_field_that_is_refused_is_left_out_from_then_on() {
    let unverified = json!({
        "message": "Your organization must be verified.",
        "param": "reasoning.summary",
        "code": "unsupported_value",
    });
    for (model, api, refused, error, kept) in [
        (
            "openai/gpt-6.2-sol",
            Api::Responses,
            "/reasoning/summary",
            unverified,
            "/reasoning/effort",
        ),
        (
            "openai/gpt-6.2-sol",
            Api::Responses,
            "/reasoning",
            said("Unknown parameter: 'reasoning'."),
            "/include",
        ),
        (
            "box/coder",
            Api::Chat,
            "/stream_options",
            said("Unrecognized request argument supplied: stream_options"),
            "/reasoning_effort",
        ),
        (
            "box/coder",
            Api::Chat,
            "/reasoning_effort",
            said("property 'reasoning_effort' is unsupported"),
            "/stream_options",
        ),
        (
            "azure/my-deployment",
            Api::Chat,
            "/max_tokens",
            said("'max_tokens' is not supported. Use 'max_completion_tokens' instead."),
            "/max_completion_tokens",
        ),
        (
            "box/claude-sonnet-5-6",
            Api::Anthropic,
            "/thinking/display",
            said("thinking.adaptive.display: Extra inputs are not permitted"),
            "/thinking/type",
        ),
        (
            "box/claude-sonnet-5-6",
            Api::Anthropic,
            "/cache_control",
            said("cache_control: Extra inputs are not permitted"),
            "/system/0/cache_control",
        ),
    ] {
        let script = strict(move |body| body.pointer(refused).map(|_| error.clone()));
        let rig = hosted(model, api, script);
        let run = || rig.session_with(json!({"effort": "high"})).run("hi").ok();
        run();
        let sent = rig.model.requests().len();
        run();
        assert_eq!(rig.model.requests().len(), sent + 1, "{refused}");
        let body = &rig.model.last_request().body;
        assert!(body.pointer(kept).is_some(), "{kept} is not in {body}");
        if refused == "/cache_control" {
            assert_has(&body["messages"], "cache_control");
        }
    }
}

#[test]
fn only_what_the_server_refuses_in_every_request_is_remembered() {
    let refusal = |body: &Value| {
        let field = body.get("stream_options");
        field.map(|_| said("Unknown field stream_options. Known fields: model, reasoning_effort"))
    };
    let rig = hosted("box/coder", Api::Chat, strict(refusal));
    let run = |rig: &Rig| rig.session_with(json!({"effort": "high"})).run("hi").ok();
    assert_has(warnings(&run(&rig)), "without the field reasoning_effort");
    run(&rig);
    assert_eq!(rig.model.requests().len(), 4);
    assert_eq!(rig.model.request(3).body["reasoning_effort"], "high");

    for (field, message) in [
        (
            "max_tokens",
            "`inputs` tokens + `max_tokens` must be <= 8193. Given: 3000 `inputs`",
        ),
        (
            "reasoning_effort",
            "The schema of this request cannot go with reasoning_effort.",
        ),
    ] {
        let refused = http(400, json!({"error": said(message)}));
        let rig = hosted("box/coder", Api::Chat, [refused, say("Hi"), say("Hi")]);
        run(&rig);
        run(&rig);
        let sent = [0, 1, 2].map(|index| rig.model.request(index).body[field].clone());
        assert!(sent[0] != sent[1] && sent[0] == sent[2], "{sent:?}");
    }
}

#[test]
fn body_removes_a_field_and_a_refusal_of_the_users_own_field_is_reported() {
    let refusal = |body: &Value| {
        body.get("prompt_cache_key")
            .map(|_| said("No prompt_cache_key."))
    };
    let rig = hosted("openai/gpt-6.2-sol", Api::Responses, strict(refusal));
    rig.configure(
        "models.'openai/gpt-6.2-sol'.body = { reasoning.summary = '<omit>', prompt_cache_key = 'a' }",
    );
    assert_has(failure(&rig.session().run("hi")), "No prompt_cache_key.");
    assert_eq!(rig.model.requests().len(), 1);
    assert_eq!(rig.model.request(0).body.get("reasoning"), None);
}

#[test]
fn a_reply_has_room_for_thinking_within_the_limit_that_a_server_names() {
    let refusal = |body: &Value| {
        let asked = body["max_tokens"].as_u64()?;
        (asked > 64_000).then(|| {
            said(&format!(
                "max_tokens: {asked} > 64000, which is the maximum"
            ))
        })
    };
    let rig = hosted("box/claude-sonnet-5-6", Api::Anthropic, strict(refusal));
    rig.session().run("hi").ok();
    let limits = [0, 1].map(|index| rig.model.request(index).body["max_tokens"].clone());
    assert_eq!(limits, [128_000, 64_000]);
}

#[test]
fn an_effort_that_the_model_lacks_becomes_the_nearest_and_the_user_is_told_once() {
    let refusal = |body: &Value| {
        let is_rare = body["reasoning_effort"] == "max" || body["reasoning_effort"] == "xhigh";
        is_rare.then(|| said("reasoning_effort should be 'low', 'medium' or 'high'"))
    };
    for (model, api, effort, pointer, sent, is_told) in [
        (
            "openai/gpt-6.2-sol",
            Api::Responses,
            "none",
            "/reasoning/effort",
            "low",
            true,
        ),
        (
            "openai/gpt-5.5",
            Api::Responses,
            "max",
            "/reasoning/effort",
            "xhigh",
            false,
        ),
        (
            "box/claude-next",
            Api::Anthropic,
            "max",
            "/output_config/effort",
            "medium",
            true,
        ),
        (
            "box/coder",
            Api::Chat,
            "max",
            "/reasoning_effort",
            "high",
            true,
        ),
        (
            "deepseek/deepseek-flash",
            Api::Chat,
            "none",
            "/thinking/type",
            "disabled",
            false,
        ),
    ] {
        let rig = hosted(model, api, strict(refusal));
        let [yes, no] = [true, false].map(|supported| json!({"supported": supported}));
        let levels = json!({"supported": true, "low": yes, "medium": yes, "high": no, "max": no});
        let described = json!({"capabilities": {"effort": levels}});
        rig.model
            .route("/v1/models/claude-next", http(200, described));

        let session = rig.session_with(json!({"effort": effort}));
        let told = warnings(&session.run("hi").ok());
        assert_eq!(
            told.contains(&format!("so it gets {sent}")),
            is_told,
            "{model}: {told}"
        );
        assert_eq!(warnings(&session.run("again").ok()), "");
        assert_eq!(
            rig.model.last_request().body.pointer(pointer),
            Some(&json!(sent))
        );
        if api == Api::Anthropic {
            let shown = rig.ctl(["model", "show", "--json"]).ok().json();
            assert_eq!(shown["efforts"], json!(["low", "medium"]));
        }
    }
}

#[test]
fn deepseek_and_gemini_take_a_history_that_another_model_began() {
    let reasoning = (
        "/reasoning_content",
        "The reasoning_content must be passed back.",
    );
    let signature = (
        "/tool_calls/0/extra_content/google/thought_signature",
        "Function call is missing a thought_signature.",
    );
    // The last two hide their kind, which is then learnt from their refusal.
    for (model, (wanted, message), is_known) in [
        ("deepseek/deepseek-flash", reasoning, true),
        ("gemini/gemini-3.8-flash", signature, true),
        ("box/coder", reasoning, false),
        ("box/coder", signature, false),
    ] {
        let rig = hosted(model, Api::Chat, [bash("true"), say("Done.")]);
        let session =
            rig.session_with(json!({"model": "scripted/coder", "permissionMode": "auto"}));
        session.run("hi").ok();
        assert_lacks(&rig.model.request(1).body["messages"], "_content");

        rig.model.play(strict(move |body| {
            let mut replies = list(&body["messages"]);
            replies.retain(|it| it["tool_calls"].is_array());
            let lacks = replies.iter().any(|it| it.pointer(wanted).is_none());
            lacks.then(|| said(message))
        }));
        session.call("session/update", json!({"model": model}));
        session.run("again").ok();
        assert_eq!(rig.model.requests().len() == 3, is_known, "{model}");
    }
}

#[test]
fn a_spend_limit_is_not_retried_and_a_refusal_keeps_its_explanation() {
    let details = json!({"error_code": "enforced_spend_limit_reached"});
    let error = json!({"type": "rate_limit_error", "message": "No.", "details": details});
    let rig = Rig::new([http(429, json!({"error": error}))]).api(Api::Anthropic);
    let session = rig.session();
    session.prompt("hi");
    assert_has(session.wait("turn.paused"), "quota is used up");
    assert_eq!(rig.model.requests().len(), 1);

    let details = json!({"category": "cyber", "explanation": "This looks like malware."});
    let delta = json!({"stop_reason": "refusal", "stop_details": details});
    let refusal = events(&[
        json!({"type": "message_delta", "delta": delta}),
        json!({"type": "message_stop"}),
    ]);
    let rig = Rig::new([refusal]).api(Api::Anthropic);
    assert_has(
        failure(&rig.session().run("hi")),
        "looks like malware. (Policy: cyber.)",
    );
}

#[test]
fn an_image_that_is_refused_inside_a_stream_does_not_spoil_the_session() {
    let response = json!({"error": {"code": "invalid_image", "message": "Unreadable."}});
    let failed = events(&[json!({"type": "response.failed", "response": response})]);
    let rig = Rig::new([failed, say("I see nothing."), say("Still here.")]).api(Api::Responses);
    let session = rig.session();
    run_with_image(&session).ok();
    session.run("again").ok();
    assert_lacks(&rig.model.request(2).body, PNG);
}

#[test]
fn a_failure_of_the_models_api_is_not_kept_and_shrinks_no_window() {
    let rig = hosted("box/next", Api::Anthropic, strict(|_| None));
    let answer = |reply| rig.model.route("/v1/models/next", reply);
    let window = || rig.ctl(["model", "show", "--json"]).ok().json()["contextWindow"].clone();
    answer(http_error(429, "Slow down."));
    assert_ne!(window(), 900_000);
    answer(http(200, json!({"max_input_tokens": 900_000})));
    assert_eq!(window(), 900_000);

    let session = rig.session();
    session.run("hi").ok();
    answer(http_error(500, "Broken."));
    rig.restart();
    let turn = rig.attach(&session.id).run("again").ok();
    assert_eq!(turn.all("model.selected").len(), 0);
}

#[test]
fn all_pages_of_the_models_api_are_listed() {
    let rig = Rig::new([]).api(Api::Anthropic).settings("discover = []");
    let page = |id, more| {
        http(
            200,
            json!({"data": [{"id": id}], "last_id": id, "has_more": more}),
        )
    };
    rig.model.route("/v1/models", page("one", true));
    rig.model
        .route("/v1/models?after_id=one", page("two", false));
    let listed = rig.ctl(["model", "list", "--json"]).ok().json();
    assert_eq!(listed["providers"][0]["models"], json!(["one", "two"]));
}

#[test]
fn the_cache_lasts_an_hour_where_a_wait_is_likely_and_that_has_its_price() {
    let lifetimes = |rig: &Rig| -> Vec<Value> {
        let requests = rig.model.requests();
        let marks = requests.iter().map(|it| {
            assert_eq!(it.body["system"][0]["cache_control"]["ttl"], "1h");
            it.body["cache_control"]["ttl"].clone()
        });
        marks.collect()
    };
    let job = json!({"command": "sleep 600", "background": true});
    let rig = Rig::new([bash("true"), call("bash", job), say("Started.")]).api(Api::Anthropic);
    rig.session().run("hi").ok();
    assert_eq!(json!(lifetimes(&rig)), json!([null, null, "1h"]));

    let rig = Rig::new([bash("true"), say("Done.")])
        .api(Api::Anthropic)
        .settings("permissions.ask = ['Bash(true)']");
    let session = rig.session_in("acceptEdits");
    let turn = session.prompt("hi");
    session.answer("allow");
    session.finish(&turn).ok();
    assert_eq!(json!(lifetimes(&rig)), json!([null, "1h"]));

    let usage = json!({
        "cache_creation_input_tokens": 3000,
        "cache_creation": {"ephemeral_1h_input_tokens": 1000, "ephemeral_5m_input_tokens": 2000},
    });
    let reply = events(&[
        json!({"type": "message_start", "message": {"usage": usage}}),
        json!({"type": "content_block_start", "content_block": {"type": "text", "text": "Hi"}}),
        json!({"type": "message_stop"}),
    ]);
    let rig = Rig::new([reply])
        .api(Api::Anthropic)
        .settings("models.'scripted/coder'.price = { input = 4, output = 0, cache_write = 5 }");
    let turn = rig.session_in("default").run("hi").ok();
    assert_eq!(lifetimes(&rig), ["1h"]);
    assert_costs(&turn.finished["usage"], 0.008 + 0.010);
}
