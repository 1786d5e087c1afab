//! Which model is used, and what is learnt about it. Every provider here points at the test's own
//! server.

use super::*;

/// No settings but the list of providers to try, and looking for servers allowed.
fn first_run(script: impl Into<Script>, providers: &[&str]) -> Rig {
    Rig::new(script)
        .without_settings()
        .env("AGENTD_DISCOVER", "")
        .settings(&format!("discover = {providers:?}"))
}

fn shown(rig: &Rig) -> Value {
    rig.ctl(["model", "show", "--json"]).ok().json()
}

#[test]
fn a_key_in_the_clients_shell_chooses_its_provider_in_a_daemon_that_is_running() {
    for (key, api, model) in [
        ("ANTHROPIC_API_KEY", Api::Anthropic, "anthropic/claude-"),
        ("ANTHROPIC_AUTH_TOKEN", Api::Anthropic, "anthropic/claude-"),
        ("OPENAI_API_KEY", Api::Responses, "openai/gpt-"),
        ("GEMINI_API_KEY", Api::Chat, "gemini/gemini-"),
        ("GOOGLE_API_KEY", Api::Chat, "gemini/gemini-"),
        ("DEEPSEEK_API_KEY", Api::Chat, "deepseek/deepseek-"),
        ("OPENROUTER_API_KEY", Api::Chat, "openrouter/anthropic/"),
    ] {
        let rig = Rig::new([say("Hello")]).without_settings();
        let url = rig.model.url().to_owned();
        let rig = rig
            .env("ANTHROPIC_BASE_URL", &url)
            .env("GOOGLE_GEMINI_BASE_URL", &url)
            .env("OPENAI_BASE_URL", format!("{url}/v1"));
        rig.configure(&format!(
            "providers.deepseek = {{ base_url = '{url}/v1', api_key_env = 'DEEPSEEK_API_KEY' }}"
        ));
        rig.configure(&format!(
            "providers.openrouter = {{ base_url = '{url}/v1', api_key_env = 'OPENROUTER_API_KEY' \
             }}"
        ));
        rig.start();
        let ran = rig
            .agentctl(["run", "hi"])
            .env(key, "key-for-the-test")
            .run()
            .ok();
        assert_has(&ran.stderr, model);
        assert_has(&ran.stderr, &format!("{key} is set"));
        let request = rig.model.request(0);
        assert_eq!(request.api, Some(api));
        let base = if model.starts_with("gemini") {
            "/v1beta/openai/"
        } else {
            "/v1/"
        };
        assert!(request.path.starts_with(base), "{}", request.path);
        assert_eq!(request.headers["authorization"], "Bearer key-for-the-test");
    }
}

#[test]
fn a_gateway_gets_its_token_and_not_the_key_for_anthropic() {
    let rig = Rig::new([say("Hello")]).without_settings();
    let url = rig.model.url().to_owned();
    let rig = rig
        .env("ANTHROPIC_BASE_URL", &url)
        .env("ANTHROPIC_API_KEY", "key-for-anthropic")
        .env("ANTHROPIC_AUTH_TOKEN", "token-for-the-gateway");
    rig.ctl(["run", "hi"]).ok();
    let request = rig.model.request(0);
    assert_eq!(
        request.headers["authorization"],
        "Bearer token-for-the-gateway"
    );
}

#[test]
fn a_server_of_your_own_that_is_named_after_a_model_does_not_get_the_vendors_key() {
    for (name, key) in [
        ("gemini", "GOOGLE_API_KEY"),
        ("deepseek", "DEEPSEEK_API_KEY"),
    ] {
        let rig = Rig::new([say("Hello")]).env(key, "key-for-the-vendor");
        rig.configure(&rig.model.provider(name, Api::Chat));
        rig.ctl(["run", "--model", name, "hi"]).ok();
        assert!(!rig.model.request(0).headers.contains_key("authorization"));
    }
}

#[test]
fn with_no_key_a_running_server_is_found_and_asked_about_its_model_once() {
    for (name, path) in [
        ("ollama", ""),
        ("llama-server", "/v1"),
        ("lm-studio", "/v1"),
    ] {
        let rig = first_run([say("One"), say("Two")], &["anthropic", name]);
        rig.configure(&format!(
            "providers.{name}.base_url = '{}{path}'",
            rig.model.url()
        ));
        rig.model
            .describe("found", 20_000, &["completion", "tools"]);
        let turn = rig.session().run("hi").ok();
        let selected = turn.all("model.selected")[0];
        assert_eq!(
            (&selected["model"], &selected["contextWindow"]),
            (&json!(format!("{name}/found")), &json!(20_000))
        );
        assert_has(&selected["reason"], rig.model.url());

        let probes = rig.model.probes().len();
        rig.session().run("hi").ok();
        assert_eq!(rig.model.probes().len(), probes);
    }
}

