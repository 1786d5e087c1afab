//! Holds `docs/limits.md` to the running programs. Each limit past which input is refused is tried,
//! and each figure that names a setting is compared with that setting's default.

mod probes;
mod senders;

use regex::Regex;

use self::probes::PROBES;
use crate::harness::*;

/// The limits at which accepted input would cost too much time or memory. Only their refusal is
/// tried.
const COSTLY: [&str; 6] = [
    "a PDF to read",
    "a session file to import",
    "a file to change",
    "tasks in one request",
    "memories of your own, or of a project",
    "a plugin",
];

/// One row of the table in `docs/limits.md`.
struct Row {
    what: String,
    /// In bytes, seconds or items.
    limit: usize,
    is_refused: bool,
}

#[test]
fn input_at_each_limit_is_taken_and_one_more_is_refused() {
    let rig = senders::rig();
    let mut wrong = Vec::new();
    for Row { what, limit, .. } in rows().into_iter().filter(|row| row.is_refused) {
        let Some((_, words, probe)) = PROBES.iter().find(|probe| probe.0 == what) else {
            wrong.push(format!("{what}: it has no probe"));
            continue;
        };
        let is_costly = COSTLY.contains(&what.as_str());
        if !is_costly && let Err(error) = probe(&rig, limit) {
            wrong.push(format!("{what}: {limit} was refused: {error:.300}"));
        }
        match probe(&rig, limit + 1) {
            Err(error) if error.contains(words) => {}
            other => wrong.push(format!(
                "{what}: {} gave {:.300}",
                limit + 1,
                format!("{other:?}")
            )),
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn each_probe_has_one_row() {
    let rows = rows();
    for (what, ..) in PROBES {
        let count = rows.iter().filter(|row| row.what == *what).count();
        assert_eq!(count, 1, "rows for {what:?}");
    }
}

#[test]
fn a_figure_that_names_a_setting_is_its_default() {
    let reference = Rig::new([]).ctl(["config", "reference"]).ok().stdout;
    let setting = Regex::new(r", `([\w.]+)\.(\w+)`$").unwrap();
    let mut compared = 0;
    for Row { what, limit, .. } in rows() {
        let Some(found) = setting.captures(&what) else {
            continue;
        };
        let (_, [table, key]) = found.extract();
        let section = reference
            .split("\n## ")
            .find(|section| section.starts_with(&format!("`[{table}]`")))
            .expect(table);
        assert_has(section, &format!("| `{key}` | integer | `{limit}` |"));
        compared += 1;
    }
    assert!(compared > 0, "no row names a setting");
}

#[test]
fn a_session_file_may_be_larger_than_a_settings_file() {
    let rig = Rig::new([say("hello")]);
    let session = rig.session();
    session.run("hi").ok();
    let export = rig
        .ctl(["session", "export", &session.id, "--format", "jsonl"])
        .ok()
        .stdout;
    rig.write("large.jsonl", export + &" ".repeat(9 << 20));
    let imported = session.client.call(
        "session/import",
        json!({"cwd": rig.project, "path": rig.path("large.jsonl")}),
    );
    assert_eq!(
        rig.attach(&string(&imported["sessionId"]))
            .wait("message.assistant")["text"],
        "hello"
    );
}

fn rows() -> Vec<Row> {
    let row = |line: &str| {
        let [_, _, what, limit, past, _] = line.split('|').map(str::trim).collect::<Vec<_>>()[..]
        else {
            panic!("{line}")
        };
        let (number, unit) = limit.split_once(' ').unwrap_or((limit, "bytes"));
        let shift = match unit {
            "bytes" | "s" => 0,
            "KiB" => 10,
            "MiB" => 20,
            "GiB" => 30,
            _ => panic!("no such unit: {line}"),
        };
        let limit = number.replace(',', "").parse::<usize>().unwrap() << shift;
        Row {
            what: what.to_owned(),
            limit,
            is_refused: past.starts_with("refused"),
        }
    };
    std::fs::read_to_string(workspace().join("docs/limits.md"))
        .unwrap()
        .lines()
        .filter(|line| line.starts_with("| "))
        .skip(1)
        .map(row)
        .collect()
}
