//! The notices that the daemon posts to `notify.url`.

method! {
    /// Posts one notice to `notify.url` now. It fails if no URL is set or the post is not accepted.
    "notify/test" => pub struct NotifyTest {} -> NoticeSent;
}

wire! {
    /// A notice that its receiver has accepted.
    pub struct NoticeSent {
        format: NoticeFormat,
    } optional {
        /// The link in the notice. There is none while the page has no address.
        link: Option<String>,
    }
}

wire_enum! {
    /// The form in which a notice is posted.
    pub enum NoticeFormat {
        /// Plain text, with the title and the link in headers.
        Ntfy = "ntfy",
        /// A JSON object with a `text`.
        Slack = "slack",
    }
}
