//! What each API is sent, and what is made of its replies.

use super::*;

#[test]
fn a_turn_reads_edits_tests_and_answers_over_each_api() {
    for api in Api::ALL {
        let calls = mending_calls()
            .map(|(tool, arguments)| think("Next.").say("On it.").call(tool, arguments));
        let rig =
            broken_project([calls.as_slice(), &[say("It adds ").say("now.")]].concat()).api(api);
        let ran = rig
            .ctl(["run", "--mode", "bypassPermissions", "fix the failing test"])
            .ok();
        assert_has(&ran.stdout, "It adds now.");
        assert_eq!(rig.read("sum.sh"), "echo $(($1 + $2))\n", "{api:?}");
        let last = rig.model.request(3);
        assert_eq!(last.api, Some(api));
        assert_eq!(last.texts(Role::Assistant), ["On it."; 3], "{api:?}");
        assert_has(last.results()[0], "$1 - $2");
        assert_has(last.results()[2], "passed");
        assert_eq!(rig.model.requests().len(), 4, "{api:?}");
    }
}

#[test]
fn usage_and_cost_count_cached_tokens() {
    for api in [Api::Chat, Api::Responses, Api::Anthropic] {
        let rig = Rig::new([say("Hi").usage(3000, 2000, 100)])
            .api(api)
            .settings("models.'scripted/coder'.price = { input = 4, output = 20, cache_read = 1 }");
        let usage = json!({"inputTokens": 3000, "outputTokens": 100, "cacheReadTokens": 2000, "cost": 0.008});
        assert_eq!(
            rig.session().run("hi").ok().finished["usage"],
            usage,
            "{api:?}"
        );
    }
}

#[test]
fn effort_limits_caching_and_extra_fields_take_each_apis_form() {
    for (api, expected) in [
        (
            Api::Chat,
            json!({"/reasoning_effort": "high", "/max_tokens": 3000, "/stream_options/include_usage": true}),
        ),
        (
            Api::Responses,
            json!({"/reasoning/effort": "high", "/max_output_tokens": 3000, "/store": false}),
        ),
        (
            Api::Anthropic,
            json!({"/output_config/effort": "high", "/max_tokens": 3000, "/cache_control/type": "ephemeral"}),
        ),
        (
            Api::Ollama,
            json!({"/think": true, "/options/num_predict": 3000, "/options/num_ctx": 200_000}),
        ),
    ] {
        let settings =
            "models.'scripted/coder' = { max_output = 3000, body = { options = { seed = 7 } } }";
        let rig = Rig::new([say("Hi")]).api(api).settings(settings);
        rig.session_with(json!({"effort": "high"})).run("hi").ok();
        let body = &rig.model.request(0).body;
        for (pointer, value) in expected.as_object().unwrap() {
            assert_eq!(body.pointer(pointer), Some(value), "{api:?} {pointer}");
        }
        assert_eq!(
            (&body["model"], &body["options"]["seed"]),
            (&json!("coder"), &json!(7))
        );
        assert_eq!(body["prompt_cache_key"].is_string(), api == Api::Responses);
    }
}

