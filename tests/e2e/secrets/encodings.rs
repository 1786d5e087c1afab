//! Secrets as ordinary programs encode them, and keys that nothing but their shape gives away.

use super::*;

const ENCODERS: [&str; 17] = [
    "base64 FILE",
    "base64 -w0 FILE | tr +/ -_",
    "base64 FILE | sed 's/^/    /; s/$/\\r/'",
    "python3 -c 'import base64; print(base64.encodebytes(open(\"FILE\", \"rb\").read()))'",
    "python3 -c 'print(open(\"FILE\", \"rb\").read().hex())'",
    "od -An -tx1 FILE | tr -d ' '",
    "od FILE",
    "od -a FILE",
    "od -b FILE",
    "od -c FILE",
    "od -x FILE",
    "od -c -tx1 FILE",
    "od -Ax -tx1z FILE",
    "od -An -tx1 FILE",
    // The rows of `xxd`, and those of `xxd -i`.
    "od -Ax -tx2z --endian=big FILE | sed 's/ /: /'",
    "od -An -tx1 FILE | sed 's/ \\(..\\)/ 0x\\1,/g'",
    "od -An -tx1 FILE | tr -d '\\n' | sed 's/ /\\\\x/g'",
];

#[test]
fn a_known_secret_is_hidden_in_each_encoding_and_other_text_is_not() {
    let rig = rig();
    let dotenv =
        |key: &str| format!("PORT=3000\nHOST=the.local.machine.example\nAPI_KEY={key}\nA=1\n");
    rig.write(".env", dotenv(&key(1)));
    rig.write("twin/.env", dotenv(&key(2).replace("Zq81xT", "aB37yU")));
    rig.write("plain", dotenv("an-ordinary-value-of-some-length"));
    let session = rig.session_in("auto");
    for encoder in ENCODERS {
        let [secret, twin, plain] =
            [".env", "twin/.env", "plain"].map(|it| encoder.replace("FILE", it));
        let turn = play(&rig, &session, [bash(&secret), bash(&twin), bash(&plain)]);
        assert_has(turn.output(0), PLACEHOLDER);
        // Only the keys differ, so what is left of the two files must be the same.
        assert_eq!(turn.output(0), turn.output(1), "{encoder}");
        assert_eq!(turn.output(2).trim(), rig.sh(&plain).trim(), "{encoder}");
    }
}

#[test]
fn a_password_is_hidden_in_a_basic_header_and_under_any_escapes() {
    let rig = rig().file(".env", "A_PASSWORD='p@ss/w&rd (é) 1'\nB_PASSWORD=tiger\n");
    let forms = [
        ("Authorization: Basic YWRtaW46dGlnZXI=", "Basic YWRtaW46§="),
        ("Basic bWU6cEBzcy93JnJkICjDqSkgMQ==", "Basic bWU6§=="),
        ("pw p%40ss/w%26rd%20(%c3%a9)%201;", "pw §;"),
        ("pw p%40ss%2Fw%26rd+%28%C3%A9%29+1;", "pw §;"),
        (r#"["p@ss\/w\u0026rd (\u00e9) 1"]"#, r#"["§"]"#),
        (r"echo p@ss/w\&rd\ \(é\)\ 1;", "echo §;"),
        ("<b>p@ss/w&amp;rd (é) 1</b>", "<b>§</b>"),
        ("animal:tiger 100% a\\/b", "animal:tiger 100% a\\/b"),
    ];
    rig.write("forms", forms.map(|(form, _)| form).join("\n"));
    let turn = play(&rig, &rig.session_in("auto"), [bash("cat forms")]);
    for (_, shown) in forms {
        assert_has(
            turn.output(0),
            &shown.replace('§', &format!("{PLACEHOLDER} by agentd]")),
        );
    }
}

#[test]
fn a_pasted_key_of_a_well_known_service_is_hidden_and_a_name_like_it_is_not() {
    let rig = rig();
    let ordinary = "sk-circle-bounce-delay-2-slow npm_config_registry_2024_mirror \
                    AKIAIOSFODNN7EXAMPLE ghp_xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx";
    let prompt = format!(
        "Use ghp_{} or `sk-ant-api03-{}`. {ordinary}",
        key(1),
        key(2)
    );
    rig.write("log", format!("\x1b[32mglpat-{}\x1b[0m\n", key(3)));
    rig.model.play([bash("cat log"), say("done")]);
    rig.session_in("auto").run(&prompt).ok();
    assert_has(sent(&rig), ordinary);
    assert_kept(&rig, 1..=3);
}

#[test]
fn a_key_of_a_new_test_or_one_that_is_evidently_made_up_is_read_as_it_is() {
    let shaped = |number| format!("ghp_{}\n", key(number));
    let made_up = "ghp_abc123def456ghi789jkl012mno345pqr678\n";
    let rig = rig().file("src/lib.rs", shaped(1) + made_up).git();
    rig.write("tests/new.py", shaped(2) + &shaped(3));
    rig.write("src/new.py", shaped(4));
    rig.write(".env", format!("TOKEN={}", shaped(3)));
    let calls = [read("tests/new.py"), bash("cat src/* tests/*")];
    let turn = play(&rig, &rig.session_in("auto"), calls);
    assert_has(turn.output(0), &key(2));
    assert_has(turn.output(1), &key(2));
    assert_has(turn.output(1), made_up);
    assert_kept(&rig, [1, 3, 4]);
}

#[test]
fn a_backup_lacks_a_token_that_the_daemon_has_never_met_and_keeps_a_committed_link() {
    let link = |number| format!("https://h.example/a?token={}\n", key(number));
    let rig = rig().file("README.md", link(1)).git();
    let session = rig.session_with(json!({"worktree": true, "permissionMode": "auto"}));
    rig.write(rig.root.join("link"), link(2));
    let copy = format!(
        "cp {}/link deploy.txt; cp README.md copy.md",
        rig.root.display()
    );
    play(&rig, &session, [bash(&copy)]);
    let skill = "skills/deploy/notes.md";
    rig.write(rig.data.join(skill), link(1) + &link(3));

    rig.ctl(["backup", "../saved"]).ok();
    let notes = rig.read(format!("../saved/config/{skill}"));
    assert_has(&notes, &link(1));
    assert_has(&notes, "token=[REDACTED");
    rig.sh(
        "git worktree list --porcelain | sed -n 's/^worktree //p' | tail -1 | xargs rm -r
            git worktree prune
            git for-each-ref --format='delete %(refname)' refs/agentd refs/heads/agentd |
                git update-ref --stdin
            git reflog expire --expire=now --all; git gc -q --prune=now",
    );
    rig.ctl(["restore", "../saved"]).ok();
    rig.ctl(["session", "apply"]).ok();
    assert_eq!(rig.read("copy.md"), link(1));
    assert_has(rig.read("deploy.txt"), "token=[REDACTED");
}

#[test]
fn a_secret_that_is_new_in_the_settings_or_a_file_is_known_at_the_next_step() {
    let rig = rig();
    let session = rig.session_in("auto");
    play(&rig, &session, [bash("true")]);
    rig.configure(&format!(
        "mcp.servers.s = {{ command = 'true', env.TOKEN = '{}' }}",
        key(1)
    ));
    rig.write("text", format!("{} {}\n", key(1), key(2)));
    let reveal = "echo TOKEN=$(cut -d' ' -f2 text) > .env; cat text";
    play(&rig, &session, [bash(reveal)]);
    assert_lacks(sent(&rig), "Zq81");
    assert_lacks(json!(session.seen()), "Zq81");
}
