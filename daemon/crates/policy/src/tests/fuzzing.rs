//! Fuzzes the reading and the judging of shell commands, and keeps what that has found.

use agentd_core::MAX_COMMAND_BYTES;
use agentd_core::fuzz::{Corpus, within_bounds};

use super::{Deny, Fixture, Mode};

fn fixture() -> Fixture {
    Fixture::new("allow = ['Bash(make *)']\ndeny = ['Bash(rm *)', 'Read(.env)']").mode(Mode::Auto)
}

#[test]
fn fuzz_shell_words() {
    let corpus = Corpus {
        name: "shell-words",
        seeds: &[
            "cd src && A=1 make -j2 'a b' \"$HOME/c\" > out 2>&1 | tail -n 3",
            "cat <<'E' | grep -e a src/*.rs\n$(ls)\nE\necho ${a:-$'b'} ~/c",
            "for a in {1..3}; do [[ $a == b ]] || echo $((a + 1)) `pwd`; done",
            "find . -name '*.rs' -exec sed -n 1,2p {} + | xargs -0 env -i sh -c 'ls'",
            "git -C src commit -m \"$(cat <<E\na\nE\n)\" && git push origin main",
            "case $a in a|b) f() { a[1]=2; };; esac; timeout 5 awk '{print $1}' <(npm ci)",
        ],
        words: &[
            "eval ", "env ", "sudo ", "sh -c ", "xargs ", "-exec ", "cd a; ", "a && ", "a | ",
            "; ", "<<E\n", "<<E ", ">a ", "$", "`", "#", "*", "?", "*/", "../", "~", "-", "\\\n",
            "! ", "a=b ", "$(", "${", "$'", "[", "{",
        ],
        pairs: &[
            ("$(", ")"),
            ("\"$(", ")\""),
            ("(", ")"),
            ("{ ", "; }"),
            ("${a:-", "}"),
            ("$((", "))"),
            ("<(", ")"),
            ("[[ ", " ]]"),
            ("if a; then ", "; fi"),
            ("$(cat <<E\n", "\nE\n)"),
        ],
        // A long command takes seconds to judge, so only a long run tries those.
        max_bytes: if std::env::var_os("FUZZ_SECONDS").is_some() {
            MAX_COMMAND_BYTES
        } else {
            4 << 10
        },
    };
    let fixture = fixture();
    corpus.fuzz(move |text| {
        fixture.bash(text);
    });
}

#[test]
fn a_denied_command_is_found_after_any_amount_of_nesting() {
    for line in [
        format!("{}rm a", "eval ".repeat(20_000) + "ls; "),
        format!("echo {}ls{}; rm a", "$(".repeat(30_000), ")".repeat(30_000)),
        format!("{}\nrm a", "cat <<E ".repeat(15_000)),
        format!(
            "c{}a <<E {}; rm a",
            "$((".repeat(25_000),
            ")".repeat(50_000)
        ),
        format!("ls {}; rm a", "*.rs ".repeat(25_000)),
        format!("ls {}; rm a", "?".repeat(120_000)),
    ] {
        let fixture = fixture();
        within_bounds(move || assert_eq!(fixture.bash(&line).decision, Deny));
    }
}
