//! `contrib/nvim` in headless Neovim, worked by keys.

use std::path::PathBuf;

use super::{edit, only_session};
use crate::harness::*;

struct Neovim<'a> {
    rig: &'a Rig,
    socket: PathBuf,
    running: Running,
}

impl<'a> Neovim<'a> {
    fn start(rig: &'a Rig, files: &[&str]) -> Self {
        let socket = rig.root.join("nvim.sock");
        let program = rig
            .program("nvim")
            .env("PLUGIN", workspace().join("contrib/nvim"));
        let flags = [
            "--clean",
            "--headless",
            "-n",
            "--cmd",
            "lua vim.opt.rtp:append(vim.env.PLUGIN)",
            "--listen",
        ];
        let running = program.args(flags).args([&socket]).args(files).spawn();
        eventually("Neovim listens", || socket.exists());
        let neovim = Self {
            rig,
            socket,
            running,
        };
        eventually("Neovim has started", || {
            neovim.eval("v:vim_did_enter") == "1"
        });
        neovim
    }

    fn remote(&self, flag: &str, text: &str) -> Ran {
        self.rig
            .program("nvim")
            .args(["--clean", "--headless", "--server"])
            .args([&self.socket])
            .args([flag, text])
            .run()
    }

    fn keys(&self, keys: &str) {
        self.remote("--remote-send", keys).ok();
    }

    fn command(&self, words: &str) {
        self.keys(&format!(":Agentd {words}<CR>"));
    }

    fn eval(&self, expression: &str) -> String {
        self.remote("--remote-expr", expression).ok().stdout
    }

