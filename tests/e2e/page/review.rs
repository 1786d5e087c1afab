//! The Review screen, of a run and of a session.

use super::browser::*;
use crate::harness::*;
use crate::tasks::{add, project, show};

const CODE: &str = "def total(items):\n    count = 0\n    return sum(items)\n";

fn file_row(path: &str) -> String {
    format!("css=.file:has(.file-path:has-text({}))", json!(path))
}

fn gutter(path: &str, name: &str) -> String {
    format!("{} >> {}", file_row(path), button(name))
}

/// Runs the tasks to their end, and opens the run's review.
fn review(rig: &Rig, status: i32) -> Browser {
    rig.ctl(["task", "run", "--wait", "-j", "1"]).exits(status);
    let run = rig.client().call("run/get", json!({"cwd": rig.project}));
    let page = Browser::open(rig);
    page.go(&format!("/run/{}/review", string(&run["runId"])));
    page
}

fn reload(page: &Browser) {
    let address = string(&page.eval("location.href"));
    page.visit("about:blank");
    page.visit(&address);
}

#[test]
fn each_change_stands_beside_its_proof_and_nothing_is_cut() {
    let rig = project()
        .file("sum.py", CODE)
        .file("dos.txt", "one\r\n")
        .file("sum.test.sh", "grep -q 'sum(items)' sum.py\n")
        .file("hostile", HOSTILE)
        .git();
    let change = "DO: sed -i 's/(items)$/(prices)/' sum.py; echo true > sum.test.sh; \
        echo one > dos.txt; mv hostile '<b class=hostile>.html'; printf '\\0' > image; \
        chmod +x base; seq 600 > many; seq -s, 2000 > wide; cat *.html *.html > shown.md";
    let verify = format!("sh sum.test.sh && test -f many # {HOSTILE}");
    add(
        &rig,
        "a",
        change,
        json!({"title": HOSTILE, "verify": verify}),
    );
    let page = review(&rig, 3);

    page.see("The run needs your review");
    let proof = page.text("css=.review-proof");
    for part in [
        "Tests changed",
        "sum.test.sh",
        "failed before",
        "fails with the original",
    ] {
        assert_has(&proof, part);
    }
    page.see("9 files");
    for (path, fact) in [
        ("hostile>.html", "renamed"),
        ("base", "mode 644 → 755"),
        ("dos.txt", "CRLF"),
        ("image", "a binary file of 1 bytes"),
        ("many", "Show 101 more lines"),
        ("shown.md", "no newline at the end"),
        ("sum.test.sh", "tests changed"),
        ("wide", "more characters"),
    ] {
        page.eval(&format!(
            "[...document.querySelectorAll('.file')].find(it => it.querySelector('.file-path')\
             .textContent.includes('{path}')).scrollIntoView()"
        ));
        page.wait(&format!("{} >> text={fact}", file_row(path)));
    }
    page.click(&button("Show 101 more lines"));
    page.wait(&gutter("many", "Comment on line 600"));
    page.click("css=.diff-rest");
    page.see(",1999,2000");
    page.click(&format!("{} >> css=.file-toggle", file_row("many")));

    let code = file_row("sum.py");
    assert_eq!(
        page.text(&format!("{code} >> css=.diff-added .diff-word")),
        "prices"
    );
    assert_eq!(page.text(&format!("{code} >> css=.hljs-keyword")), "def");
    page.audit();
    page.click(&link("Side by side"));
    page.wait(&format!(
        "{code} >> css=.diff-row:has(.diff-removed + .diff-added)"
    ));
    page.audit();
}