#[test]
fn the_next_request_is_shown_as_it_is_then_sent() {
    for mode in ["native", "json"] {
        let answer = || say(r#"{"tool":"answer","arguments":{"text":"Hi"}}"#);
        let rig = Rig::new([answer(), answer()])
            .settings(&format!("models.'scripted/coder'.tool_mode = '{mode}'"));
        let session = rig.session();
        session.run("hi").ok();
        let shown = session.call("session/context", json!({"request": true}));
        session.run("Continue.").ok();
        assert_eq!(shown["request"], rig.model.request(1).body, "{mode}");
    }
}

#[test]
fn the_reply_is_limited_to_what_is_left_of_the_window() {
    let rig = Rig::new([say("Hi")])
        .window(20_000)
        .settings("models.'scripted/coder'.max_output = 64000");
    rig.session().run(&"word ".repeat(4000)).ok();
    let most = rig.model.request(0).body["max_tokens"].as_u64().unwrap();
    assert!((10_000..15_000).contains(&most), "{most}");
}

#[test]
fn an_image_with_no_text_reaches_each_api_without_an_empty_block() {
    let url = format!("data:image/png;base64,{PNG}");
    for (api, expected) in [
        (
            Api::Chat,
            json!({"type": "image_url", "image_url": {"url": url}}),
        ),
        (
            Api::Responses,
            json!({"type": "input_image", "image_url": url, "detail": "auto"}),
        ),
        (
            Api::Anthropic,
            json!({"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PNG}}),
        ),
        (Api::Ollama, json!([PNG])),
    ] {
        let rig = Rig::new([say("A dot."), say("I cannot see it.")]).api(api);
        let session = rig.session();
        let image = json!({"type": "image", "mediaType": "image/png", "data": PNG});
        let accepted = session.call(
            "session/prompt",
            json!({"text": "", "attachments": [image]}),
        );
        session.finish(&string(&accepted["turnId"])).ok();
        assert_has(&rig.model.request(0).body, &expected.to_string());
        assert_lacks(&rig.model.request(0).body, r#""text":"""#);

        rig.configure("models.'scripted/coder'.images = false");
        session.run("again").ok();
        assert_lacks(&rig.model.request(1).body, PNG);
        assert_has(rig.model.request(1).text(), "cannot see it.)");
    }
}

#[test]
fn an_image_that_the_provider_refuses_does_not_spoil_the_session() {
    let rig = Rig::new([
        http_error(400, "Could not process image"),
        say("I see nothing."),
        say("Still here."),
    ]);
    let session = rig.session();
    let image = json!({"type": "image", "mediaType": "image/png", "data": PNG});
    let accepted = session.call(
        "session/prompt",
        json!({"text": "look", "attachments": [image]}),
    );
    assert_has(
        warnings(&session.finish(&string(&accepted["turnId"])).ok()),
        "refused the images",
    );
    session.run("again").ok();
    let sent: Vec<_> = rig
        .model
        .requests()
        .iter()
        .map(|request| request.body.to_string().contains(PNG))
        .collect();
    assert_eq!(sent, [true, false, false]);
}

#[test]
fn the_key_and_headers_follow_the_providers_settings() {
    let rig = Rig::new([say("One"), say("Two")])
        .api(Api::Anthropic)
        .env("MY_KEY", "key-for-the-test")
        .settings("providers.scripted.api_key_env = 'MY_KEY'");
    let session = rig.session();
    session.run("hi").ok();
    let headers = &rig.model.request(0).headers;
    assert_eq!(headers["authorization"], "Bearer key-for-the-test");
    assert_eq!(headers["anthropic-version"], "2026-10-21");

    rig.configure(
        "providers.scripted = { api_key_header = 'x-api-key', headers.anthropic-version = \
         '2023-06-01' }",
    );
    session.run("hi").ok();
    let headers = &rig.model.request(1).headers;
    assert_eq!(headers["x-api-key"], "key-for-the-test");
    assert_eq!(headers["anthropic-version"], "2023-06-01");
    assert!(!headers.contains_key("authorization"));
}

#[test]
fn requests_queue_for_a_provider_that_takes_one_at_a_time() {
    let gate = Gate::new();
    let rig = Rig::new([say("First").hold(&gate), say("Third")])
        .settings("providers.scripted.max_concurrent = 1");
    let [first, second, third] = [(); 3].map(|()| rig.session());
    let running = first.prompt("first");
    gate.reached();
    let [dropped, queued] = [(&second, "second"), (&third, "third")].map(|(session, text)| {
        let turn = session.prompt(text);
        session.wait("model.selected");
        turn
    });
    second.call("session/cancel", json!({}));
    assert_eq!(second.finish(&dropped).status(), "cancelled");
    assert_eq!(rig.model.requests().len(), 1);
    gate.open();
    first.finish(&running).ok();
    assert_eq!(third.finish(&queued).ok().answer(), "Third");
}
