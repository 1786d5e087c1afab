//! `read_file`, `grep` and `glob`.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::*;

const PIXEL: &str = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";

fn grep(pattern: &str) -> Reply {
    call("grep", json!({"pattern": pattern}))
}

fn glob(pattern: &str) -> Reply {
    call("glob", json!({"pattern": pattern}))
}

#[test]
fn grep_finds_a_word_in_each_encoding_that_read_file_reads() {
    let rig = rig()
        .file("latin", b"un caf\xe9 tr\xe8s chaud\n")
        .file("utf16", b"\xff\xfec\0a\0f\0\xe9\0")
        .file("utf8", "\u{feff}café\r\n");
    let found = turn(&rig, &rig.session(), [grep("café")]);
    assert_eq!(
        found.output(0).trim_end(),
        "latin:1:un café très chaud\nutf16:1:café\nutf8:1:café"
    );
}

#[test]
fn a_long_file_is_read_in_pages_with_no_line_missing() {
    let rig = rig().file(
        "f",
        (1..=5000)
            .map(|n| format!("this is line {n}\n"))
            .collect::<String>(),
    );
    let session = rig.session();
    let first = turn(&rig, &session, [read("f")]);
    let (lines, note) = first.output(0).rsplit_once('\n').unwrap();
    let next = lines.lines().count() + 1;
    assert_eq!(
        note,
        format!("[The file goes on: read with offset {next}.]")
    );
    let second = turn(
        &rig,
        &session,
        [call(
            "read_file",
            json!({"path": "f", "offset": next, "limit": 1}),
        )],
    );
    assert_has(second.output(0), &format!("{next}|this is line {next}\n["));
}

#[test]
fn a_huge_line_is_shown_in_windows_and_a_pipe_is_refused() {
    let half = "x".repeat(10 << 20);
    let rig = rig().file("min.js", format!("{half}needle{half}"));
    rig.sh("mkfifo pipe");
    let column = (10 << 20) + 1;
    let at_match = call(
        "read_file",
        json!({"path": "min.js", "offset": 1, "column": column}),
    );
    let in_pipe = call("grep", json!({"pattern": "x", "path": "pipe"}));
    let turn = turn(
        &rig,
        &rig.session(),
        [
            read("min.js"),
            grep("needle"),
            at_match,
            read("pipe"),
            in_pipe,
        ],
    );
    assert_has(turn.output(0), "read with offset 1, column 2001]");
    assert_has(
        turn.output(1),
        &format!("min.js:1:[from column {} of", column - 100),
    );
    assert_has(turn.output(1), "xneedlex");
    assert!(turn.output(0).len() < 2200 && turn.output(1).len() < 400);
    assert!(turn.output(2).starts_with("1|needlex"));
    assert_refused(&turn, 3, "not a regular file");
    assert_has(turn.output(4), "No matches");
}

#[test]
fn an_image_reaches_the_model_unless_it_is_damaged() {
    let png = STANDARD.decode(PIXEL).unwrap();
    let rig = rig()
        .api(Api::Anthropic)
        .file("shot.dat", &png)
        .file("cut.png", &png[..14])
        .file("a.out", b"\x7fELF\0");
    let turn = turn(
        &rig,
        &rig.session(),
        [read("shot.dat"), read("cut.png"), read("a.out")],
    );
    assert_eq!(turn.output(0), "shot.dat: image/png, 1x1");
    assert_has(&rig.model.request(1).body, PIXEL);
    assert_refused(&turn, 1, "damaged");
    assert_refused(&turn, 2, "binary");
}

#[test]
fn reading_a_folder_lists_it() {
    let rig = rig().file("b.txt", "").file("a/x", "");
    let turn = turn(&rig, &rig.session(), [read("."), read("b.txt")]);
    assert_eq!(turn.output(0), ". is a folder:\n1|a/\n2|b.txt\n");
    assert_eq!(turn.output(1), "[The file is empty.]");
}

fn project() -> Rig {
    rig()
        .file(".gitignore", "out/\n")
        .file(".github/ci.yml", "run: alpha\n")
        .file("out/gen.rs", "alpha\n")
        .file("node_modules/m/index.js", "alpha\n")
        .file("src/a.rs", "one\r\nfn alpha(\r\nthree\r\n")
        .file("src/deep/b.rs", "Alpha\n")
        .file("wide.txt", b"\xff\xfea\0l\0p\0h\0a\0")
        .file("blob.bin", b"\0alpha")
}

