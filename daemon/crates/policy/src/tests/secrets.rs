//! Which values are redacted, and which variables a command gets.

use agentd_config::Settings;
use agentd_config::secret::in_variable;
use agentd_exec::Grant;
use agentd_protocol::Env;

use crate::{CommandEnv, PLACEHOLDER, Secrets};

const KEY: &str = "Zq81xT4vLp09Rk27mW5cYb63";

fn secrets(variables: &[(&str, &str)]) -> Secrets {
    let found = variables
        .iter()
        .flat_map(|(name, value)| in_variable(name, &format!("{name}="), value));
    Secrets::of(&found.collect::<Vec<_>>())
}

#[test]
fn values_are_redacted_by_their_variables_name() {
    for (name, value, expected) in [
        ("GITHUB_TOKEN", "ghp_0123456789", "#"),
        ("AWS_SECRET_ACCESS_KEY", "/abc/DEF+0123", "#"),
        ("PGPASSWORD", "hunter2!x", "#"),
        ("DATABASE_URL", "pg://me:s3cr3t-pw@db/a", "pg://me:#@db/a"),
        ("DATABASE_URL", "pg://me:pw42@db/a", "pg://me:#@db/a"),
        (
            "FEED",
            "https://h/a?b=1&token=k3y-k3y",
            "https://h/a?b=1&token=#",
        ),
        (
            "CHAT_WEBHOOK",
            "https://h/in/made-up-path-4711",
            "https://h/in/#",
        ),
        (
            "DB",
            "Server=db;Password=s3cr3t-pw;",
            "Server=db;Password=#;",
        ),
        ("DB", "pg://me:pa/ss?w0rd@db/a", "pg://me:#@db/a"),
        ("POSTGRES_PASSWORD", "postgres", "postgres"),
        ("SHORT_TOKEN", "a1", "a1"),
        ("MAX_TOKENS", "100000000", "100000000"),
        ("STRIPE_PUBLIC_KEY", "pk_0123456789", "pk_0123456789"),
        ("TLS_KEY", "./certs/dev.key", "./certs/dev.key"),
        ("PWD", "/home/me/project", "/home/me/project"),
    ] {
        assert_eq!(
            secrets(&[(name, value)]).redact(value),
            expected.replace('#', PLACEHOLDER),
            "{name}"
        );
    }
}

#[test]
fn a_providers_key_is_redacted_however_it_looks() {
    let env = Env::from([("OPENAI_API_KEY".into(), "plainword".into())]);
    let secrets = Secrets::collect(&Settings::default(), &env);
    assert_eq!(secrets.redact("plainword"), PLACEHOLDER);
}