#[test]
fn with_no_model_the_ways_to_one_are_named_and_a_server_started_later_is_found() {
    let rig = first_run(
        [say("Hello")],
        &["anthropic", "openai", "openrouter", "ollama"],
    );
    let host = rig.model.url().replace("http://", "");
    let rig = rig.env("OLLAMA_HOST", &host);
    let ran = rig.ctl(["run", "hi"]).exits(2);
    for way in [
        "ANTHROPIC_API_KEY",
        "OPENAI_API_KEY",
        "OPENROUTER_API_KEY",
        "ollama",
        &host,
        "make run",
    ] {
        assert_has(&ran.stderr, way);
    }
    rig.model
        .describe("found", 20_000, &["completion", "tools"]);
    assert_has(rig.ctl(["run", "hi"]).ok().stdout, "Hello");
}

#[test]
fn a_model_that_only_embeds_or_runs_elsewhere_is_not_chosen() {
    let rig = first_run([], &["ollama"]);
    rig.configure(&format!(
        "providers.ollama.base_url = '{}'",
        rig.model.url()
    ));
    rig.model.describe("found", 512, &["embedding"]);
    rig.ctl(["model", "show"]).exits(2);
    rig.model.route(
        "/api/show",
        http(
            200,
            json!({"capabilities": ["completion"], "remote_host": "elsewhere"}),
        ),
    );
    rig.ctl(["model", "show"]).exits(2);
    assert_eq!(
        rig.ctl(["model", "show", "ollama/found", "--json"])
            .ok()
            .json()["local"],
        false
    );
}

#[test]
fn a_wrong_name_or_provider_is_refused_with_the_way_out() {
    let rig = Rig::new([]).settings("providers.half.api = 'ollama'");
    for (name, expected) in [
        ("coder", "provider/model"),
        ("nowhere/coder", "[providers.nowhere]"),
        ("half/coder", "base_url"),
    ] {
        assert_has(
            rig.ctl(["run", "--model", name, "hi"]).exits(2).stderr,
            expected,
        );
    }
}

#[test]
fn a_wrong_value_in_the_settings_names_its_key() {
    for (settings, key) in [
        ("providers.scripted.base_url = 'localhost:8080'", "base_url"),
        ("providers.scripted.idle_timeout = -1", "idle_timeout"),
        ("providers.scripted.max_concurrent = 0", "max_concurrent"),
        (
            "models.'scripted/coder'.price = { input = -1, output = 1 }",
            "price",
        ),
        ("models.'scripted/coder'.tool_mode = 'xml'", "tool_mode"),
        ("models.'scripted/coder'.effort = 'huge'", "effort"),
    ] {
        assert_has(
            Rig::new([])
                .settings(settings)
                .ctl(["model", "show"])
                .exits(2)
                .stderr,
            key,
        );
    }
}

#[test]
fn anthropics_models_api_gives_the_window_and_the_way_to_think() {
    for (kind, expected) in [("adaptive", "adaptive"), ("enabled", "enabled")] {
        let rig = Rig::new([say("Hi")])
            .api(Api::Anthropic)
            .settings("model = 'scripted/new'");
        let capabilities = json!({"thinking": {"types": {kind: {"supported": true}}}});
        let described =
            json!({"max_input_tokens": 500_000, "max_tokens": 9000, "capabilities": capabilities});
        rig.model.route("/v1/models/new", http(200, described));
        assert_eq!(shown(&rig)["contextWindow"], 500_000);
        rig.session_with(json!({"effort": "low"})).run("hi").ok();
        let body = &rig.model.request(0).body;
        assert_eq!(
            (&body["thinking"]["type"], &body["max_tokens"]),
            (&json!(expected), &json!(9000))
        );
    }
}

#[test]
fn behind_ollamas_v1_the_loaded_window_counts_and_not_the_trained_one() {
    let rig = Rig::new([]).settings("model = 'scripted/big'");
    rig.model.route(
        "/api/show",
        http(
            200,
            json!({"model_info": {"llama.context_length": 131_072}}),
        ),
    );
    rig.model.route(
        "/api/ps",
        http(
            200,
            json!({"models": [{"name": "big:latest", "context_length": 4096}]}),
        ),
    );
    assert_eq!(shown(&rig)["contextWindow"], 4096);
}

#[test]
fn a_server_that_silently_cuts_the_prompt_earns_a_warning_with_the_fix() {
    let rig = Rig::new([
        say("Whole").usage(14_000, 0, 1),
        say("Cut").usage(2000, 0, 1),
    ]);
    let prompt = "word ".repeat(12_000);
    assert_lacks(warnings(&rig.session().run(&prompt).ok()), "truncated");
    let warned = warnings(&rig.session().run(&prompt).ok());
    assert_has(&warned, "read only 2000");
    assert_has(&warned, "context_window");
}

#[test]
fn make_run_edits_files_with_the_model_that_is_there_and_no_terminal() {
    let rig = Rig::new([
        call("write_file", json!({"path": "a.txt", "content": "made"})),
        say("Done"),
    ]);
    let prompt = "--make \"a.txt\" $(touch b) `touch b` $HOME";
    let make = rig.program("make").args([
        "run",
        &format!("PROMPT={prompt}"),
        &format!("DIR={}", rig.project.display()),
    ]);
    assert_has(
        make.cwd(workspace())
            .env("AGENTD_BIN_DIR", bin_dir())
            .run()
            .ok()
            .stdout,
        "Done",
    );
    assert_eq!(rig.read("a.txt"), "made");
    assert_has(rig.model.request(0).news(), prompt);
}
