//! Reads a job's output: the latest part from memory, and the rest from the job's log file.

use std::io::{self, ErrorKind, SeekFrom};

use agentd_protocol::job::{Job, JobLog, JobStatus};
use agentd_text::head;
use tokio::io::{AsyncReadExt, AsyncSeekExt};

use super::Jobs;

/// The size limit of one page of output, in bytes.
const MAX_PAGE_BYTES: usize = 256 << 10;

/// A piece of a job's output.
struct Chunk {
    /// The offset of the text in the whole output, in bytes.
    start: u64,
    text: String,
}

/// Which part of a log file to read.
#[derive(Clone, Copy)]
enum Part {
    /// The part that starts at this offset.
    From(u64),
    End,
}

impl Jobs {
    /// Waits until a job has output beyond `offset`, or has ended.
    pub(crate) async fn wait_for_output(&self, job: &Job, offset: u64) {
        let Some(running) = self.find(job) else {
            return;
        };
        let mut output = running.output.clone();
        let is_closed = output
            .wait_for(|capture| capture.total() > offset)
            .await
            .is_err();
        if is_closed {
            running.ended.cancelled().await;
        }
    }

    /// Returns a page of a job's output from byte `offset` on. The page is empty if there is no
    /// more output so far.
    pub(crate) async fn log(&self, job: &Job, offset: u64) -> io::Result<JobLog> {
        let in_memory = match self.read_memory(job, offset) {
            Some(chunk) if chunk.start <= offset => return Ok(chunk.into_page(JobStatus::Running)),
            later => later,
        };

        let in_file = self
            .read_file(job, Part::From(offset), MAX_PAGE_BYTES)
            .await?;
        // The file has the start of the output and memory has its end. What lies between is lost.
        if in_file.text.is_empty()
            && let Some(later) = in_memory
        {
            let lost = later.start - offset;
            let text = format!("\n[... {lost} bytes left out ...]\n{}", later.text);
            return Ok(JobLog::new(text, later.end(), job.status));
        }
        Ok(in_file.into_page(job.status))
    }

    /// Returns the last `bytes` of the output of a job that has ended, after their offset.
    pub(super) async fn last_output(&self, job: &Job, bytes: usize) -> io::Result<(u64, String)> {
        let chunk = self.read_file(job, Part::End, bytes).await?;
        Ok((chunk.start, chunk.text))
    }

    /// Tells the model where the output is that came before what it is shown.
    pub(super) fn note_on_earlier(&self, job: &Job, skipped: u64) -> String {
        let path = self.log_path(job);
        format!(
            "{skipped} earlier bytes are left out; the log is {}",
            path.display()
        )
    }

    /// Returns a page of a running job's output. It starts later than `offset` if memory no longer
    /// holds that byte.
    fn read_memory(&self, job: &Job, offset: u64) -> Option<Chunk> {
        let running = self.find(job)?;
        let capture = running.output.borrow();
        let text = capture.since(offset);
        Some(Chunk {
            start: capture.total() - text.len() as u64,
            text: head(text, MAX_PAGE_BYTES).to_owned(),
        })
    }

    /// Reads up to `max_bytes` of a job's log file, leaving out a character that either end splits.
    async fn read_file(&self, job: &Job, part: Part, max_bytes: usize) -> io::Result<Chunk> {
        let start_in = |file_length: u64| match part {
            Part::From(offset) => offset,
            Part::End => file_length.saturating_sub(max_bytes as u64),
        };
        let mut file = match tokio::fs::File::open(self.log_path(job)).await {
            Ok(file) => file,
            // A job that printed nothing has no file, and old files are deleted.
            Err(error) if error.kind() == ErrorKind::NotFound => {
                return Ok(Chunk {
                    start: start_in(0),
                    text: String::new(),
                });
            }
            Err(error) => return Err(error),
        };

        let length = file.metadata().await?.len();
        let start = start_in(length).min(length);
        file.seek(SeekFrom::Start(start)).await?;
        let mut bytes = Vec::new();
        file.take(max_bytes as u64).read_to_end(&mut bytes).await?;

        let is_continuation = |byte: &&u8| **byte & 0xc0 == 0x80;
        let skipped = bytes.iter().take_while(is_continuation).count();
        let first_run = bytes[skipped..].utf8_chunks().next();
        Ok(Chunk {
            start: start + skipped as u64,
            text: first_run.map_or("", |run| run.valid()).to_owned(),
        })
    }
}

impl Chunk {
    fn end(&self) -> u64 {
        self.start + self.text.len() as u64
    }

    fn into_page(self, status: JobStatus) -> JobLog {
        let next_offset = self.end();
        JobLog::new(self.text, next_offset, status)
    }
}
