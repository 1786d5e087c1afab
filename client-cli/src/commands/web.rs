//! `agentctl web`: opens the web page, pairs devices with it, and lists and revokes its logins.

use agentd_protocol::web::{
    Link, Login, LoginKind, PageStatus, WebLink, WebOff, WebRevoke, WebStatus,
};
use anstyle::{Ansi256Color, Style};
use anyhow::Result;
use qrcode::render::unicode::Dense1x2;
use qrcode::{EcLevel, QrCode};

use crate::browser;
use crate::ctl::{Ctl, by_prefix, env};
use crate::exit::usage;
use crate::output::{Line, Table, human};

/// White on black from the fixed part of the palette, so that a camera can read the code whatever
/// the terminal's theme is.
const QR_STYLE: Style = Ansi256Color(231)
    .on_default()
    .bg_color(Some(anstyle::Color::Ansi256(Ansi256Color(16))));

/// Open the web page, to watch, approve and review in a browser or on a phone
#[derive(clap::Args)]
pub(crate) struct Args {
    /// Print the one-time link, and do not open a browser
    #[arg(long)]
    no_open: bool,
    #[command(subcommand)]
    verb: Option<Verb>,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// Show a QR code that lets another device read, answer and comment
    Pair {
        /// What to call the device; by default it is named after its browser
        #[arg(long)]
        name: Option<String>,
    },
    /// List the browsers and devices that are logged in
    List,
    /// Log a browser or a device out, at once
    Revoke {
        /// Its name, or the start of its id
        #[arg(required_unless_present = "all")]
        login: Option<String>,
        /// Log all browsers and devices out
        #[arg(long, conflicts_with = "login")]
        all: bool,
    },
    /// Turn the page off, and log all browsers and devices out
    Off,
}

pub(crate) async fn run(args: Args, ctl: &Ctl) -> Result<()> {
    match args.verb {
        None if args.no_open => print_link(ctl).await,
        None => open(ctl).await,
        Some(Verb::Pair { name }) => pair(name, ctl).await,
        Some(Verb::List) => ctl.print(&WebStatus::new(), print_status).await,
        Some(Verb::Revoke { login, all }) => revoke(login, all, ctl).await,
        Some(Verb::Off) => {
            let text = "The page is off, and all browsers and devices are logged out.";
            ctl.print(&WebOff::new(), |_| say!("{text}")).await
        }
    }
}

async fn print_link(ctl: &Ctl) -> Result<()> {
    ctl.print(&WebLink::new().env(env()), |link| {
        say!("{}", link.url);
        note!("This link logs one browser in with all your rights, within 10 minutes.");
    })
    .await
}

async fn open(ctl: &Ctl) -> Result<()> {
    print_link(ctl).await?;
    // The browser gets a link of its own, so that the printed one still works in another browser.
    let link = ctl.call(&WebLink::new()).await?;
    if let Err(error) = browser::open_privately(&link.url, &ctl.paths) {
        note!("No browser could be started ({error}), so open the link yourself.");
    }
    Ok(())
}

async fn pair(name: Option<String>, ctl: &Ctl) -> Result<()> {
    let params = WebLink::new().kind(LoginKind::Device).name(name).env(env());
    let link = ctl.report(&params, print_pairing).await?;

    if link.url.starts_with(&link.address) {
        warn!(
            "another device cannot reach this address. Start a proxy, as with `tailscale serve \
             --bg {}`, name it with `agentctl config set http.hosts '[\"ITS.HOST.NAME\"]'`, and \
             pair again",
            link.address
        );
    }
    Ok(())
}

fn print_pairing(link: &Link) {
    // A host name is far too short to overflow a code.
    if let Ok(code) = QrCode::with_error_correction_level(&link.url, EcLevel::L) {
        // The blocks are the light parts, so the code is also right on a dark screen without colours.
        let picture = code
            .render::<Dense1x2>()
            .dark_color(Dense1x2::Light)
            .light_color(Dense1x2::Dark)
            .build();
        for row in picture.lines() {
            Line::styled(QR_STYLE, row).say();
        }
    }
    say!("{}", link.url);
    note!(
        "Scan the code within 10 minutes. It pairs one device, which can read, answer and comment."
    );
}

async fn revoke(wanted: Option<String>, all: bool, ctl: &Ctl) -> Result<()> {
    let Some(wanted) = wanted else {
        let text = "All browsers and devices are logged out.";
        return ctl
            .print(&WebRevoke::new().all(all), |_| say!("{text}"))
            .await;
    };

    let login = find(&wanted, ctl.call(&WebStatus::new()).await?.logins)?;
    let params = WebRevoke::new().login_id(login.login_id);
    ctl.print(&params, |_| say!("Logged out {}.", login.name))
        .await
}

/// Finds a login by its name, or else by the start of its id.
fn find(wanted: &str, logins: Vec<Login>) -> Result<Login> {
    let named: Vec<&Login> = logins.iter().filter(|it| it.name == wanted).collect();
    match named[..] {
        [login] => Ok(login.clone()),
        [] => by_prefix("login", "agentctl web list", wanted, logins, |login| {
            login.login_id.as_str()
        }),
        _ => Err(usage(format!(
            "more than one login is called {wanted:?}: give an id from `agentctl web list`"
        ))),
    }
}

fn print_status(status: &PageStatus) {
    let Some(address) = &status.address else {
        return note!("The page is off: `agentctl web` turns it on.");
    };
    match &status.proxy_address {
        Some(proxy) => note!("The page is at {address}, and through your proxy at {proxy}"),
        None => note!("The page is at {address}"),
    }

    let mut table = Table::new(["id", "name", "rights", "since", "last connected"]);
    for login in &status.logins {
        let rights = match login.kind {
            LoginKind::Browser => "all",
            _ => "read, answer, comment",
        };
        table.row([
            human::id(login.login_id.as_str()).into(),
            login.name.as_str().into(),
            rights.into(),
            human::ago(login.created_at).into(),
            human::ago(login.used_at).into(),
        ]);
    }
    table.print_or("No browser or device is logged in.");
}
