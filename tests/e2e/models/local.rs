//! Which models on loopback count as local.

use crate::harness::*;

#[test]
fn a_key_or_a_hosted_model_is_not_local_unless_the_settings_say_so() {
    for (model, setting, is_local) in [
        ("coder", "", true),
        ("openai/gpt-oss-20b", "", true),
        ("coder", "api_key_env = 'GATEWAY_KEY'", false),
        ("coder", "api_key_command = 'echo made-up'", false),
        ("coder", "headers.X-Api-Key = 'made-up'", false),
        ("claude-opus-5-6", "", false),
        ("gpt-oss:120b-cloud", "", false),
        ("claude-opus-5-6", "local = true", true),
        ("coder", "api_key_env = 'GATEWAY_KEY'\nlocal = true", true),
    ] {
        let settings = format!("model = 'scripted/{model}'\n[providers.scripted]\n{setting}");
        let rig = Rig::new([say("Hello")])
            .settings(&settings)
            .env("GATEWAY_KEY", "made-up-key");
        let shown = rig.ctl(["model", "show", "--json"]).ok().json();
        assert_eq!(shown["local"], is_local, "{settings}");
        assert_eq!(shown["inputPrice"] == 0.0, is_local, "{settings}");
        rig.ctl(["run", "--local-only", "hi"]);
        let calls = rig.model.requests().len();
        assert_eq!(calls, usize::from(is_local), "{settings}");
    }
}
