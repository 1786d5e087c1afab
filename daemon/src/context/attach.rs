//! Turns a prompt's attachments, and the files that it mentions as `@path`, into the text and the
//! images that the model is sent.

use std::fmt::Display;
use std::path::Path;

use agentd_config::read_text_within;
use agentd_core::{ApiError, Image};
use agentd_policy::{Policy, Secrets};
use agentd_protocol::code;
use agentd_protocol::turn::Attachment;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use crate::extensions::instructions::mentions;
use crate::tools::excerpt::{Excerpts, Keep, cut_warning, fits};
use crate::tools::files::pdf;

/// How many attachments one prompt may have, mentioned files included.
const MAX_ATTACHMENTS: usize = 32;
const MAX_IMAGE_BYTES: usize = 5 << 20;
const MAX_FILE_BYTES: u64 = 16 << 20;

/// All that is attached to a prompt.
#[derive(Default)]
pub(crate) struct Attached {
    /// What clients show for each attachment.
    pub(crate) names: Vec<String>,
    /// The attached texts, to be sent after the prompt's own text.
    pub(crate) text: String,
    pub(crate) images: Vec<Image>,
    pub(crate) excerpts: Excerpts,
    /// Tell the user what the model is not shown.
    pub(crate) warnings: Vec<String>,
}

/// What happens to each attached text.
#[derive(Clone, Copy)]
pub(crate) struct Fitting<'a> {
    pub(crate) secrets: &'a Secrets,
    pub(crate) max_bytes: usize,
}

/// A range of lines, counted from 1 and with both ends included. The default is the whole file.
#[derive(Default, PartialEq)]
struct LineRange {
    first: Option<u32>,
    last: Option<u32>,
}

/// Reads a prompt's attachments, and redacts and cuts each text. This blocks.
///
/// An attachment that cannot be read is an error. A mention that names no file, or a file that
/// would need an approval, stays plain text.
pub(crate) fn attach(
    prompt: &str,
    attachments: Vec<Attachment>,
    cwd: &Path,
    policy: &Policy,
    fitting: Fitting<'_>,
) -> Result<Attached, ApiError> {
    if attachments.len() > MAX_ATTACHMENTS {
        let message = format!("a prompt takes at most {MAX_ATTACHMENTS} attachments");
        return Err(ApiError::new(code::TOO_LARGE, message));
    }

    let mut attached = Attached::default();
    for attachment in attachments {
        match attachment {
            Attachment::Image(image) => {
                let bytes = BASE64_STANDARD.decode(&image.data).map_err(|error| {
                    ApiError::invalid(format!("an image's data is not base64: {error}"))
                })?;
                attached.add_image("image", &bytes)?;
            }
            Attachment::File(file) => {
                require_readable(policy, cwd, &file.path)?;
                let lines = LineRange {
                    first: file.start_line,
                    last: file.end_line,
                };
                attached.add_file(&cwd.join(&file.path), &file.path, lines, fitting)?;
            }
            Attachment::Buffer(buffer) => {
                require_readable(policy, cwd, &buffer.path)?;
                let first_line = buffer.start_line.unwrap_or(1);
                let name = format!(
                    "{} (unsaved, from line {first_line})",
                    buffer.path.display()
                );
                attached.add_text(name, &buffer.text, fitting);
            }
            _ => {
                return Err(ApiError::invalid(
                    "an attachment's type must be image, file or buffer",
                ));
            }
        }
    }

    for mention in mentions(prompt) {
        let path = cwd.join(mention);
        // This is the file that the policy judges.
        let file = policy.view().source(&policy.locate(&path)).into_owned();
        let is_new = !attached.names.iter().any(|name| name == mention);
        if !is_new || !file.is_file() || !policy.reads_freely(&path) {
            continue;
        }
        if attached.names.len() == MAX_ATTACHMENTS {
            attached.warnings.push(format!(
                "A prompt takes {MAX_ATTACHMENTS} attachments, so the model gets only the names of \
                 {mention} and of the files that you mention after it."
            ));
            break;
        }
        attached.add_file(&file, Path::new(mention), LineRange::default(), fitting)?;
    }
    Ok(attached)
}

