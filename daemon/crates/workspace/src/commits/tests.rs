//! Applies runs as commits in real repositories.

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use agentd_protocol::agent::Applied;

use super::Landed;
use super::index_lock::MARK;
use crate::Branch;
use crate::test_repository::{Files, GONE, TestRepository};

const OTHER: &str = "Apply the run's other changes";
const LINES: &str = "1\n2\n3\n4\n5\n6\n7\n";

/// A checkout with a run's branch.
struct Run {
    checkout: TestRepository,
    branch: Branch,
    base: String,
    tip: String,
    landed: Vec<Landed>,
}

impl Run {
    /// Starts a run in a checkout that has committed `f`, and has these uncommitted files.
    async fn new(uncommitted: Files<'_>) -> Self {
        let checkout = TestRepository::new().await;
        checkout.commit(&[("f", LINES)]).await;
        checkout.write(uncommitted);
        Self::start(checkout).await
    }

    async fn start(checkout: TestRepository) -> Self {
        let repository = checkout.repository.clone();
        let base = repository.snapshot_uncommitted_work().await.unwrap();
        let name = "agentd/run".to_owned();
        let branch = Branch { repository, name };
        branch.ensure(&base, &base).await.unwrap();
        Self {
            checkout,
            branch,
            tip: base.clone(),
            base,
            landed: Vec::new(),
        }
    }

    /// Adds a commit to the branch. Its task is the first letter of `subject`, or none for `-`.
    async fn land(&mut self, subject: &str, files: Files<'_>) {
        let task = &subject[..1];
        let message = format!("{subject}\n\nAgentd-Task: {task}");
        self.tip = self.checkout.child(&self.tip, &message, files).await;
        if task != "-" {
            self.landed.push(Landed {
                task: task.to_owned(),
                commit: self.tip.clone(),
            });
        }
    }

    fn rebuild(&mut self) {
        self.tip.clone_from(&self.base);
        self.landed.clear();
    }

    async fn try_apply(&self) -> anyhow::Result<Applied> {
        self.branch
            .apply_as_commits(&self.base, &self.tip, &self.landed, None)
            .await
    }

    /// Applies the run, and returns the subjects of the new commits.
    async fn apply(&self) -> Vec<String> {
        let applied = self.try_apply().await.unwrap();
        assert_eq!(applied.conflicts, Vec::<PathBuf>::new());
        assert_eq!(self.branch.base().await.unwrap().unwrap(), self.tip);
        assert_eq!(self.locks(), Vec::<PathBuf>::new());
        if let Some(last) = applied.commits.last() {
            assert_eq!(self.checkout.git("rev-parse HEAD").await, *last);
        }
        let mut subjects = Vec::new();
        for commit in applied.commits {
            let log = format!("log -1 --format=%s {commit}");
            subjects.push(self.checkout.git(&log).await);
        }
        subjects
    }

    async fn status(&self) -> String {
        self.checkout.git("status --porcelain").await
    }

    async fn assert_clean_at_tip(&self) {
        assert_eq!(self.status().await, "");
        let differences = self.branch.repository.changed("HEAD", &self.tip).await;
        assert_eq!(differences.unwrap(), Vec::<PathBuf>::new());
    }

    /// Everything that a refusal or a conflict must leave alone.
    async fn state(&self) -> [String; 4] {
        [
            self.checkout.git("show-ref --head").await,
            self.checkout.git("ls-files --stage").await,
            self.checkout.git("diff").await,
            self.status().await,
        ]
    }

    fn locks(&self) -> Vec<PathBuf> {
        let walk = ignore::WalkBuilder::new(self.branch.repository.0.join(".git"))
            .standard_filters(false)
            .build();
        let paths = walk.flatten().map(ignore::DirEntry::into_path);
        paths
            .filter(|path| path.extension().is_some_and(|end| end == "lock"))
            .collect()
    }
}

