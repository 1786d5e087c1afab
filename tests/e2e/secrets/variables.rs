//! Which variables a command gets.

use super::*;

#[test]
fn a_sandboxed_command_gets_only_the_secrets_that_a_trusted_setting_names() {
    let rig = rig()
        .env("API_KEY_PROD", key(1))
        .env("NPM_CONFIG__AUTH", key(2))
        .env("DATABASE_URL", format!("postgres://app:{}@db/app", key(3)))
        .env(
            "SLACK_WEBHOOK_URL",
            format!("https://chat.example/in/{}", key(4)),
        )
        .env(
            "PIP_INDEX_URL",
            format!("https://me:{}@index.example", key(5)),
        )
        .env("NODE_ENV", "development")
        .file(".agentd/config.toml", "commands.keep_keys = ['NPM_*']");
    let session = rig.session_in("auto");
    let list = || bash("env | grep -E '^(API|NPM_C|DATAB|SLACK|PIP_I|NODE)' | sort");
    let turn = play(
        &rig,
        &session,
        [
            list(),
            bash("echo ${#API_KEY_PROD}"),
            bash("echo 'HTTP 401'; false"),
            bash("false"),
        ],
    );
    assert_eq!(
        turn.output(0),
        "NODE_ENV=development\nPIP_INDEX_URL=https://me:@index.example\n"
    );
    assert_has(
        turn.output(1),
        "0\n[the sandbox withholds the secrets in these variables: API_KEY_PROD. ",
    );
    assert_has(turn.output(2), "PIP_INDEX_URL");
    assert_lacks(turn.output(3), "withholds");

    rig.ctl(["trust", "--yes"]).ok();
    let trusted = play(&rig, &session, [list()]);
    assert_has(trusted.output(0), "NPM_CONFIG__AUTH=[REDACTED");
    assert_lacks(trusted.output(0), "API_KEY_PROD");

    let unconfined = play(&rig, &rig.session_in("bypassPermissions"), [list()]);
    assert_eq!(unconfined.output(0).matches(PLACEHOLDER).count(), 5);
    assert_kept(&rig, 1..=5);
}