impl Attached {
    /// Adds a file as an image or as text, according to its content. `path` is what the user wrote.
    fn add_file(
        &mut self,
        file: &Path,
        path: &Path,
        lines: LineRange,
        fitting: Fitting<'_>,
    ) -> Result<(), ApiError> {
        let name = path.display().to_string();
        let metadata = file
            .metadata()
            .map_err(|error| cannot_attach(path, error))?;
        if !metadata.is_file() || metadata.len() > MAX_FILE_BYTES {
            let mib = MAX_FILE_BYTES >> 20;
            let why = format!("it must be a regular file of at most {mib} MiB");
            return Err(cannot_attach(path, why));
        }
        let bytes = std::fs::read(file).map_err(|error| cannot_attach(path, error))?;
        if Image::media_type_of(&bytes).is_some() {
            return self.add_image(&name, &bytes);
        }

        if bytes.starts_with(pdf::SIGNATURE) {
            self.add_text(name, "[This is a PDF. Read it with read_file.]", fitting);
            return Ok(());
        }

        let text = read_text_within(file, MAX_FILE_BYTES);
        let text = text.map_err(|error| cannot_attach(path, error))?;
        if text.contains('\0') {
            return Err(cannot_attach(path, "it is neither text nor an image"));
        }
        if lines == LineRange::default() {
            self.add_text(name, &text, fitting);
            return Ok(());
        }

        let count = text.lines().count();
        let first = lines.first.unwrap_or(1) as usize;
        let last = lines.last.map_or(count, |last| count.min(last as usize));
        if first == 0 || first > last {
            let why =
                format!("its lines are numbered 1 to {count}, and the range holds none of them");
            return Err(cannot_attach(path, why));
        }
        let excerpt = text.split_inclusive('\n').take(last).skip(first - 1);
        let excerpt: String = excerpt.collect();
        self.add_text(format!("{name}:{first}-{last}"), &excerpt, fitting);
        Ok(())
    }

    fn add_text(&mut self, name: String, text: &str, fitting: Fitting<'_>) {
        let Fitting { secrets, max_bytes } = fitting;
        let text = secrets.redact(text.trim_end());
        if !fits(&text, max_bytes) {
            self.warnings.push(cut_warning(&name, &text, max_bytes));
        }
        let shown = self.excerpts.cut(&text, Keep::Start, max_bytes);
        self.text += &format!("\n\n<attachment name={name:?}>\n{shown}\n</attachment>");
        self.names.push(name);
    }

    fn add_image(&mut self, name: &str, bytes: &[u8]) -> Result<(), ApiError> {
        if bytes.len() > MAX_IMAGE_BYTES {
            let mib = MAX_IMAGE_BYTES >> 20;
            let message = format!("{name} is larger than the limit of {mib} MiB; scale it down");
            return Err(ApiError::new(code::TOO_LARGE, message));
        }
        let media_type = Image::media_type_of(bytes)
            .ok_or_else(|| ApiError::invalid("an image must be a PNG, JPEG, GIF or WebP"))?;
        let image = Image::new(media_type, BASE64_STANDARD.encode(bytes));
        self.images.push(image);
        self.names.push(name.to_owned());
        Ok(())
    }
}

fn require_readable(policy: &Policy, cwd: &Path, path: &Path) -> Result<(), ApiError> {
    if !policy.may_read(&cwd.join(path)) {
        return Err(cannot_attach(path, "a permission rule denies reading it"));
    }
    Ok(())
}

fn cannot_attach(path: &Path, why: impl Display) -> ApiError {
    ApiError::invalid(format!("cannot attach {}: {why}", path.display()))
}
