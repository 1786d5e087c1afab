//! Takes known secrets out of a backup's database.
//!
//! The log lacks those that were known when it was written. But a secret may have become known
//! later, and the arguments of calls are stored as they were given.

use std::borrow::Cow;
use std::path::PathBuf;

use agentd_policy::Secrets;
use agentd_store::{Stored, rewrite_texts};
use anyhow::Result;
use serde_json::Value;
use tokio::runtime::Handle;

/// The fields by which a restored daemon finds folders, commits and models. A weak password may be
/// the name of one of those, such as the project's.
const NAMING_FIELDS: [&str; 14] = [
    "base", "blob", "branch", "commit", "cwd", "from", "id", "model", "onto", "origin", "path",
    "project", "to", "type",
];

pub(super) async fn redact(database: PathBuf, secrets: Secrets) -> Result<()> {
    let rewrite = move |form, text: &str| match form {
        Stored::Text => match secrets.redact(text) {
            Cow::Owned(redacted) => Some(redacted),
            Cow::Borrowed(_) => None,
        },
        Stored::Json => {
            let mut record = serde_json::from_str(text).ok()?;
            redact_record(&mut record, &secrets).then(|| record.to_string())
        }
    };
    // Reading every record takes too long for one of the runtime's own threads.
    let rewriting = move || Handle::current().block_on(rewrite_texts(&database, rewrite));
    Ok(agentd_exec::blocking(rewriting).await??)
}

/// Returns whether the record held a secret.
fn redact_record(record: &mut Value, secrets: &Secrets) -> bool {
    let mut found = false;
    match record {
        Value::String(text) => found = secrets.redact_in(text),
        Value::Array(items) => {
            for item in items {
                found |= redact_record(item, secrets);
            }
        }
        Value::Object(fields) => {
            for (name, field) in fields {
                let names = NAMING_FIELDS.contains(&name.as_str()) || name.ends_with("Id");
                if !(names && field.is_string()) {
                    found |= redact_record(field, secrets);
                }
            }
        }
        _ => {}
    }
    found
}
