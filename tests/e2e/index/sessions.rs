//! What a model gets from the index: through its tools, and with a prompt.

use super::*;

const PROMPT: &str = "apply_discount fails for an expired coupon";

#[test]
fn the_four_tools_are_found_on_demand_and_answer_without_approval() {
    let rig = shop([
        call(
            "find_tools",
            json!({"query": "search code symbol references outline"}),
        )
        .call("search_code", json!({"query": "expired coupon"}))
        .call("find_symbol", json!({"name": "Cart.total"}))
        .call(
            "find_references",
            json!({"name": "apply_discount", "offset": 1}),
        )
        .call("outline", json!({"path": "shop/cart.py"}))
        .call("outline", json!({}))
        .call("find_symbol", json!({"name": "missing"})),
        say("done"),
    ]);
    rig.session_in("plan").run("look around").ok();
    assert!(!rig.model.request(0).tools().contains(&"search_code"));
    let request = rig.model.request(1);
    let results = request.results();
    ["search_code", "find_symbol", "find_references", "outline"]
        .iter()
        .for_each(|name| assert_has(results[0], name));
    assert_has(results[1], "2|     if coupon.expired:");
    assert_eq!(
        results[2],
        "shop/cart.py:5-6 method Cart.total: def total(self):"
    );
    assert!(
        results[3].starts_with("shop/cart.py:6 in Cart.total: return apply_discount("),
        "{}",
        results[3]
    );
    assert_has(
        results[4],
        "Uses: shop/pricing.py\n4-6: class Cart:\n  5-6: def total(self):",
    );
    assert_has(results[5], "shop/mailer.py: send_receipt");
    assert_has(results[6], "Try search_code");
}

#[test]
fn a_denied_file_reaches_the_model_neither_by_a_tool_nor_with_a_prompt() {
    let rig = shop([
        call("search_code", json!({"query": "expired coupon"})),
        say("done"),
    ]);
    assert_eq!(search(&rig, "expired"), ["shop/pricing.py"]);
    // The prompt meets an index that still holds the file.
    rig.configure("permissions.deny = ['Read(shop/pricing.py)']");
    rig.session().run(PROMPT).ok();
    assert_has(rig.model.request(1).results()[0], "shop/cart.py");
    assert_lacks(rig.model.request(1).text(), "no longer valid");
}

#[test]
fn a_first_prompt_about_code_gets_its_excerpts_and_no_later_one_gets_them_again() {
    let rig = shop([say("1"), say("2"), say("3"), say("4")]);
    let session = rig.session();
    session.run("hello").ok();
    assert_eq!(status(&rig)["state"], "unloaded");
    let began = std::time::Instant::now();
    session.run(PROMPT).ok();
    // Only a machine under load needs more than the second that a prompt waits.
    assert!(rig.model.request(1).contains("(confidence ") || began.elapsed().as_secs() >= 1);
    eventually("the index is ready", || status(&rig)["state"] == "ready");

    session.run(PROMPT).ok();
    let news = rig.model.request(2).text();
    assert_eq!(news.matches("(confidence ").count(), 1);
    assert_has(&news, "(confidence ");
    assert_has(&news, "in apply_discount (defines apply_discount");
    assert_has(
        &news,
        "3|         raise ValueError('this coupon is no longer valid')",
    );
    assert_has(&news, "Outline of the project:");
    session.run(PROMPT).ok();
    assert_eq!(rig.model.request(3).news(), PROMPT);
}

#[test]
fn a_client_can_have_the_index_ready_for_the_first_prompt() {
    let rig = shop([say("1")]).settings("index.attach = false");
    ask(&rig, "prepare", json!({}));
    assert_eq!(status(&rig)["state"], "unloaded");
    rig.configure("index.attach = true");
    ask(&rig, "prepare", json!({}));
    eventually("the index is ready", || status(&rig)["state"] == "ready");
    rig.session().run(PROMPT).ok();
    assert_has(rig.model.request(0).news(), "in apply_discount");
}

#[test]
fn nothing_is_attached_without_confidence_or_when_turned_off() {
    let rig = shop([say("1"), say("2")]);
    search(&rig, "coupon");
    let unrelated =
        "Fix the grammar in my letter to the landlord about the amount of snow on the roof";
    rig.session().run(unrelated).ok();
    assert_lacks(rig.model.request(0).text(), "excerpts");
    rig.configure("index.attach = false");
    rig.session().run(PROMPT).ok();
    assert_lacks(rig.model.request(1).text(), "excerpts");
}

#[test]
fn what_is_attached_keeps_to_its_budget() {
    let body = "    total = apply_discount(total, expired_coupon)\n".repeat(100);
    let rig = shop([say("1")]).settings("index.attach_tokens = 400");
    (0..20).for_each(|number| {
        rig.write(
            format!("shop/step{number}.py"),
            format!("def step{number}():\n{body}"),
        )
    });
    search(&rig, "coupon");
    let turn = rig
        .session()
        .run(&format!("{PROMPT} in shop/step7.py"))
        .ok();
    let attached = string(&turn.notices()[0]["text"]);
    assert_has(&attached, "shop/step7.py:");
    assert!(attached.len() <= 1200, "{attached}");
}
