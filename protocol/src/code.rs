//! The stable codes of the daemon's errors. The negative codes are JSON-RPC's own.

/// The line is not JSON.
pub const PARSE_ERROR: i32 = -32700;
/// The JSON is not a request.
pub const INVALID_REQUEST: i32 = -32600;
pub const METHOD_NOT_FOUND: i32 = -32601;
/// A param is missing, unknown or wrong.
pub const INVALID_PARAMS: i32 = -32602;
/// The request was valid, but the work failed.
pub const FAILED: i32 = -32603;
/// The request, or a part of it, is past a limit.
pub const TOO_LARGE: i32 = -32007;

/// No session, turn, approval or other thing has this id.
pub const NOT_FOUND: i32 = 1001;
/// The present state forbids the request. For example, the approval is answered, the session is
/// busy, or the file has changed.
pub const CONFLICT: i32 = 1002;
/// A settings file is wrong.
pub const SETTINGS: i32 = 1003;
/// No model is set, and none was found.
pub const NO_MODEL: i32 = 1004;
/// The database could not be read or written, for example on a full disk. The request had no
/// effect.
pub const STORAGE: i32 = 1005;
/// The project must be trusted first.
pub const UNTRUSTED: i32 = 1006;
/// A run was not started, because the project's set-up or check cannot start in a worktree.
pub const CANNOT_START: i32 = 1007;
/// The connection's token lacks the right to make this request.
pub const FORBIDDEN: i32 = 1008;