#[tokio::test]
async fn each_task_becomes_one_commit() {
    type Commits<'a> = &'a [(&'a str, Files<'a>)];
    let rows: &[(Commits, &[&str])] = &[
        (&[("a", &[("a", "1")]), ("b", &[("f", GONE)])], &["a", "b"]),
        (&[("a", &[]), ("b", &[("b", "1")])], &["b"]),
        (&[("a", &[("f", GONE), ("f/in", "1")])], &["a"]),
        // A revision joins its task's first commit.
        (
            &[
                ("a", &[("a", "1")]),
                ("b", &[("b", "1")]),
                ("a2", &[("a", "2")]),
            ],
            &["a", "b"],
        ),
        // Here the revision needs `b`, which does not need `a`.
        (
            &[
                ("a", &[("a", "1")]),
                ("b", &[("b", "1")]),
                ("a2", &[("b", "2")]),
            ],
            &["b", "a"],
        ),
        (
            &[
                ("a", &[("a", "1")]),
                ("b", &[("a", "2")]),
                ("a2", &[("a", "3")]),
            ],
            &["a", "b", "a2"],
        ),
        (
            &[
                ("-", &[("x", "1")]),
                ("a", &[("x", "2")]),
                ("-", &[("y", "1")]),
            ],
            &[OTHER, "a"],
        ),
        (&[("a", &[("a", "1")]), ("-", &[("a", "2")])], &["a", OTHER]),
        // Work that was dropped again leaves no commit.
        (
            &[
                ("-", &[("x", "1")]),
                ("a", &[("a", "1")]),
                ("-", &[("x", GONE)]),
            ],
            &["a"],
        ),
    ];
    for (commits, expected) in rows {
        let mut run = Run::new(&[]).await;
        for (subject, files) in *commits {
            run.land(subject, files).await;
        }
        assert_eq!(run.apply().await, *expected, "{commits:?}");
        run.assert_clean_at_tip().await;
        assert!(run.apply().await.is_empty(), "{commits:?}");
    }
}

#[tokio::test]
async fn the_users_work_stays_uncommitted() {
    let mut run = Run::new(&[("f", "one\n2\n3\n4\n5\n6\n7\n"), ("notes", "mine")]).await;
    run.land("a", &[("f", "one\n2\n3\n4\n5\n6\nseven\n")]).await;
    let checkout = &run.checkout;
    checkout.write(&[("later", "1")]);
    checkout.git("add later").await;
    checkout.git("commit -qm Later").await;
    checkout.git("add f").await;
    checkout.write(&[("f", "one\n2\n3\nfour\n5\n6\n7\n"), ("meant", "1")]);
    checkout.git("add -N meant").await;

    assert_eq!(run.apply().await, ["a"]);
    assert_eq!(
        checkout.show("HEAD", "f").await,
        "1\n2\n3\n4\n5\n6\nseven\n"
    );
    assert_eq!(checkout.show("", "f").await, "one\n2\n3\n4\n5\n6\nseven\n");
    assert_eq!(checkout.read("f"), "one\n2\n3\nfour\n5\n6\nseven\n");
    assert_eq!(run.status().await, "MM f\n A meant\n?? notes");
    assert_eq!(checkout.git("log --format=%s").await, "a\nLater\nMine");
    assert_eq!(
        checkout.git("log -1 --format=%an:%b").await,
        "Ada:Agentd-Task: a"
    );
}

#[tokio::test]
async fn a_conflict_changes_nothing() {
    // The run's start, its change, and what the user writes and then does.
    let rows: &[(Files, &str, Files, &[&str])] = &[
        (&[], "f", &[("f", "mine")], &[]),
        (&[], "f", &[("f", "mine")], &["commit -qam Mine"]),
        (&[], "f", &[("f", "mine")], &["add f", "restore -s HEAD f"]),
        (&[], "new", &[("new", "mine")], &[]),
        (&[], "new", &[("new", "mine"), (".gitignore", "new")], &[]),
        // The task's change cannot be committed without the user's file.
        (&[("notes", "mine")], "notes", &[], &[]),
    ];
    for (uncommitted, path, mine, commands) in rows {
        let mut run = Run::new(uncommitted).await;
        run.land("a", &[("a", "1")]).await;
        run.land("b", &[(path, "theirs")]).await;
        run.checkout.write(mine);
        for command in *commands {
            run.checkout.git(command).await;
        }
        let before = run.state().await;
        let applied = run.try_apply().await.unwrap();
        assert_eq!(applied.conflicts, [PathBuf::from(path)], "{commands:?}");
        assert!(applied.commits.is_empty() && run.locks().is_empty());
        assert_eq!(run.state().await, before);
        assert_ne!(run.checkout.read(path), "theirs");
    }
}

#[tokio::test]
async fn a_busy_checkout_is_refused() {
    for (file, text, expected) in [
        (".git/MERGE_HEAD", "", "a merge is in progress"),
        (".git/rebase-merge/onto", "", "a rebase is in progress"),
        (".git/CHERRY_PICK_HEAD", "", "a cherry-pick is in progress"),
        (".git/BISECT_LOG", "", "a bisect is in progress"),
        (".git/HEAD", "ref: refs/heads/agentd/run\n", "own branch"),
        (".git/index.lock", "DIRC", "another git command"),
    ] {
        let mut run = Run::new(&[]).await;
        run.land("a", &[("a", "1")]).await;
        run.checkout.write(&[(file, text)]);
        let before = run.state().await;
        let error = run.try_apply().await.unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
        assert_eq!(run.state().await, before);
        assert_eq!(run.checkout.read(file), text);
    }
}

