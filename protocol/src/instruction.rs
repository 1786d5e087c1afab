//! Instruction files, such as `AGENTS.md`.

use std::path::PathBuf;

use crate::Done;
use crate::id::SessionId;

method! {
    /// Lists the instruction files that a model is given in a folder, with their imports, in the
    /// order in which it reads them.
    "instruction/list" => pub struct InstructionList {
        cwd: PathBuf,
    } optional {
        /// List this session's files instead, with those that it has come across in subfolders.
        session_id: Option<SessionId>,
        cursor: Option<String>,
        limit: Option<u32>,
    } -> InstructionFiles;

    /// Gives a session's model the present text of an instruction file, at its next step. Without
    /// this, the model sees a change only after a compaction.
    "instruction/reload" => pub struct InstructionReload {
        session_id: SessionId,
        file: PathBuf,
    } -> Done;
}

wire! {
    /// One page of instruction files.
    pub struct InstructionFiles {
        files: Vec<InstructionFile>,
    } optional {
        next_cursor: Option<String>,
    }

    /// An instruction file that is in use.
    pub struct InstructionFile {
        file: PathBuf,
        /// The length of its text.
        bytes: u64,
    } optional {
        /// What of the file, or of its imports, the model is not given.
        warning: Option<String>,
    }
}
