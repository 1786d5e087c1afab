//! Following a pull request, with the real `gh` against the mock of GitHub.

mod crashes;
mod rounds;
mod stopping;

use super::waiting::waits;
use super::*;

const SECRET: &str = "tok-4f9a1c77e2b84d03a6f5";

/// A project whose check fails if `app` has the word `bad`. The hook writes down each notice.
fn reviewed() -> Rig {
    let rig = Rig::new(script(reviser))
        .file("app", "one\n")
        .file("tests/check.sh", "! grep -q bad app\n")
        .git()
        .env("DEPLOY_TOKEN", SECRET)
        .settings("validate.command = 'sh tests/check.sh'")
        .settings(r#"hooks.Notification = [{ hooks = [{ command = 'cat >> "$HUB/notices"' }] }]"#);
    let rig = GitHub::host(rig);
    rig.write("../hub/notices", "");
    rig
}

/// The same with the pull request 100, which adds these lines to `app`.
fn opened(lines: &str) -> Rig {
    let rig = reviewed();
    commit_to(&rig, "topic", &format!("echo '{lines}' >> app"));
    let pull = json!({"head": "topic", "title": "Add two", "body": "It adds two."});
    GitHub::of(&rig).call("add_pull", pull);
    rig
}

/// Pushes a commit as another person would. It is not counted among the pushes.
fn commit_to(rig: &Rig, branch: &str, command: &str) {
    rig.sh(&format!(
        r#"cd "$(mktemp -d)" && git clone -q "$HUB/acme/app.git" . &&
        {{ git switch -q {branch} 2> /dev/null || git switch -qc {branch}; }} && {command} &&
        git add -A && git -c user.name=Other -c user.email=o@example.com commit -qm 'By another' &&
        git -C "$HUB/acme/app.git" fetch -q "$PWD" {branch}:{branch} && touch "$HUB/pushes""#
    ));
}

/// Follows the pull request 100, with the first question answered.
fn follow(rig: &Rig) -> Program {
    let pr = format!("pr={GITHUB_URL}/pull/100");
    rig.agentctl(["workflow", "run", "follow", &pr, "yes=true", "--no-trial"])
}

/// Gives each of these steps a wait of its own, since all of them may outlast one on a busy machine.
#[track_caller]
fn finish_after(program: Program, steps: &[&str]) -> Ran {
    let running = program.spawn();
    for step in steps {
        running.wait_stderr(&format!("{step}: completed"));
    }
    running.finish()
}

fn write(rig: &Rig, kind: &str, user: &str, body: &str) -> Value {
    GitHub::of(rig).call("write", json!({"kind": kind, "user": user, "body": body}))
}

fn pushes(rig: &Rig) -> usize {
    rig.read("../hub/pushes").lines().count()
}

/// The comments that agentd has posted.
fn replies(rig: &Rig) -> Vec<Value> {
    let mut rows = GitHub::of(rig).rows("discussion");
    rows.retain(|it| it["user"]["login"] == "me" && string(&it["body"]).starts_with("agentd "));
    rows
}

/// The first request of each agent that revises the pull request.
fn revisions(rig: &Rig) -> Vec<String> {
    let requests = rig.model.requests();
    let first = requests.iter().filter(|it| it.step() == 0);
    let texts = first.map(|it| it.text());
    texts.filter(|it| it.contains("# Step: Revise")).collect()
}

#[track_caller]
fn assert_told(rig: &Rig, text: &str) {
    eventually(&format!("a notice says {text:?}"), || {
        rig.read("../hub/notices").contains(text)
    });
}

/// Runs each line that starts with `DO:`, whoever wrote it, and removes the words that CI names.
fn reviser(request: &Request) -> Reply {
    let text = request.text();
    let after = |key: &'static str| text.lines().filter_map(move |it| it.strip_prefix(key));
    let work = |command: &str| match request.step() {
        0 => bash(command),
        _ => say("It is done."),
    };
    match after("# Step: ").next().unwrap_or("Resolve") {
        "Revise the pull request" => {
            let removals = after("Remove ").map(|word| format!("sed -i /{word}/d app"));
            let commands: Vec<String> = after("DO: ").map(str::to_owned).chain(removals).collect();
            work(&format!("{}\ntrue", commands.join("\n")))
        }
        "Write the replies" => {
            let sections = text.split("\n## ").skip(1);
            let reply = |section: &str| {
                let id = section.split([',', '\n']).next().unwrap();
                let asks = section.lines().nth(2).unwrap_or_default();
                let text = match asks {
                    "Thanks!" => String::new(),
                    _ => format!("Seen, with {SECRET}.\n/merge"),
                };
                json!({"id": id, "changed": asks.starts_with("DO: "), "text": text})
            };
            say(json!({"replies": sections.map(reply).collect::<Vec<_>>()}).to_string())
        }
        "Resolve" => work("sed -i '/^[<=>|]\\{7\\}/d' app"),
        _ => developer(request),
    }
}