#[tokio::test]
async fn a_detached_or_unborn_head_takes_commits() {
    let mut run = Run::new(&[]).await;
    run.land("a", &[("a", "1")]).await;
    run.checkout.git("checkout -q --detach").await;
    assert_eq!(run.apply().await, ["a"]);
    assert_eq!(run.checkout.git("rev-parse main").await, run.base);

    let checkout = TestRepository::new().await;
    checkout.write(&[("notes", "mine")]);
    let mut run = Run::start(checkout).await;
    run.land("a", &[("a", "1")]).await;
    assert_eq!(run.apply().await, ["a"]);
    assert_eq!(run.checkout.git("log --format=%s main").await, "a");
    assert_eq!(run.status().await, "?? notes");
}

#[tokio::test]
async fn commits_follow_a_plain_apply() {
    let rows: &[(&[&str], &[&str])] = &[
        (&[], &["a", "b", "c"]),
        (&["add --all"], &["a", "b", "c"]),
        (&["stash -qu"], &["a", "b", "c"]),
    ];
    for (commands, expected) in rows {
        let mut run = Run::new(&[]).await;
        run.land("a", &[("f", "a"), (".env", "A=1")]).await;
        run.land("b", &[("f", "b")]).await;
        run.branch.apply(&run.tip, None).await.unwrap();
        for command in *commands {
            run.checkout.git(command).await;
        }
        run.land("c", &[("f", "c")]).await;
        assert_eq!(run.apply().await, *expected, "{commands:?}");
        run.assert_clean_at_tip().await;
    }

    let mut run = Run::new(&[]).await;
    run.land("a", &[("f", "a")]).await;
    run.branch.apply(&run.tip, None).await.unwrap();
    run.checkout.write(&[("f", "edited")]);
    assert_eq!(run.apply().await, ["a"]);
    assert_eq!(run.checkout.read("f"), "edited");
    assert_eq!(run.status().await, " M f");
}

#[tokio::test]
async fn what_the_user_has_committed_is_not_committed_again() {
    let mut run = Run::new(&[]).await;
    run.land("a", &[("f", "a"), ("scrap", "1")]).await;
    run.land("b", &[("f", "b"), ("scrap", GONE)]).await;
    run.branch.apply(&run.tip, None).await.unwrap();
    run.checkout.commit(&[]).await;
    run.land("c", &[("c", "1")]).await;
    assert_eq!(run.apply().await, ["c"]);
    run.assert_clean_at_tip().await;
}

#[tokio::test]
async fn a_second_call_commits_only_what_is_new() {
    let mut run = Run::new(&[]).await;
    run.land("a", &[("f", "0\n1\n2\n3\n4\n5\n6\n7\n")]).await;
    run.land("b", &[("b", "1")]).await;
    run.land("c", &[("f", "0\n1\n2\n3\n4\n5\n6\nc\n")]).await;
    assert_eq!(run.apply().await, ["a", "b", "c"]);
    run.checkout.git("commit -q --amend -m Reworded").await;

    run.land("b2", &[("b", "2")]).await;
    assert_eq!(run.apply().await, ["b2"]);

    // `a` is dropped, and `d` is new.
    run.rebuild();
    run.land("b", &[("b", "1")]).await;
    run.land("d", &[("d", "1")]).await;
    run.land("c", &[("f", "1\n2\n3\n4\n5\n6\nc\n")]).await;
    run.land("b2", &[("b", "2")]).await;
    assert_eq!(run.apply().await, [OTHER, "d"]);
    run.assert_clean_at_tip().await;

    run.branch.delete().await.unwrap();
    assert_eq!(run.checkout.git("for-each-ref refs/agentd").await, "");
}

#[tokio::test]
async fn commits_that_the_user_has_reset_are_made_again() {
    for how in ["--hard", "--mixed", "--soft"] {
        let mut run = Run::new(&[]).await;
        run.land("a", &[("f", "a"), ("a", "1")]).await;
        run.apply().await;
        run.checkout.git(&format!("reset -q {how} HEAD^")).await;
        assert_eq!(run.apply().await, ["a"], "{how}");
        run.assert_clean_at_tip().await;
    }
}

