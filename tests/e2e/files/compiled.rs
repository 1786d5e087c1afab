//! Compiled files and build folders come back, or undo says that they do not.

use super::*;

const PICTURE: &str = "find . -name .git -prune -o -type f -exec cksum {} + | LC_ALL=C sort";

fn project() -> Rig {
    let rig = rig()
        .file(
            ".gitignore",
            "*.so\n*.o\n/app\nCargo.lock\ndist/\ntarget/\nbuild/\n",
        )
        .file("f", "0")
        .git()
        .file("lib/vendored.so", "only copy")
        .file("main.o", "object")
        .file("Cargo.lock", "pinned")
        .file("app", "\x7fELF program")
        .file("dist/by-hand.html", "mine")
        .file("dist/app.js", "built")
        .file("target/CACHEDIR.TAG", "")
        .file("target/notes.txt", "mine")
        .file("target/runs/times.csv", "measured")
        .file("target/debug/tool", "\x7fELF tool")
        .file("__pycache__/a.pyc", "cached");
    rig.sh("chmod +x app target/debug/tool");
    rig
}

/// Runs a turn whose one command is `sh script`, or `make build` with that script as its recipe.
fn run_script(rig: &Rig, session: &Session, command: &str, script: &str) -> Turn {
    rig.write("script", script);
    rig.write("Makefile", "build:\n\tsh script\n");
    let ran = turn(rig, session, [bash(command)]);
    rig.sh("rm script Makefile");
    ran
}

#[test]
fn what_a_command_or_a_build_destroys_comes_back() {
    let rig = project();
    let before = rig.sh(PICTURE);
    let session = rig.session_in("auto");
    let all = "lib/vendored.so main.o Cargo.lock app dist/* target/notes.txt target/runs/times.csv";
    let delete = format!("rm {all}");
    let overwrite = format!("for f in {all}; do echo new >> $f; done");
    for (command, script) in [
        ("sh script", delete.as_str()),
        ("sh script", &overwrite),
        ("make build", &overwrite),
        (
            "make build",
            "rm -r dist main.o; mkdir dist; echo new > dist/app.js",
        ),
        ("rm app main.o target/debug/tool", ""),
    ] {
        run_script(&rig, &session, command, script);
        assert_ne!(rig.sh(PICTURE), before, "{command}: {script}");
        rig.ctl(["undo"]).ok();
        assert_eq!(rig.sh(PICTURE), before, "{command}: {script}");
    }
}

#[test]
fn a_turn_that_only_built_is_undone_with_the_turn_before_it() {
    let rig = project();
    let session = rig.session_in("auto");
    turn(&rig, &session, [edit("f", "0", "1")]);
    let built = run_script(
        &rig,
        &session,
        "make build",
        "cp f main.o; rm dist/by-hand.html",
    );
    assert!(built.all("checkpoint.created").is_empty());
    assert_lacks(rig.ctl(["diff"]).ok().stdout, "main.o");

    assert_has(
        rig.ctl(["undo"]).ok().stdout,
        "too: dist/by-hand.html, main.o\n",
    );
    // The next build must not take the old object file for a fresh one.
    assert_eq!(
        rig.sh("test main.o -ot .gitignore && cat f main.o"),
        "0object"
    );
    rig.ctl(["undo", "--redo"]).ok();
    assert_eq!(rig.sh("cat f main.o; ls dist"), "11app.js\n");
}

#[test]
fn what_was_not_saved_is_named_unless_it_is_a_cache_or_a_build_replaced_it() {
    let rig = project().settings("checkpoints.max_file_mib = 1");
    rig.sh("truncate -s 2M big.so; mkdir -p build/many; touch build/top; cd build/many; touch $(seq 5001)");
    let session = rig.session_in("auto");
    for (command, script, lost) in [
        ("make build", "echo x >> big.so; rm build/many/1", None),
        (
            "sh script",
            "rm -r __pycache__; echo x >> target/debug/tool",
            None,
        ),
        ("sh script", "echo x >> big.so", Some("big.so")),
        ("sh script", "echo x > build/top", Some("build/top")),
        ("sh script", "rm build/many/2", Some("build/many")),
        (
            "sh script",
            "rm target/debug/tool",
            Some("target/debug/tool"),
        ),
        ("rm -r target/debug", "", Some("target/debug")),
        ("rm -r target", "", Some("target")),
    ] {
        run_script(&rig, &session, &format!("{command}; echo 1 > f"), script);
        let undone = rig.ctl(["undo"]).exits(lost.map_or(0, |_| 1));
        if let Some(lost) = lost {
            assert_has(undone.stderr, &format!("): {lost}\n"));
        }
        assert_eq!(rig.read("f"), "0");
    }
    assert_eq!(rig.sh("cat target/notes.txt target/runs/*"), "minemeasured");
}

#[test]
fn an_ignored_folder_that_a_tool_has_marked_stays_writable_for_later_scripts() {
    let rig = rig()
        .file(".gitignore", "venv/\n")
        .git()
        .file("venv/pyvenv.cfg", "");
    let calls = ["a", "b"].map(|name| bash(&format!("echo venv/{name} | xargs touch")));
    turn(&rig, &rig.session_in("auto"), calls);
    assert!(rig.exists("venv/b"));
}