#[test]
fn grep_finds_lines_in_the_projects_own_files() {
    let rows = [
        (
            json!({"pattern": "alpha"}),
            ".github/ci.yml:1:run: alpha\nsrc/a.rs:2:fn alpha(\nwide.txt:1:alpha\n",
        ),
        (
            json!({"pattern": "(?i)alpha", "glob": "*.rs", "files_only": true}),
            "src/a.rs\nsrc/deep/b.rs\n",
        ),
        (
            json!({"pattern": r"\($", "context": 1}),
            "src/a.rs-1-one\nsrc/a.rs:2:fn alpha(\nsrc/a.rs-3-three\n",
        ),
        (
            json!({"pattern": "alpha", "path": "out"}),
            "out/gen.rs:1:alpha\n",
        ),
        (
            json!({"pattern": "one", "path": "src/a.rs"}),
            "src/a.rs:1:one\n",
        ),
    ];
    for rig in [project(), project().git()] {
        let session = rig.session();
        for (arguments, expected) in &rows {
            assert_eq!(
                turn(&rig, &session, [call("grep", arguments.clone())]).output(0),
                *expected,
                "{arguments}"
            );
        }
        assert_has(
            turn(&rig, &session, [grep("alpha(")]).output(0),
            "plain text.]\nsrc/a.rs:2:",
        );
    }
}

#[test]
fn glob_finds_names_at_any_depth_unless_the_pattern_has_a_folder() {
    let rig = project().git();
    let absolute = format!("{}/src/**/b.*", rig.project.display());
    let rows = [
        ("*.rs", "src/a.rs\nsrc/deep/b.rs\n"),
        ("src/*.rs", "src/a.rs\n"),
        ("**/*.{yml,js}", ".github/ci.yml\n"),
        ("node_modules/**/*.js", "node_modules/m/index.js\n"),
        (&absolute, "src/deep/b.rs\n"),
    ];
    let session = rig.session();
    for (pattern, expected) in rows {
        assert_eq!(
            turn(&rig, &session, [glob(pattern)]).output(0),
            expected,
            "{pattern}"
        );
    }
    assert_refused(&turn(&rig, &session, [glob("[a")]), 0, "unclosed");
}

#[test]
fn a_flood_of_matches_is_cut_with_advice() {
    let rig = rig().file("f", "hit\n".repeat(100_000));
    let turn = turn(&rig, &rig.session(), [grep("hit")]);
    assert_eq!(turn.output(0).lines().count(), 201);
    assert_has(turn.output(0), "Narrow the pattern");
}

#[test]
fn searches_show_nothing_that_may_not_be_read() {
    let rig = rig().settings("permissions.deny = ['Read(private.txt)']");
    let rig = rig
        .file("private.txt", "word\n")
        .file("public.txt", "word\n")
        .file("../sibling/other.txt", "word\n");
    rig.sh("ln -s private.txt alias.txt && ln -s ../sibling door");
    let calls = [
        grep("word"),
        glob("*.txt"),
        read("."),
        glob("../sibling/*"),
        read("alias.txt"),
    ];
    let turn = turn(&rig, &rig.session_in("dontAsk"), calls);
    assert_eq!(
        [turn.output(0), turn.output(1)],
        ["public.txt:1:word\n", "public.txt\n"]
    );
    assert_lacks(turn.output(2), "private");
    assert_eq!(
        [&turn.tool(3)["status"], &turn.tool(4)["status"]],
        ["denied", "denied"]
    );
}

#[test]
fn the_five_declarations_stay_small() {
    let rig = rig();
    turn(&rig, &rig.session(), []);
    let names = ["read_file", "write_file", "edit_file", "grep", "glob"];
    let mut tools = list(&rig.model.request(0).body["tools"]);
    tools.retain(|tool| names.iter().any(|name| tool["function"]["name"] == *name));
    let bytes = json!(tools).to_string().len();
    assert!(
        tools.len() == names.len() && bytes <= 2300,
        "{} tools in {bytes} bytes",
        tools.len()
    );
}
