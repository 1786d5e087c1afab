//! Files that are too large to hold in memory.

use crate::harness::*;

#[test]
fn a_streamed_file_is_decoded_as_a_small_one_is() {
    let line = "Le café de la société a été fermé à Noël.";
    let latin: Vec<u8> = line.chars().map(|it| it as u8).collect();
    let filler = "\nfiller".repeat(540_000);
    let read = |path: &str| call("read_file", json!({"path": path, "limit": 1}));
    let rig = Rig::new([read("latin"), read("unicode"), say("done")])
        .file("latin", [latin, filler.into_bytes()].concat())
        .file("unicode", format!("{line}\n{}", "é".repeat(1_900_000)));
    let turn = rig.session().run("Read them.").ok();
    assert_has(turn.output(0), line);
    assert_has(turn.output(1), line);
}
