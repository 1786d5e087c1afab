//! The web page's one-time links, and the logins of browsers and paired devices.

use crate::id::LoginId;
use crate::{Done, Env, Time};

method! {
    /// Turns the page on, and makes a link that logs one browser in. The link works once, within
    /// ten minutes. The page stays on across restarts, until `web/off`.
    "web/link" => pub struct WebLink {} optional {
        /// The default is `browser`.
        #[serde(deserialize_with = "crate::declare::known_if_given")]
        kind: Option<LoginKind>,
        /// What to call the login. Without a name, it is named after the browser that logs in.
        name: Option<String>,
        /// Variables for work that no client gives an environment, such as work that the page
        /// starts. They are added to the daemon's own. Only `PATH` outlasts a restart.
        env: Option<Env>,
    } -> Link;

    /// Says where the page is served, and who is logged in.
    "web/status" => pub struct WebStatus {} -> PageStatus;

    /// Ends a login, and closes its connections. Give either `loginId` or `all`.
    "web/revoke" => pub struct WebRevoke {} optional {
        login_id: Option<LoginId>,
        /// End every login, and every link that has not been used.
        all: bool,
    } -> Done;

    /// Turns the page off and ends every login. The port is closed, unless `http.enabled` is set.
    "web/off" => pub struct WebOff {} -> Done;
}

wire! {
    /// A link that logs one browser in.
    pub struct Link {
        /// The page's address, with the link's secret as its fragment.
        url: String,
        /// Where the daemon itself listens, which is the address to give a proxy.
        address: String,
        expires_at: Time,
    }

    /// The state of the page.
    pub struct PageStatus {
        /// The oldest first.
        logins: Vec<Login>,
    } optional {
        /// The page's address on this machine. Absent while the page is not served.
        address: Option<String>,
        /// The page's address through the first proxy in `http.hosts`.
        proxy_address: Option<String>,
    }

    /// A browser or a device that holds a token.
    pub struct Login {
        login_id: LoginId,
        kind: LoginKind,
        name: String,
        created_at: Time,
        /// When it last connected, to the minute.
        used_at: Time,
    }
}

wire_enum! {
    /// What a login may do.
    pub enum LoginKind {
        /// All that the user can do.
        Browser = "browser",
        /// Read, answer and comment, but neither start work nor change settings.
        Device = "device",
    }
}
