//! Refuses input that is too large or too deep. `docs/limits.md` lists every limit.

use agentd_protocol::code;

use super::ApiError;

/// The size limit of a command, in bytes. Linux takes 128 KiB for one variable, name and all.
pub const MAX_COMMAND_BYTES: usize = 127 << 10;

/// The size limit of a workflow step's output, as JSON.
pub const MAX_STEP_OUTPUT_BYTES: usize = 1 << 20;

/// The same for a step that runs one command, which may print a whole diff for an agent to read.
pub const MAX_COMMAND_OUTPUT_BYTES: usize = 16 << 20;

/// The stack of each thread of the daemon. Every limit on nesting must fit into it.
pub const STACK_BYTES: usize = 2 << 20;

/// The longest glob, in bytes. The glob library panics on one that is too large to compile.
pub const MAX_GLOB_BYTES: usize = 4 << 10;

/// How many levels deep JSON may be nested. Parsers stop at 128 levels, so this leaves room for the
/// event, the snapshot or the response around a value.
const MAX_JSON_DEPTH: usize = 64;

/// Refuses a `size` above `max`. The error names `what` was measured, and in which `unit`.
pub fn within(what: &str, size: usize, max: usize, unit: &str) -> Result<(), ApiError> {
    if size > max {
        let message = format!("{what} has {size} {unit}, and the limit is {max}");
        return Err(ApiError::new(code::TOO_LARGE, message));
    }
    Ok(())
}

/// Refuses JSON that could be stored, but never read again.
pub fn shallow(json: &str) -> Result<(), ApiError> {
    let mut depth = 0_usize;
    let mut in_string = false;
    let mut bytes = json.bytes();
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => in_string = !in_string,
            b'\\' => _ = bytes.next(),
            b'[' | b'{' if !in_string => depth += 1,
            b']' | b'}' if !in_string => depth = depth.saturating_sub(1),
            _ => {}
        }
        if depth > MAX_JSON_DEPTH {
            return Err(ApiError::new(
                code::TOO_LARGE,
                format!("the JSON is nested more than {MAX_JSON_DEPTH} levels deep"),
            ));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_brackets_outside_strings_are_levels() {
        let open = "[".repeat(MAX_JSON_DEPTH);
        let close = "]".repeat(MAX_JSON_DEPTH);
        for (inner, is_shallow) in [
            (r#""[{""#, true),
            (r#""\"[""#, true),
            (r#""\\", []"#, false),
            ("], [", true),
            ("{}", false),
        ] {
            assert_eq!(
                shallow(&format!("{open}{inner}{close}")).is_ok(),
                is_shallow,
                "{inner}"
            );
        }
    }
}
