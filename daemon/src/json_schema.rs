//! Gives the check of a value against a JSON schema the stack that it needs.
//!
//! The check recurses for each reference that it follows, and a schema from a client, a template or
//! an MCP server may chain thousands of them.

use std::io;

use agentd_core::STACK_BYTES;
use serde_json::Value;

const REFERENCE_KEYS: [&str; 3] = ["$ref", "$dynamicRef", "$recursiveRef"];
/// More than the check needs to enter one subschema.
const BYTES_PER_SUBSCHEMA: usize = 8 << 10;

/// Runs `check`, which compiles `schema` and applies it to `value`.
pub(crate) fn with_stack_for<T: Send>(
    schema: &Value,
    value: &Value,
    check: impl FnOnce() -> T + Send,
) -> io::Result<T> {
    if !has_references(schema) {
        return Ok(check());
    }
    // At each level of the value, the check enters a subschema at most once. Only the part of the
    // stack that is used takes memory.
    let bytes = STACK_BYTES + objects_in(schema) * depth_of(value) * BYTES_PER_SUBSCHEMA;
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(bytes);
        let checked = thread.spawn_scoped(scope, check)?.join();
        checked.map_err(|_| io::Error::other("the check panicked"))
    })
}

pub(crate) fn has_references(schema: &Value) -> bool {
    REFERENCE_KEYS.iter().any(|key| schema.get(key).is_some())
        || children(schema).any(has_references)
}

fn objects_in(value: &Value) -> usize {
    usize::from(value.is_object()) + children(value).map(objects_in).sum::<usize>()
}

fn depth_of(value: &Value) -> usize {
    1 + children(value).map(depth_of).max().unwrap_or(0)
}

fn children(value: &Value) -> impl Iterator<Item = &Value> {
    let fields = value
        .as_object()
        .into_iter()
        .flat_map(|object| object.values());
    fields.chain(value.as_array().into_iter().flatten())
}
