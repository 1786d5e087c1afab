//! Text reaches its reader whole, or says how to get the rest, or the work fails.

mod reviews;
mod runs;
mod sessions;

use std::collections::HashSet;

use crate::harness::*;

/// About `bytes` of lines, with `needle` in the middle.
fn haystack(needle: &str, bytes: usize) -> String {
    let half = "Some background on the matter.\n".repeat(bytes / 62);
    format!("{half}{needle}\n{half}")
}

/// A model that reads the rest of each text that is cut, just as it is told to. When nothing is left
/// to read, it does what `then` says.
fn thorough(mut then: impl FnMut(&Request) -> Reply + Send + 'static) -> Script {
    let mut followed = HashSet::new();
    let mut id = Value::Null;
    script(move |request| {
        let news = request.news();
        if let Some((_, rest)) = news.rsplit_once(" Go on with offset ") {
            let offset: u64 = rest.split('.').next().unwrap().parse().unwrap();
            return call("read_output", json!({"id": id, "offset": offset}));
        }
        let text = format!("{}\n{}", request.system(), request.text());
        for rest in text.split("call read_output with ").skip(1) {
            let arguments = rest.split(".]").next().unwrap().replace('\\', "");
            if followed.insert(arguments.clone()) {
                let arguments: Value = serde_json::from_str(&arguments).unwrap();
                id = arguments["id"].clone();
                return call("read_output", arguments);
            }
        }
        then(request)
    })
}

/// Asserts that the model was not shown `needle` at first, and came to read it in a call's result.
#[track_caller]
fn assert_reached(rig: &Rig, needle: &str) {
    let requests = rig.model.requests();
    let first = requests.iter().find(|request| request.contains(needle));
    let first = first.unwrap_or_else(|| panic!("no request has {needle}"));
    assert_has(first.results().concat(), needle);
}

fn define(rig: &Rig, template: &str) {
    rig.write(rig.data.join("workflows/w.toml"), template);
}