#[test]
fn a_secret_is_found_escaped_or_cut_and_a_common_one_only_in_its_place() {
    let secrets = secrets(&[
        ("A_KEY", KEY),
        ("B_PASS", "p@ss\"w/rd1"),
        ("C_PASS", "tiger"),
    ]);
    for (text, expected) in [
        (format!("{}… …{}", &KEY[..15], &KEY[9..]), "#… …#"),
        (r#"p%40ss%22w%2Frd1 "p@ss\"w/rd1""#.into(), "# \"#\""),
        ("C_PASS=tiger tiger".into(), "C_PASS=# tiger"),
    ] {
        assert_eq!(secrets.redact(&text), expected.replace('#', PLACEHOLDER));
    }
}

/// `§` stands for a key in the text, and for the placeholder in what is shown.
#[test]
fn a_text_gives_away_the_secrets_in_its_urls_and_nothing_else() {
    let secrets = Secrets::default().with_evident();
    for template in [
        "GET /api?page=2&token=§ 200",
        "https://h.example/done#access_token=§&expires=3600",
        r#"{"next": "https:\/\/h.example\/?api_key=§"}"#,
        "<a href='https://h.example/?a=1&amp;sig=x&amp;token=§'>",
        "git clone https://me:§@h.example/a.git.",
        "fetch(`/api?token=${token}&key=` + key); flags&key==mask; a?b:c # key=value",
        "https://h.example/list?page_token=Ab12Cd34Ef56Gh78&v=Ab12Cd34Ef56",
    ] {
        let text = template.replace('§', "Zq81xT4vLp09Rk27");
        assert_eq!(secrets.redact(&text), template.replace('§', PLACEHOLDER));
    }
}

#[test]
fn a_stream_waits_only_for_a_word_that_may_go_on_with_a_secret() {
    for (text, held) in [
        ("Listening on http://localhost:3000", ""),
        ("Open https://h.example/docs?page=2", ""),
        ("Password:", ""),
        ("at https://me:Zq8", "https://me:Zq8"),
        ("GET /a?token=Zq8", "/a?token=Zq8"),
        ("to https://hooks.example/Zq8", "https://hooks.example/Zq8"),
        ("-----BEGIN PRIVATE KEY-----\nZq8", "Zq8"),
    ] {
        let undecided = agentd_config::secret::undecided(text);
        assert_eq!(&text[text.len() - undecided..], held);
    }
}

#[test]
fn a_stream_leaves_nothing_of_a_secret_wherever_it_is_split() {
    let secrets = secrets(&[
        ("A_TOKEN", "12345678"),
        ("B_TOKEN", "12345678-é-9"),
        ("C_TOKEN", KEY),
        ("D_PASS", "tiger"),
    ]);
    let text = format!("12345678-é-9 12345678 {KEY}1 D_PASS=tiger\n");
    for (split, _) in text.char_indices() {
        let settled = split - secrets.unfinished(&text[..split]);
        let shown = secrets.redact(&text[..settled]) + secrets.redact(&text[settled..]);
        assert_eq!(
            shown,
            "# # #1 D_PASS=#\n".replace('#', PLACEHOLDER),
            "{split}"
        );
    }
}

#[test]
fn a_stream_leaves_nothing_of_an_encoded_secret_wherever_it_is_split() {
    let secrets = secrets(&[("A_TOKEN", KEY)]);
    // Each has two lines of other text first, since a stream's first bytes cannot tell an encoding.
    for (text, of_key) in [
        (
            "UE9SVD0zMDAwCkhPU1Q9\nbG9jYWxob3N0CktFWT0K\nICAgICAgICAgWnE4MXhU\nNHZMcDA5UmsyN21XNWNZ\nYjYzCg==\n",
            ["WnE4", "NHZM", "NWNZ", "YjYz"],
        ),
        (
            "00000000: 504f 5254 3d33 3030 300a 484f 5354 3d6c  PORT=3000.HOST=l\n\
             00000010: 6f63 616c 686f 7374 0a41 3d31 0a42 3d32  ocalhost.A=1.B=2\n\
             00000020: 0a4b 4559 3d5a 7138 3178 5434 764c 7030  .KEY=Zq81xT4vLp0\n\
             00000030: 3952 6b32 376d 5735 6359 6236 330a       9Rk27mW5cYb63.\n",
            ["7138", "Zq81", "6b32", "Yb63"],
        ),
    ] {
        let third_line = text.match_indices('\n').nth(1).unwrap().0;
        for split in third_line..text.len() {
            let settled = split - secrets.unfinished(&text[..split]);
            let shown = secrets.redact(&text[..settled]) + secrets.redact(&text[settled..]);
            assert!(
                !of_key.iter().any(|it| shown.contains(it)),
                "{split}: {shown}"
            );
        }
    }
    for ordinary in [
        "1e295fa3b4c5d6e7f8091a2b3c4d5e6f70819203\n",
        "aGVsbG8gdGhlcmUh\n>>> ",
    ] {
        assert_eq!(secrets.unfinished(ordinary), 0, "{ordinary}");
    }
}

#[test]
fn a_sandboxed_command_gets_no_secret_variable() {
    let mut settings = Settings::default();
    settings.commands.keep_keys = vec!["AWS_*".into(), "OPEN*".into()];
    let network = Grant {
        network: true,
        ..Grant::default()
    };
    let unconfined = Grant {
        unconfined: true,
        ..Grant::default()
    };
    let login = "http://me:s3cr3t-pw@h";
    let stripped = Some("http://me:@h");
    let local = "pg://postgres:postgres@localhost";
    for (name, value, grant, expected) in [
        ("MYSQL_PWD", "x", &Grant::default(), None),
        ("MYSQL_PWD", "x", &unconfined, Some("x")),
        ("AWS_SECRET_ACCESS_KEY", KEY, &network, Some(KEY)),
        ("OPENAI_API_KEY", KEY, &unconfined, None),
        ("USE_AUTH", "true", &network, Some("true")),
        ("DATABASE_URL", login, &network, None),
        ("DATABASE_URL", local, &network, Some(local)),
        ("PIP_INDEX_URL", login, &network, stripped),
        ("https_proxy", login, &Grant::default(), stripped),
        ("https_proxy", login, &network, Some(login)),
    ] {
        let client = Env::from([(name.into(), value.into())]);
        let command = CommandEnv::new(&settings, &client, grant);
        assert_eq!(
            command.env.get(name).map(String::as_str),
            expected,
            "{name}"
        );
    }
}
