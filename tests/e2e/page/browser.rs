//! The page in headless Chromium. Each action waits until its target is there.

use std::cell::{Cell, RefCell};

use serde_json::{Value, json};

use crate::harness::*;

/// Text that would run a script, load an image or make an element if it were taken for markup.
pub(super) const HOSTILE: &str = "<img src=leaked.png onerror=pwned=1><script>pwned=1</script>\
    <b class=hostile>bold</b> ![picture](leaked.png) [click](javascript:pwned=1)";

pub(super) struct Browser {
    driver: RefCell<Running>,
    commands: Cell<usize>,
}

pub(super) enum Size {
    Desktop,
    Phone,
}

/// The selector of a button with exactly this name.
pub(super) fn button(name: &str) -> String {
    format!("role=button[name={}]", json!(name))
}

pub(super) fn link(name: &str) -> String {
    format!("role=link[name={}]", json!(name))
}

/// The selector of the control whose label holds this text.
pub(super) fn field(label: &str) -> String {
    let label = json!(label);
    format!(
        "css=label:has(> span:has-text({label})) > :is(input, select, textarea), \
         label.check:has-text({label}) > input, :is(input, select, textarea)[aria-label*={label}]"
    )
}

impl Browser {
    /// Logs in with a link from `agentctl web`, and waits for the Inbox.
    #[track_caller]
    pub(super) fn open(rig: &Rig) -> Self {
        rig.start();
        let link = rig.ctl(["web", "--no-open"]).ok().stdout;
        let page = Self::at(rig, link.trim());
        page.wait("role=heading[name='Inbox']");
        page
    }

    /// A new browser that visits an address.
    #[track_caller]
    pub(super) fn at(rig: &Rig, address: &str) -> Self {
        // The driver must give up first, because it can say what the page shows.
        let timeout = (patience() * 3 / 4).as_millis().to_string();
        let mut driver = rig
            .program("node")
            .args([workspace().join("tests/e2e/page/driver.mjs")])
            .args([address, &timeout]);
        for name in ["CHROMIUM", "AGENTD_PAGE_DIR"] {
            if let Some(value) = std::env::var_os(name) {
                driver = driver.env(name, value);
            }
        }
        let page = Self {
            driver: RefCell::new(driver.spawn_piped()),
            commands: Cell::new(0),
        };
        page.visit(address);
        page
    }

    #[track_caller]
    pub(super) fn visit(&self, address: &str) {
        self.command(json!(["visit", address]));
    }

    /// Goes to a view, such as `/spending`.
    #[track_caller]
    pub(super) fn go(&self, path: &str) {
        self.command(json!(["go", path]));
    }

    #[track_caller]
    pub(super) fn resize(&self, size: Size) {
        let name = match size {
            Size::Desktop => "desktop",
            Size::Phone => "phone",
        };
        self.command(json!(["resize", name]));
    }

    #[track_caller]
    pub(super) fn click(&self, selector: &str) {
        self.command(json!(["click", selector]));
    }

    #[track_caller]
    pub(super) fn fill(&self, selector: &str, text: &str) {
        self.command(json!(["fill", selector, text]));
    }

    #[track_caller]
    pub(super) fn select(&self, selector: &str, value: &str) {
        self.command(json!(["select", selector, value]));
    }

    #[track_caller]
    pub(super) fn press(&self, key: &str) {
        self.command(json!(["press", key]));
    }

    /// Types into whatever has the focus.
    #[track_caller]
    pub(super) fn type_text(&self, text: &str) {
        self.command(json!(["type", text]));
    }

    /// Presses Tab until the element has the focus.
    #[track_caller]
    pub(super) fn tab_to(&self, selector: &str) {
        self.command(json!(["tabTo", selector]));
    }

    /// Waits until an element with this text in it is visible.
    #[track_caller]
    pub(super) fn see(&self, text: &str) {
        self.command(json!(["see", text]));
    }

    #[track_caller]
    pub(super) fn wait(&self, selector: &str) {
        self.command(json!(["wait", selector]));
    }

    #[track_caller]
    pub(super) fn gone(&self, selector: &str) {
        self.command(json!(["gone", selector]));
    }

    #[track_caller]
    pub(super) fn text(&self, selector: &str) -> String {
        string(&self.command(json!(["text", selector])))
    }

    /// How many visible elements match now.
    #[track_caller]
    pub(super) fn count(&self, selector: &str) -> usize {
        self.command(json!(["count", selector])).as_u64().unwrap() as usize
    }

    #[track_caller]
    pub(super) fn eval(&self, expression: &str) -> Value {
        self.command(json!(["eval", expression]))
    }

    /// Asserts that the screen passes axe and fits its window at both sizes and in both themes,
    /// that no text became markup, and that there has been no error, no violation of the content
    /// security policy and no request to elsewhere.
    #[track_caller]
    pub(super) fn audit(&self) {
        let faults: Vec<_> = list(&self.command(json!(["audit"])))
            .iter()
            .map(string)
            .collect();
        assert!(faults.is_empty(), "{}", faults.join("\n"));
    }

    #[track_caller]
    fn command(&self, command: Value) -> Value {
        self.commands.set(self.commands.get() + 1);
        let end = format!("\nanswered {}.\n", self.commands.get());
        let mut driver = self.driver.borrow_mut();
        driver.send(format!("{command}\n"));
        let printed = driver.wait_stdout(&end);

        let line = printed.lines().nth_back(1).unwrap();
        let mut answer: Value = serde_json::from_str(line).unwrap();
        if let Some(error) = answer["error"].as_str() {
            panic!("{command} failed: {error}");
        }
        answer["value"].take()
    }
}