#[tokio::test]
async fn both_ways_to_apply_count_from_a_new_base() {
    let mut run = Run::new(&[]).await;
    run.land("a", &[("a", "1")]).await;
    run.apply().await;
    run.tip = run.checkout.commit(&[("a", "mine")]).await;
    run.landed.clear();
    run.branch
        .rebase_applied(&run.base, &run.tip)
        .await
        .unwrap();
    run.land("b", &[("a", "2")]).await;

    let applied = run.branch.apply(&run.tip, None).await.unwrap();
    assert_eq!(applied.paths, [PathBuf::from("a")]);
    assert_eq!(run.apply().await, ["b"]);
    run.assert_clean_at_tip().await;
}

#[tokio::test]
async fn commits_are_signed_if_the_user_signs() {
    let mut run = Run::new(&[]).await;
    run.land("a", &[("a", "1")]).await;
    let checkout = &run.checkout;
    checkout.git("config commit.gpgsign true").await;
    checkout.git("config gpg.format openpgp").await;
    checkout.git("config gpg.program false").await;
    let before = run.state().await;
    assert!(run.try_apply().await.is_err());
    assert_eq!(run.state().await, before);

    let signer = "#!/bin/sh\ncat >/dev/null\nprintf '\\n[GNUPG:] SIG_CREATED \\n' >&2\necho seal\n";
    checkout.write(&[(".git/signer", signer)]);
    let signer = checkout.repository.0.join(".git/signer");
    std::fs::set_permissions(&signer, std::fs::Permissions::from_mode(0o755)).unwrap();
    let setting = ["config", "gpg.program", signer.to_str().unwrap()];
    checkout.repository.git(setting).await.unwrap();
    run.apply().await;
    let commit = checkout.git("cat-file commit HEAD").await;
    assert!(commit.contains("gpgsig seal"), "{commit}");
}

/// Leaves the checkout as a kill after each of a call's writes would, with every lock that the call
/// or its git could hold.
#[tokio::test]
async fn a_call_that_was_killed_is_finished_by_the_next() {
    const RECORD: &str = ".git/refs/agentd/committed/agentd/run";
    const WRITTEN: [&str; 6] = [
        "f",
        "z",
        ".git/refs/agentd/base/agentd/run",
        ".git/index",
        RECORD,
        ".git/refs/heads/main",
    ];
    for finished in 0..=WRITTEN.len() {
        let mut run = Run::new(&[("notes", "mine")]).await;
        run.land("a", &[("f", "a")]).await;
        run.land("b", &[("f", "b"), ("z", "1")]).await;
        let top = &run.branch.repository.0;
        let before = WRITTEN.map(|path| std::fs::read(top.join(path)).ok());

        // With the branch locked, the call does everything but move HEAD and confirm its record.
        run.checkout.write(&[(".git/refs/heads/main.lock", "")]);
        run.try_apply().await.unwrap_err();
        let record = run.checkout.read(RECORD);
        let log = format!("log -1 --format=%b {}", record.trim());
        let record: serde_json::Value =
            serde_json::from_str(&run.checkout.git(&log).await).unwrap();
        let commit = format!("{}\n", record["head"].as_str().unwrap());
        run.checkout.write(&[(".git/refs/heads/main", &commit)]);

        for (path, content) in WRITTEN.iter().zip(before).skip(finished) {
            match content {
                Some(content) => std::fs::write(top.join(path), content).unwrap(),
                None => std::fs::remove_file(top.join(path)).unwrap(),
            }
        }
        run.checkout.write(&[
            (".git/index.lock", &format!("{MARK}{commit}")),
            (".git/agentd-index/index.lock", ""),
            (".git/HEAD.lock", ""),
            (".git/refs/heads/main.lock", &commit),
            (".git/refs/agentd/base/agentd/run.lock", ""),
            (".git/refs/agentd/committed/agentd/run.lock", ""),
        ]);

        run.apply().await;
        let log = run.checkout.git("log --format=%s").await;
        assert_eq!(log, "b\na\nMine", "{finished}");
        assert_eq!(run.status().await, "?? notes", "{finished}");
    }
}

#[tokio::test]
async fn a_run_is_applied_on_any_thread() {
    let mut run = Run::new(&[]).await;
    run.land("a", &[("a", "1")]).await;
    let applied = tokio::spawn(async move {
        run.branch.rebase_applied(&run.base, &run.base).await?;
        run.try_apply().await
    });
    assert_eq!(applied.await.unwrap().unwrap().commits.len(), 1);
}
