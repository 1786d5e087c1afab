//! A patch in a pipe makes the same bytes again, or the command fails.

use super::*;

/// Makes a file of each kind that a patch could get wrong.
const BEFORE: &str = r#"
mkdir sub folder
printf 'a\r\nb\r\n' > crlf; printf 'a\nb' > unended; printf 'caf\351\n' > latin1
printf '\377\376a\0\n\0' > utf16; printf '\357\273\277a\n' > bom; printf '\0\1\2' > binary
seq 100 | tee lines renamed > folder/inside
echo a | tee script to-link to-folder > 'gone "away"'; ln -s lines link; ln -s lines to-file
touch was-empty sub/keep
"#;

const CHANGE: &str = r#"
printf 'a\r\nc\rd\r\n' > crlf; printf 'a\nc' > unended; printf 'th\351\n' > latin1
printf '\377\376b\0\n\0' > utf16; echo a > bom; { printf '\0'; seq 500; } > binary
sed -i '1d; 30s/$/\n-- x/; 60,62d; $d' lines; mv renamed sub/moved; chmod +x script
rm -r to-link to-file to-folder folder was-empty gone*; ln -sf crlf link; ln -s lines to-link
echo a | tee to-file folder > ' two  words '; mkdir to-folder; touch to-folder/empty
echo a | tee "$(printf 'new\nline\t\\')" "$(printf 'caf\351')" > 日本
seq -s , 3000 > long-line; seq 60000 > many-lines
"#;

/// A repository with the files from before, and a clone of it in `../copy`.
fn project() -> Rig {
    let rig = rig().file("base", "").git();
    rig.sh(BEFORE);
    rig.sh("git add -A && git commit -qm Files && git clone -q . ../copy");
    rig
}

/// Git's id of all that is in a folder.
fn tree(rig: &Rig, folder: &str) -> String {
    rig.sh(&format!("cd {folder} && git add -A && git write-tree"))
}

#[test]
fn the_patches_of_a_session_are_exact_from_any_folder() {
    let rig = project().env("CLICOLOR_FORCE", "1");
    let before = tree(&rig, "../copy");
    let session =
        rig.session_with(json!({"cwd": rig.path("sub"), "permissionMode": "bypassPermissions"}));
    rig.model
        .play(vec![bash(&format!("cd ..; {CHANGE}")), say("done")]);
    session.run("@@ -1 +1 @@").ok();
    let after = tree(&rig, ".");

    for (command, expected) in [
        ("diff", &after),
        ("undo --dry-run", &before),
        ("checkpoint show", &after),
    ] {
        rig.sh(&format!("agentctl {command} -s {} > ../patch", session.id));
        rig.sh("git -C ../copy apply ../patch");
        assert_eq!(tree(&rig, "../copy"), *expected, "{command}");
    }
}

#[test]
fn a_binary_patch_applies_in_a_repository_that_uses_sha_256() {
    let rig = rig();
    rig.sh(r"git init -q --object-format=sha256 && printf '\0a' | tee changed > gone");
    rig.sh("git add -A && git commit -qm Files && git clone -q . ../copy");
    let change = bash(r"rm gone; printf '\0b' | tee changed > new");
    rig.model.play(vec![change, say("done")]);
    rig.session().run("Change them").ok();

    rig.sh("agentctl diff | git -C ../copy apply");
    assert_eq!(tree(&rig, "../copy"), tree(&rig, "."));
}

#[test]
fn the_patches_of_a_run_and_a_task_are_exact() {
    let rig = project();
    rig.model.play(vec![bash(CHANGE), say("done")]);
    rig.ctl(["task", "add", "Change all", "--name", "all"]).ok();
    rig.ctl(["task", "run", "--wait", "--mode", "bypassPermissions"])
        .ok();
    rig.sh(CHANGE);

    for command in ["task diff", "task diff all"] {
        rig.sh("git -C ../copy reset -q --hard");
        rig.sh(&format!("agentctl {command} | git -C ../copy apply"));
        assert_eq!(tree(&rig, "../copy"), tree(&rig, "."), "{command}");
    }
}

#[test]
fn a_patch_that_lacks_a_change_fails_and_does_not_apply() {
    let rig = project();
    let outside = rig.home.join("outside").display().to_string();
    let session = rig.session_in("bypassPermissions");
    turn(
        &rig,
        &session,
        [write("inside", "a\n"), write(&outside, "b\n")],
    );

    let ran = rig.ctl(["diff"]).exits(1);
    assert_has(&ran.stderr, "outside the repository");
    rig.write("../patch", ran.stdout);
    rig.sh("cd ../copy && ! git apply ../patch && test ! -e inside");
    rig.sh("cd ../copy && git apply --exclude='*/outside' ../patch && test -e inside");
}
