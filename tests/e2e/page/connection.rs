//! Logging in, a paired device's rights, and going on after the connection breaks.

use super::browser::*;
use crate::harness::*;

const SAID: &str =
    "[...document.querySelectorAll('.prompt, .reply')].map((said) => said.textContent)";

#[test]
fn nothing_is_missed_or_doubled_after_a_crash_or_a_sleep() {
    let gate = Gate::new();
    let rig = Rig::new([
        say("One."),
        say("Broken off").stall(),
        say("Two."),
        say("Three."),
        say("Four, naïve").hold(&gate).say(" and whole.").stall(),
    ]);
    let id = rig.session().id.clone();
    let page = Browser::open(&rig);
    page.go(&format!("/session/{id}"));
    rig.attach(&id).run("first").ok();
    let second = rig.attach(&id).prompt("second");
    page.see("Broken off");

    rig.kill9();
    page.see("The daemon cannot be reached");
    rig.start();
    let session = rig.attach(&id);
    session.finish(&second).ok();
    page.see("Two.");
    page.gone("css=.offline");
    assert_eq!(page.eval(SAID), json!(["first", "One.", "second", "Two."]));

    let wake = "void document.dispatchEvent(new Event('visibilitychange'))";
    page.eval("deadenSockets()");
    session.run("third").ok();
    session.prompt("fourth");
    page.eval(wake);
    page.see("Four, naïve");

    // A reply under way is sent again from its start.
    page.eval("deadenSockets()");
    gate.open();
    page.eval(wake);
    page.see("and whole.");
    assert_eq!(
        list(&page.eval(SAID))[4..],
        ["third", "Three.", "fourth", "Four, naïve and whole."]
    );
}

#[test]
fn a_paired_device_answers_but_starts_nothing_until_it_is_revoked() {
    let rig = Rig::new([bash("touch made"), say("Made.")]);
    let session = rig.session_in("default");
    let turn = session.prompt("Make it");
    let pair = rig.ctl(["web", "pair", "--name", "phone", "--json"]).ok();
    let address = string(&pair.json()["url"]);
    let page = Browser::at(&rig, &address);
    page.resize(Size::Phone);

    page.wait(&button("Allow"));
    assert_lacks(page.eval("location.href"), "login");
    assert_eq!(page.count(&button("Always allow")), 0);
    page.tab_to(&button("New session"));
    page.press("Enter");
    assert_has(page.text("css=.toast"), "A paired device can");
    page.click(&button("Dismiss"));
    page.go(&format!("/session/{}", session.id));
    page.see("cannot prompt or stop it");
    page.wait("css=.session .approval pre:has-text('touch made')");
    assert_eq!(page.count(&field("Prompt")), 0);
    page.click(&button("Allow"));
    session.finish(&turn).ok();
    assert!(rig.exists("made"));

    rig.ctl(["web", "revoke", "phone"]).ok();
    page.wait("role=heading[name='Log in to agentd']");
    assert_lacks(page.text("css=body"), "Make it");
    page.visit(&address);
    page.see("This link was used already");
    page.audit();

    page.visit(rig.ctl(["web", "--no-open"]).ok().stdout.trim());
    page.click(&button("Settings"));
    page.click(&button("Log out"));
    page.click(&format!(
        "role=dialog[name='Log out?'] >> {}",
        button("Log out")
    ));
    page.see("This browser is not logged in");
}
