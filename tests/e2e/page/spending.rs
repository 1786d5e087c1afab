//! The Spending screen, and addresses that lead nowhere.

use super::browser::*;
use crate::harness::*;

#[test]
fn spending_is_charted_and_a_model_without_a_price_hides_no_cost() {
    let rig = Rig::new([
        say("Priced.").usage(100_000, 0, 10_000),
        say("Unpriced.").usage(5_000, 0, 1_000),
    ])
    .settings("models.'scripted/coder'.price = { input = 10, output = 50 }")
    .settings("models.'scripted/other'.context_window = 200000\nproviders.scripted.local = false")
    .file("../<b class=hostile>/README", "");
    let page = Browser::open(&rig);
    page.go("/nowhere");
    page.see("Nothing is at this address");
    page.go("/session/nobody");
    page.wait("css=[role=alert]:has-text('nobody')");
    page.click(&link("Spending"));
    page.see("Nothing was spent");

    rig.session().run("one").ok();
    let other = json!({"cwd": rig.root.join("<b class=hostile>"), "model": "scripted/other"});
    rig.session_with(other).run("two").ok();
    page.wait("css=.stat:has-text('≥ $1.50')");
    page.wait("css=.chart-reading:has-text('≥ $1.50')");
    page.wait("css=.shares li:has-text('scripted/coder'):has-text('$1.50')");
    page.wait("css=.shares li:has-text('<b class=hostile>'):has-text('unknown')");
    assert_eq!(page.count("css=.chart-bars > span"), 30);
    page.audit();

    page.click(&link("Tokens"));
    page.click(&link("7 days"));
    page.wait("css=.chart-bars > span:nth-child(7):last-child");
    page.wait("css=.shares li:has-text('scripted/other'):has-text('6k')");
    assert_eq!(page.eval("location.hash"), "#/spending?unit=tokens&days=7");
}
