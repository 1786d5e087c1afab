//! Notebooks, PDFs, searches across lines, and the warning for a broken data file.

use super::*;

const PIXEL: &str = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";

fn notebook() -> String {
    let outputs = json!([
        {"output_type": "stream", "text": ["row\n".repeat(600), "last row\n"]},
        {"output_type": "error", "ename": "E", "traceback": ["\u{1b}[31mKeyError\u{1b}[0m: 'x'"]},
        {"output_type": "display_data", "data": {"image/png": PIXEL}},
    ]);
    let cells = json!([
        {"cell_type": "markdown", "id": "a", "metadata": {"zoom": "1.50"}, "source": "# Café"},
        {"cell_type": "code", "execution_count": 1, "id": "b", "metadata": {}, "outputs": outputs, "source": ["name = None\n", "plot()"]},
    ]);
    let json = json!({"cells": cells, "metadata": {}, "nbformat": 4, "nbformat_minor": 5});
    // A program that parsed and rewrote the file would spell these in another way.
    let text = format!("{json:#}").replace("\"1.50\"", "1.50");
    text.replace('é', r"\u00e9")
}

fn read_from(path: &str, offset: u32, limit: u32) -> Reply {
    call(
        "read_file",
        json!({"path": path, "offset": offset, "limit": limit}),
    )
}

#[test]
fn a_notebook_is_read_as_cells() {
    let rig = rig()
        .file("a.ipynb", notebook())
        .file("torn.ipynb", "{\"cells\": [");
    let calls = [
        read("a.ipynb"),
        read_from("a.ipynb", 2, 1),
        read("torn.ipynb"),
    ];
    let turn = turn(&rig, &rig.session(), calls);
    assert_has(
        turn.output(0),
        "[cell 1: markdown]\n# Café\n[cell 2: code]\nname = None\nplot()\n[output]\nrow\n",
    );
    assert_has(turn.output(0), "read with offset 2, limit 1");
    assert_lacks(turn.output(0), "last row");
    assert_has(turn.output(1), "last row\nKeyError: 'x'\n[image/png]");
    assert_lacks(turn.output(1), "not shown");
    assert_has(turn.output(2), "1|{\"cells\": [");
}

#[test]
fn an_edit_of_a_cell_leaves_every_other_byte() {
    let original = format!("\u{feff}{}", notebook().replace('\n', "\r\n"));
    let rig = rig().file("a.ipynb", &original);
    let session = rig.session();
    let change = |cell: u32, mode: &str, source: &str| {
        let arguments = json!({"path": "a.ipynb", "cell": cell, "mode": mode, "source": source});
        call("edit_notebook", arguments)
    };
    let calls = [
        change(1, "delete", ""),
        read("a.ipynb"),
        change(3, "replace", "x"),
        change(2, "insert", "import os"),
        read_from("a.ipynb", 2, 1),
        change(2, "delete", ""),
    ];
    let first = turn(&rig, &session, calls);
    assert_refused(&first, 0, "You have not read");
    assert_refused(&first, 2, "has 2 cells");
    assert_has(first.output(4), "[cell 2: code]\nimport os\n");
    assert_eq!(rig.read("a.ipynb"), original);

    turn(
        &rig,
        &session,
        [change(2, "replace", "name = \"Ann\"\nf()")],
    );
    let edited = rig.read("a.ipynb");
    assert!(edited.starts_with(original.split_once("\"execution_count").unwrap().0));
    let json: Value = serde_json::from_str(edited.trim_start_matches('\u{feff}')).unwrap();
    assert_eq!(
        json["cells"][1]["source"],
        json!(["name = \"Ann\"\n", "f()"])
    );
    assert_eq!(json["cells"][1]["outputs"], json!([]));
    rig.ctl(["undo"]).ok();
    assert_eq!(rig.read("a.ipynb"), original);
}

#[test]
fn a_pdf_is_read_by_pages_and_a_broken_one_harms_nothing() {
    let whole = pdf(&[
        "BT /F 12 Tf 50 700 Td (First words) Tj ET",
        "",
        "BT /Missing 12 Tf (lost) Tj ET",
        "/Loop Do",
        // Chrome places each letter by itself, and gives the widths as a range.
        "BT /Wide 10 Tf 50 700 Td <0001> Tj 5 0 Td <0002> Tj ET",
    ]);
    let rig = rig().file("paper", &whole).file("cut.pdf", &whole[..90]);
    let calls = [
        read("paper"),
        read_from("paper", 5, 0),
        read_from("paper", 1, 1),
        read_from("paper", 6, 1),
        read("cut.pdf"),
    ];
    let turn = turn(&rig, &rig.session(), calls);
    for part in [
        "[page 1]\nFirst words\n[page 2]\n[This page has no text.",
        "could not be read.]\n[page 4 cannot be read",
        "read on with offset 5",
    ] {
        assert_has(turn.output(0), part);
    }
    assert_eq!(turn.output(1), "[page 5]\nok\n");
    assert_has(
        turn.output(2),
        "words\n[The file has 5 pages: read on with offset 2.]",
    );
    assert_has(turn.output(3), "ends at page 5");
    assert_refused(&turn, 4, "cannot be read as a PDF");
}

#[test]
fn a_search_spans_lines_only_when_it_is_asked_to() {
    let rig = rig().file("a.rs", "// top\r\nfn f(\r\n    x: u8,\r\n) {}\r\n");
    let whole = "a.rs:2:fn f(\na.rs:3:    x: u8,\na.rs:4:) {}\n";
    let rows = [
        (json!({"pattern": r"fn f\(.*?\)", "multiline": true}), whole),
        (json!({"pattern": r"\($\n.*\n\)"}), whole),
        (json!({"pattern": r"fn f\([^)]*\)"}), "No matches"),
        (
            json!({"pattern": "f(\n    x", "context": 1}),
            "a.rs-1-// top\na.rs:2:fn f(\na.rs:3:",
        ),
    ];
    let calls = rows.clone().map(|(arguments, _)| call("grep", arguments));
    let turn = turn(&rig, &rig.session(), calls);
    for (index, (_, expected)) in rows.iter().enumerate() {
        assert_has(turn.output(index), expected);
    }
}

#[test]
fn an_edit_that_breaks_a_data_file_says_so() {
    let rig = rig()
        .file("a.ipynb", notebook())
        .file("tsconfig.json", "{\n}");
    let calls = [
        edit("a.ipynb", "name = None", "name = \"Ann\""),
        write("a.toml", "[a]\nb = c\n"),
        write("a.yaml", "a: 1\n---\nb: [\n"),
        edit("tsconfig.json", "{", "{ // why\n\"strict\": true,"),
    ];
    let turn = turn(&rig, &rig.session(), calls);
    for index in 0..3 {
        assert_has(turn.output(index), "syntax error near line");
    }
    assert_eq!(turn.output(3), "Changed tsconfig.json (+2 -1).");
}
