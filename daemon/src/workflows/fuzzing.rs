//! Fuzzes the reading of templates, and all that the daemon fills in by itself. What it leaves to a
//! process of its own is tried in the end-to-end tests.

use agentd_core::fuzz::{Corpus, within_bounds};
use serde_json::json;

use super::language::{self, Form, Job};
use super::{Template, Variables};

#[test]
fn fuzz_template_texts() {
    let corpus = Corpus {
        name: "template-texts",
        seeds: &[
            "a {{ item.text | upper | clip(3) ~ item.list[0] }} {# b #}{% raw %}{{{% endraw %}",
            "{% for a in item.list if a %}{{ loop.index + 1 }}{% else %}b{% endfor %}",
            "{% if not item.n %}a{% elif 1 in range(9) %}{{ {'a': [1, 2.5]} | tojson(2) }}{% endif %}",
            "item.list | map('string') | select | join(', ') | indent(4) | headline(7)",
            "'%5d' | format(item.n ** 2 // 3) if item.text[1:-1:2] is defined else 1.5 | round(1)",
            "item.text | replace('a', 'bb') | split('b') | zip(range(1, 9, 2)) | sort | pprint",
        ],
        words: &[
            "+1",
            "-",
            "not ",
            " or 1",
            ".a",
            "[0]",
            "()",
            "|list",
            "|string",
            "|tojson",
            "~item",
            " if 1 else 1",
            "{% elif 1 %}",
            "{{",
            "}}",
            "{%",
            "%}",
            "9",
            "99999",
            " is none",
            "**9",
            "|chain(item.list)",
            "|map('list')",
            "|items",
        ],
        pairs: &[
            ("(", ")"),
            ("[", "]"),
            ("{'a':", "}"),
            ("dict(a=", ")"),
            ("{{", "}}"),
            ("{% if 1 %}", "{% endif %}"),
            ("{% for a in range(999) %}", "{% endfor %}"),
            ("{% filter upper %}", "{% endfilter %}"),
        ],
        max_bytes: 256 << 10,
    };
    let item = json!({"n": 7, "text": "a é\nb", "list": [1, "two", [3], {"four": null}]});
    let variables = Variables::default().with("item", item);
    corpus.fuzz(|source| {
        let names = [Form::Text, Form::Expression].map(Job::Names);
        for job in names.into_iter().chain([Job::Text, Job::Expression]) {
            if job.is_light(source) {
                _ = language::perform(job, source, &variables.0);
            }
        }
    });
}

#[test]
fn fuzz_template_files() {
    let corpus = Corpus {
        name: "template-files",
        seeds: &[
            include_str!("built_in/review.toml"),
            include_str!("built_in/milestone.toml"),
            "steps = [{id='a',run=['sh','-c','echo $0','{{ run.id }}']}, {id='b',needs=['a'],value={c=[1]}}]",
            "[inputs]\nn = {type='command'}\n[[steps]]\nid='a'\nrun='echo \"$A\"'\nenv={A='{{ inputs.n }}'}",
            "[[steps]]\nid='a'\nagent='b'\nschema={type='object',properties={a={'$ref'='#'}}}",
        ],
        words: &[
            "[[steps]]\nid='z'\nvalue=1\n",
            "a.",
            "needs=['b']\n",
            "recover='a'\n",
            "\"\"\"",
            "$(",
        ],
        pairs: &[
            ("[", "]"),
            ("{a=", "}"),
            ("{not=", "}"),
            ("{{", "}}"),
            ("$(", ")"),
        ],
        max_bytes: 256 << 10,
    };
    corpus.fuzz(|text| {
        if let Ok(template) = Template::parse(text) {
            _ = super::check::check_template(&template);
        }
    });
}

#[test]
fn a_mistake_far_into_a_line_is_only_a_mistake() {
    let source = format!("{{{{ {} }}}}", "9".repeat(70_000));
    assert!(Variables::default().text(&source).is_err());
}

#[test]
fn a_command_of_very_many_words_is_turned_down_at_once() {
    let words = "'{{0',".repeat(40_000);
    let template = Template::parse(&format!("steps = [{{id='a',run=['echo',{words}]}}]")).unwrap();
    within_bounds(move || {
        let error = super::check::check_template(&template).unwrap_err();
        assert!(error.message.contains("up to 256 words"));
    });
}