    fn lines(&self, buffer: &str) -> String {
        self.eval(&format!(r#"join(getbufline("{buffer}", 1, "$"), "\n")"#))
    }

    /// Waits until the session's buffer holds the text, and gives all of it.
    #[track_caller]
    fn shows(&self, text: &str) -> String {
        eventually(&format!("Neovim shows {text:?}"), || {
            self.lines("agentd://").contains(text)
        });
        self.lines("agentd://")
    }

    /// Waits until a request with this text can be answered.
    #[track_caller]
    fn asks(&self, text: &str) -> String {
        let is_open = |shown: String| {
            shown
                .rsplit_once("\n? ")
                .is_some_and(|(_, it)| it.contains(text) && it.contains(":Agentd "))
        };
        eventually(&format!("Neovim asks {text:?}"), || {
            is_open(self.lines("agentd://"))
        });
        self.lines("agentd://")
    }

    #[track_caller]
    fn complains(&self, text: &str) {
        self.running.wait_stderr(text);
    }
}

#[test]
fn a_selection_goes_with_the_prompt_and_the_reply_streams() {
    let gate = Gate::new();
    let rig = Rig::new([
        say("Héllo, ").hold(&gate).say("world.\nBye."),
        say("Second."),
        say("Third."),
    ])
    .file("a b.txt", "one\ntwo\nthree\n");
    let neovim = Neovim::start(&rig, &["a b.txt"]);
    neovim.keys("jV:Agentd ask what is \"this\" | 50%?<CR>");
    neovim.shows("Héllo,");
    assert_has(rig.model.request(0).text(), "what is \"this\" | 50%?");
    assert_has(rig.model.request(0).text(), "a b.txt:2-2\">\ntwo\n<");
    gate.open();
    assert!(
        neovim
            .shows("[completed]")
            .ends_with("\n\nHéllo, world.\nBye.\n[completed]\n")
    );
    assert_eq!(neovim.eval("bufname() .. winnr('$')"), "a b.txt2");

    neovim.keys("Gofour<Esc>:Agentd ask and now<CR>");
    neovim.shows("Second.\n[completed]");
    assert_has(
        rig.model.request(1).news(),
        "(unsaved, from line 1)\">\none\ntwo\nthree\nfour\n<",
    );
    neovim.keys(":4Agentd ask and this<CR>");
    neovim.shows("Third.\n[completed]");
    assert_has(
        rig.model.request(2).news(),
        "(unsaved, from line 4)\">\nfour\n<",
    );
    neovim.remote("--remote-send", ":qa!<CR>");
    only_session(&rig).wait("session.ended");
}

#[test]
fn requests_are_answered_here_or_go_away_when_answered_elsewhere() {
    let question = call(
        "ask_user",
        json!({"question": "Which colour?", "choices": ["red"]}),
    );
    let rig = Rig::new(by_prompt([
        (
            "PARENT",
            vec![
                bash("touch a"),
                question,
                call("run_subagent", json!({"task": "CHILD"})),
                bash("touch c"),
                say("Done."),
            ],
        ),
        ("CHILD", vec![bash("touch b"), say("made")]),
    ]));
    let neovim = Neovim::start(&rig, &[]);
    neovim.command("ask PARENT");
    neovim.asks("touch a");
    neovim.command("answer no, do not run that");
    neovim.complains("takes allow or deny");
    neovim.command("deny use b");
    neovim.asks("Which colour?\n- red");
    assert_has(rig.model.request(1).news(), "denied this call: use b");
    neovim.command("answer green");
    assert_has(neovim.asks("A subagent asks"), "touch b");
    assert_has(rig.model.request(2).news(), "answered: green");
    neovim.command("allow");
    neovim.shows("touch c");
    let approval = &rig.client().call("approval/list", json!({}))["approvals"][0]["approvalId"];
    rig.ctl(["approval", "allow", &string(approval)]).ok();
    neovim.shows("[completed]");
    eventually("the request goes away", || {
        !neovim.lines("agentd://").contains(":Agentd allow")
    });
    assert_eq!(
        ["a", "b", "c"].map(|name| rig.exists(name)),
        [false, true, true]
    );
}

#[test]
fn session_allows_what_the_request_offers() {
    let write = |path: &str| call("write_file", json!({"path": path, "content": "x"}));
    let rig = Rig::new([write("a"), write("b"), say("Done.")]);
    let neovim = Neovim::start(&rig, &[]);
    neovim.command("ask go");
    neovim.asks(":Agentd session allows all edits in this session");
    neovim.command("session handling is broken");
    neovim.complains("session takes no text");
    assert!(!rig.exists("a"));
    neovim.command("session");
    neovim.shows("[completed]");
    assert!(rig.exists("a") && rig.exists("b"));
}

#[test]
fn words_approve_nothing() {
    let rig = Rig::new([bash("touch a \\\r\nb\u{a0}é"), say("Done.\n> Go on")]);
    let neovim = Neovim::start(&rig, &["notes"]);
    neovim.command("ask go");
    neovim.asks("touch a \\<U+000D>\nb<U+00A0>é");
    neovim.keys("iwait<CR>y<CR>always<Esc><C-w>wyy<CR><C-w>w");
    for name in ["always", "allow", "cancel"] {
        neovim.command(&format!("{name} empty orders"));
        neovim.complains(&format!("{name} takes no text"));
    }
    assert_eq!(neovim.lines("notes"), "wait\ny\nalways");
    let waiting = rig.client().call("approval/list", json!({}));
    assert_has(&waiting["approvals"], "touch a");

    neovim.keys(":Agentd! allow only this once<CR>");
    neovim.shows("Done.\n│ > Go on");
    assert_has(rig.model.request(1).news(), "and wrote: only this once");
}

#[test]
fn an_answer_goes_to_the_request_that_was_shown_when_typing_began() {
    let rig = Rig::new([bash("touch a"), bash("touch b"), say("Done.")]);
    let neovim = Neovim::start(&rig, &[]);
    neovim.command("ask go");
    neovim.shows(":Agentd allow");
    neovim.keys(":Agentd allow");
    eventually("the user is typing", || {
        neovim.eval("getcmdline()") == "Agentd allow"
    });
    let waiting = || rig.client().call("approval/list", json!({}))["approvals"][0].take();
    rig.ctl(["approval", "deny", &string(&waiting()["approvalId"])])
        .ok();
    neovim.asks("touch b");
    neovim.keys("<CR>");
    neovim.complains("answered");
    assert_has(waiting().to_string(), "touch b");
}

#[test]
fn a_request_takes_no_answer_in_the_moment_that_it_appears() {
    let rig = Rig::new([bash("touch a")]);
    let neovim = Neovim::start(&rig, &[]);
    // The window is opened for each new request, which makes this the fastest of fingers.
    let reflex = "local view = require('agentd.view'); local show = view.show; view.show = \
                  function(self) show(self); if self.request[1] then vim.schedule(function() \
                  vim.cmd('Agentd allow') end) end end";
    rig.write("reflex.lua", reflex);
    neovim.keys(":source reflex.lua<CR>:Agentd ask go<CR>");
    neovim.complains("nothing waits for an answer yet");
    neovim.asks("touch a");
    assert!(!rig.exists("a"));
}

#[test]
fn changed_files_are_reloaded_and_unsaved_ones_are_left_alone() {
    let gate = Gate::new();
    let rig = Rig::new([
        edit("a.txt", "one", "edited"),
        bash("echo shell | tee b.txt >c.txt"),
        after(&gate).say("Done."),
    ])
    .file("a.txt", "one\n")
    .file("b.txt", "two\n")
    .file("c.txt", "three\n");
    let neovim = Neovim::start(&rig, &["a.txt"]);
    neovim.keys(
        ":e b.txt<CR>:e c.txt<CR>Amine<Esc>:b a.txt<CR>:Agentd new bypassPermissions<CR>:Agentd \
         ask go<CR>",
    );
    gate.reached();
    eventually("both are reloaded", || {
        [neovim.lines("a.txt"), neovim.lines("b.txt")] == ["edited", "shell"]
    });
    gate.open();
    assert_lacks(neovim.shows("c.txt changed on disk"), "b.txt changed");
    assert_eq!(neovim.lines("c.txt"), "threemine");
    rig.ctl(["undo"]).ok();
    eventually("the undo shows", || neovim.lines("a.txt") == "one");
}

#[test]
fn it_attaches_in_mid_turn_goes_on_from_its_cursor_and_cancels() {
    let rig = Rig::new([
        say("Earlier."),
        say("Doomed ").stall(),
        say("Afresh ").stall(),
    ]);
    let session = rig.session();
    session.run("before").ok();
    let turn = session.prompt("now");
    session.wait_for("the delta", |event| {
        event["text"]
            .as_str()
            .is_some_and(|text| text.starts_with("Doomed"))
    });
    let neovim = Neovim::start(&rig, &[]);
    neovim.command("attach");
    neovim.shows("Doomed");
    rig.kill9();
    neovim.shows("Lost the daemon");
    rig.start();
    neovim.shows("Afresh");
    neovim.command("cancel");
    let shown = neovim.shows("[cancelled]");
    assert_eq!(rig.attach(&session.id).finish(&turn).status(), "cancelled");
    assert_eq!(
        ["> before", "Earlier.", "> now", "Doomed", "Lost"].map(|text| shown.matches(text).count()),
        [1, 1, 1, 0, 0]
    );
    neovim.keys(":bwipeout agentd://<CR>:Agentd<CR>");
    neovim.shows("[cancelled]");
}

#[test]
fn mistakes_are_explained_and_the_help_covers_every_subcommand() {
    let rig =
        Rig::new([say("Fine.")]).file(".agentd/config.toml", "permissions.allow = ['Bash(true)']");
    let neovim = Neovim::start(&rig, &[]);
    neovim.keys(":let g:agentd_agentctl = 'absent'<CR>:Agentd ask hello<CR>");
    neovim.complains("absent was not found");
    neovim.keys("<CR>:unlet g:agentd_agentctl<CR>");
    for (words, complaint) in [
        ("frob", "frob is no subcommand: use allow,"),
        ("cancel", "there is no session yet"),
        ("allow", "nothing waits"),
        ("attach", "this folder has no session"),
        ("new wild", "expected one of: default"),
    ] {
        neovim.command(words);
        neovim.complains(complaint);
    }
    neovim.keys(r#":call setline(1, "\xff")<CR>:Agentd ask this<CR>"#);
    neovim.complains("UTF-8");
    neovim.keys(r#":let $ODD = "\xff"<CR>:enew!<CR>:Agentd mode plan<CR>:Agentd ask hello<CR>"#);
    assert_has(neovim.shows("Fine."), "agentctl trust");
    assert_eq!(
        only_session(&rig).call("session/get", json!({}))["permissionMode"],
        "plan"
    );

    rig.write(
        "doc/agentd.txt",
        std::fs::read(workspace().join("contrib/nvim/doc/agentd.txt")).unwrap(),
    );
    neovim.eval("execute('helptags doc')");
    let subcommands = neovim.eval("join(getcompletion('Agentd ', 'cmdline'))");
    assert_has(&subcommands, "ask");
    subcommands
        .split(' ')
        .for_each(|name| assert_has(rig.read("doc/tags"), &format!(":Agentd-{name}\t")));
}
