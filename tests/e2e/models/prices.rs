//! The built-in prices, refreshing them, and the costs that servers report.

use axum::Router;
use axum::routing::get;

use crate::harness::*;

fn show(rig: &Rig, model: &str) -> Value {
    rig.ctl(["model", "show", model, "--json"]).ok().json()
}

fn cost_of_a_turn(rig: &Rig) -> Value {
    let session = rig.session();
    session.prompt("hi");
    session.wait("turn.finished")["usage"]["cost"].clone()
}

#[test]
fn the_default_models_have_prices_and_keep_to_a_budget() {
    for name in ["anthropic", "openai", "openrouter", "gemini", "deepseek"] {
        let rig = Rig::new([say("Hello").usage(1000, 0, 1000)]);
        rig.configure(&rig.model.provider(name, Api::Chat));
        rig.configure("providers.deepseek.api_key_env = 'DEEPSEEK_API_KEY'");
        let rig = rig.env("DEEPSEEK_API_KEY", "key-for-the-test");
        let shown = show(&rig, name);
        assert!(shown["contextWindow"].as_u64() > Some(500_000), "{shown}");
        assert!(shown["maxOutput"].as_u64() > Some(64_000), "{shown}");
        rig.ctl(["run", "--model", name, "--max-cost", "5", "hi"])
            .ok();
        let stats = rig.ctl(["stats", "--json"]).ok().json();
        assert!(stats["total"]["usage"]["cost"].as_f64() > Some(0.0));
    }
}

#[test]
fn a_refresh_brings_new_figures_that_outlast_a_restart_and_a_failed_refresh() {
    let tiered = json!({"base": 3, "tiers": [{"start": 1000, "price": 6}]});
    let prices = json!([{"id": "anthropic", "models": [{
        "id": "claude-next-9",
        "match": {"or": [{"equals": "claude-9-next"}]},
        "prices": [
            {"prices": {"input_mtok": 1, "output_mtok": 1}},
            {"constraint": {"start_date": "2020-01-01"},
             "prices": {"input_mtok": tiered, "output_mtok": 7}},
            {"constraint": {"start_date": "2999-01-01"},
             "prices": {"input_mtok": 99, "output_mtok": 99}},
        ],
    }]}]);
    let limits = json!({
        "sample_spec": {"max_input_tokens": "explained in words"},
        "claude-next-9": {"max_input_tokens": 300_000, "max_output_tokens": 9000},
    });
    let server = Server::start(
        Router::new()
            .route("/prices", get(prices.to_string()))
            .route("/limits", get(limits.to_string()))
            .route("/empty", get("[]")),
    );
    let model = "scripted/claude-9-next-20301201";
    let rig =
        Rig::new([say("Hello").usage(1_000_000, 0, 0)]).settings(&format!("model = '{model}'"));
    let refresh = |route: &str| {
        let prices = format!("{}/{route}", server.url);
        let limits = format!("{}/limits", server.url);
        rig.ctl(["model", "refresh", "--prices", &prices, "--limits", &limits])
    };
    let figures = || {
        let shown = show(&rig, model);
        json!(["inputPrice", "outputPrice", "contextWindow", "maxOutput"].map(|key| &shown[key]))
    };

    assert_eq!(figures(), json!([null, null, 200_000, 32_000]));
    assert_has(refresh("prices").ok().stdout, "2 models");
    assert_eq!(figures(), json!([3.0, 7.0, 300_000, 9000]));
    for (route, why) in [
        ("gone", "404"),
        ("empty", "no well-known"),
        ("limits", "form"),
    ] {
        assert_has(refresh(route).exits(1).stderr, why);
    }
    rig.restart();
    assert_eq!(figures(), json!([3.0, 7.0, 300_000, 9000]));
    assert_eq!(cost_of_a_turn(&rig), 6.0);
    assert!(show(&rig, "scripted/gpt-6.2-sol")["inputPrice"].is_number());
}

#[test]
fn what_a_gateway_passes_to_the_users_own_key_is_counted_once() {
    for (is_byok, cost, total) in [(true, 0.25, 2.25), (false, 2.0, 2.0)] {
        let chunk = json!({
            "choices": [{"delta": {"content": "Hello"}, "finish_reason": "stop"}],
            "usage": {
                "prompt_tokens": 9,
                "completion_tokens": 1,
                "cost": cost,
                "is_byok": is_byok,
                "cost_details": {"upstream_inference_cost": 2.0},
            },
        });
        let rig = Rig::new([raw(format!("data: {chunk}\n\ndata: [DONE]\n\n"))]).api(Api::Chat);
        assert_eq!(cost_of_a_turn(&rig), total);
    }
}

#[test]
fn what_a_reply_had_used_when_it_broke_off_is_counted() {
    let replies = [say("Hel").cut(), say("Hello")].map(|reply| reply.usage(1_000_000, 0, 0));
    let rig = Rig::new(replies)
        .api(Api::Anthropic)
        .settings("models.'scripted/coder'.price = { input = 1.0, output = 0.0 }");
    rig.ctl(["run", "hi"]).ok();
    assert_has(rig.ctl(["stats"]).ok().stdout, "$2.00");
}

#[test]
fn what_a_reply_had_used_when_it_was_cancelled_is_counted() {
    // Only the first of these reports tokens before the end.
    for api in [Api::Anthropic, Api::Chat] {
        let gate = Gate::new();
        let rig = Rig::new([say("A long answer begins here.").hold(&gate)])
            .api(api)
            .settings("models.'scripted/coder'.price = { input = 1.0, output = 5.0 }");
        let session = rig.session();
        let turn = session.prompt("hi");
        session.wait("message.delta");
        session.call("session/cancel", json!({}));
        session.finish(&turn);
        let total = &rig.ctl(["stats", "--json"]).ok().json()["total"];
        assert_eq!(total["calls"], 1);
        assert!(total["usage"]["cost"].as_f64() > Some(0.0));
    }
}