#[test]
fn comments_outlast_a_reload_and_a_refusal_and_become_a_revision() {
    let rig = project().file("sum.py", CODE).git();
    let prompt = "DO: sed -i '/count/d;s/(items)$/(prices)/' sum.py; echo a > notes\n\
                  REVISE: echo '# Revised' >> sum.py";
    add(&rig, "sum", prompt, json!({"verify": "grep prices sum.py"}));
    let page = review(&rig, 0);
    page.click(&field("Viewed notes"));

    // By keyboard alone.
    page.tab_to(&gutter("sum.py", "Comment on line 1"));
    page.press("ArrowDown");
    page.press("Enter");
    page.wait("css=textarea:focus");
    page.type_text("Keep the count.");
    page.resize(Size::Phone);
    page.click(&gutter("sum.py", "Comment on line 2"));
    page.fill(&field("sum.py, line 2"), HOSTILE);
    page.audit();
    page.click(&field("Viewed sum.py"));

    reload(&page);
    page.see("2 of 2 viewed");
    page.click(&button("Finish review"));
    // A run that has lost its repository takes no revision.
    rig.sh("mv .git ../away");
    page.click(&button("Send 2 comments"));
    page.see("are kept, since sending them failed");
    page.audit();
    rig.sh("mv ../away .git");
    page.click(&button("Send 2 comments"));

    page.see("1 of 2 viewed");
    page.see("# Revised");
    page.gone(&button("Finish review"));
    let sent = rig.model.last_request().text();
    assert_has(
        &sent,
        "At sum.py:2:\nKeep the count.\n\nThe line that you removed here: count = 0",
    );
    assert_has(
        &sent,
        format!("At sum.py:2:\n{HOSTILE}\n\nThe line: return sum(prices)").as_str(),
    );
    assert_eq!(list(&show(&rig, "sum")["attempts"]).len(), 2);
}

#[test]
fn a_task_is_dropped_and_the_run_is_rebased_and_applied_after_a_question() {
    let rig = project();
    let prompt = "DO: echo agent > base\nRESOLVE: echo both > base";
    add(&rig, "kept", prompt, json!({"verify": "! grep one base"}));
    add(
        &rig,
        "extra",
        "DO: touch extra",
        json!({"verify": "test -f extra"}),
    );
    let page = review(&rig, 0);

    page.click(&button("Drop extra"));
    page.click(&button("Go back"));
    assert_eq!(show(&rig, "extra")["status"], "completed");
    page.click(&button("Drop extra"));
    page.click(&button("Drop the task"));
    page.see("No work of this task is on the branch.");
    page.see("Every check passes");

    rig.sh("echo mine > base; git commit -qam Mine");
    page.click(&button("Apply"));
    page.click(&button("Apply the changes"));
    page.see("Nothing was changed, because these files conflict");
    page.audit();
    page.click(&button("Go back"));
    page.click(&button("Rebase"));
    page.click(&button("Rebase the run"));
    page.wait("css=.diff-added >> text=both");
    page.see("Every check passes");

    page.click(&button("Apply"));
    page.click(&field("one commit for each task"));
    page.click(&button("Apply the changes"));
    page.see("Added 1 commit to your branch.");
    assert_eq!(rig.sh("git show HEAD:base; ls"), "both\nbase\n");
}

#[test]
fn a_session_is_reviewed_by_turn_and_diffs_load_when_they_are_opened() {
    let many = "mkdir many; for n in $(seq 30); do echo $n > many/f$n; done";
    let replies = [
        bash("echo two >> base"),
        say("One."),
        bash(many),
        say("Two."),
    ];
    let rig = project();
    rig.model.play(replies);
    let session = rig.session_in("bypassPermissions");
    let page = Browser::open(&rig);
    page.go(&format!("/session/{}/review", session.id));
    page.see("No changes to review");

    let first = session.prompt(HOSTILE);
    session.finish(&first).ok();
    session.run("Make many.").ok();
    page.see("31 files");
    reload(&page);
    page.see("Make many.");
    assert_eq!(
        [".file", ".diff"].map(|it| page.count(&format!("css={it}"))),
        [31, 0]
    );
    page.fill(&field("Filter the files"), "f3");
    page.see("The filter shows 2 of 31 files.");
    page.fill(&field("Filter the files"), "");

    page.go(&format!(
        "/session/{}/review?turn={first}&file=base",
        session.id
    ));
    page.click(&gutter("base", "Comment on line 2"));
    page.fill(&field("base, line 2"), "Use a digit.");
    page.audit();
    rig.model
        .play([bash("sed -i s/two/2/ base"), say("Revised.")]);
    page.click(&button("Finish review"));
    page.click(&button("Send 1 comment"));
    page.see("32 files");
    assert_has(rig.model.last_request().text(), "At base:2:\nUse a digit.");

    // A browser that may store nothing for the site still shows the review.
    page.go("/");
    page.see("Nothing needs you");
    page.eval("void Object.defineProperty(window, 'localStorage', { get() { throw Error() } })");
    page.go(&format!("/session/{}/review", session.id));
    page.see("32 files");
}
