//! The values in a project's secret files.

use super::*;

#[test]
fn a_program_uses_the_secret_files_and_the_model_gets_placeholders() {
    let rig = rig().file(".gitignore", ".env*\n").git();
    let pem = format!(
        "-----BEGIN PRIVATE KEY-----\n{}\n-----END PRIVATE KEY-----\n",
        key(3)
    );
    let account = json!({"type": "service_account", "private_key": pem.replace(&key(3), &key(4))});
    rig.write(
        ".env",
        format!("\u{feff}API_KEY={}\r\nPORT=3000\r\nDB_PASS=tiger", key(1)),
    );
    rig.write(
        "api/.env.local",
        format!("export MAILER='{}' # mine\n", key(2)),
    );
    rig.write("deploy", pem);
    rig.write("project-4711.json", account.to_string());
    rig.write(
        ".npmrc",
        format!("//registry.example/:_authToken={}\n", key(5)),
    );
    rig.write("minified.js", format!("{} {}", "x".repeat(1990), key(2)));
    rig.sh(&format!(
        "git remote add origin https://me:{}@hub.example/a.git",
        key(6)
    ));

    let turn = play(
        &rig,
        &rig.session_in("auto"),
        [
            read(".env"),
            bash(". api/.env.local; echo ${#MAILER} $MAILER; echo $MAILER | cut -c1-16"),
            read("deploy"),
            bash("cat project-4711.json .npmrc; git remote -v"),
            read("minified.js"),
            bash("seq 100000; cat api/.env.local; seq 100000"),
        ],
    );
    assert_eq!(
        turn.output(0).replace(" by agentd]", ""),
        format!("1|API_KEY={PLACEHOLDER}\n2|PORT=3000\n3|DB_PASS={PLACEHOLDER}\n")
    );
    assert_has(turn.output(1), &format!("{} {PLACEHOLDER}", key(2).len()));
    assert_lacks(turn.output(1), &key(2)[..16]);
    assert_lacks(turn.output(4), &key(2)[..6]);
    assert_kept(&rig, 1..=6);
}

#[test]
fn a_file_that_is_made_or_changed_during_the_session_counts_at_once() {
    let rig = rig();
    let session = rig.session_in("auto");
    play(&rig, &session, [bash("ls")]);
    rig.write("seed", key(1));
    let make = "mkdir -p a/b; echo TOKEN=$(cat seed) > a/b/.env; cd a/b; cat .env";
    assert_has(play(&rig, &session, [bash(make)]).output(0), PLACEHOLDER);

    rig.model.play([say("done")]);
    rig.write("a/b/.env", format!("TOKEN={}\n", key(2)));
    session
        .run(&format!("Why is {} refused? See @a/b/.env", key(2)))
        .ok();
    assert_lacks(json!(session.seen()), &key(1));
    assert_kept(&rig, 1..=2);
}

#[test]
fn ordinary_values_and_fixtures_stay_as_they_are_and_a_line_can_be_added() {
    let source = "port = 3000; mode = 'development'; queue = 'orders-queue-2024'\n\
                  salt = env('JWT_SECRET', 'dev-only-secret')\n";
    let fixture = format!("API_KEY={}\n", key(1));
    let sample = format!(
        "STRIPE_KEY={}\nURL=https://me:{}@h.example\n",
        key(2),
        key(3)
    );
    let rig = rig()
        .file("app.py", source)
        .file("tests/fixtures/.env", &fixture)
        .file(".env.example", &sample)
        .git();
    let env = format!(
        "PORT=3000\nNODE_ENV=development\nJOBS=orders-queue-2024\nJWT_SECRET=dev-only-secret\n\
         {sample}REAL_KEY={}\n",
        key(4)
    );
    rig.write(".env", &env);

    let edits = json!([{"old": "PORT=3000", "new": "PORT=3000\nDEBUG=1"}]);
    let turn = play(
        &rig,
        &rig.session_in("auto"),
        [
            bash("cat app.py tests/fixtures/.env .env.example"),
            read(".env"),
            call("edit_file", json!({"path": ".env", "edits": edits})),
            bash("echo LAST=1 >> .env"),
        ],
    );
    assert_eq!(turn.output(0), format!("{source}{fixture}{sample}"));
    assert_eq!(
        rig.read(".env"),
        env.replace("3000", "3000\nDEBUG=1") + "LAST=1\n"
    );
    assert_kept(&rig, [4]);
}
