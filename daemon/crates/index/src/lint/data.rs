//! Checks the syntax of JSON, TOML and YAML files.

use jsonc_parser::ParseOptions;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::MAX_FILE_BYTES;

/// Parts of the paths of `.json` files whose readers accept comments and trailing commas.
const WITH_COMMENTS: [&str; 17] = [
    ".eslintrc",
    ".oxlintrc",
    ".vscode/",
    ".zed/",
    "api-extractor",
    "appsettings",
    "babel",
    "cspell",
    "deno.json",
    "devcontainer",
    "jsconfig",
    "language-configuration",
    "launchsettings",
    "tsconfig",
    "tslint",
    "turbo.json",
    "typedoc",
];
/// What starts a directive of Helm, Jinja or ERB.
const TEMPLATE_MARKS: [&str; 3] = ["{{", "{%", "<%"];
/// YAML with deeper brackets is not checked, as its parser's time for each word grows with them.
const MAX_YAML_NESTING: usize = 200;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Format {
    Json,
    JsonWithComments,
    JsonLines,
    Toml,
    Yaml,
}

impl Format {
    pub(super) fn of(path: &str) -> Option<Self> {
        let path = path.to_ascii_lowercase();
        let name = path.rsplit('/').next()?;
        match name.rsplit('.').next()? {
            "json" if WITH_COMMENTS.iter().any(|part| path.contains(part)) => {
                Some(Self::JsonWithComments)
            }
            "json" | "ipynb" | "geojson" | "webmanifest" => Some(Self::Json),
            "jsonc" | "code-workspace" => Some(Self::JsonWithComments),
            "jsonl" | "ndjson" => Some(Self::JsonLines),
            "toml" | "pipfile" => Some(Self::Toml),
            "yaml" | "yml" => Some(Self::Yaml),
            _ => None,
        }
    }

    /// Does for this format what [`super::broken_at`] does.
    pub(super) fn broken_at(self, before: &str, after: &str) -> Option<usize> {
        let line = self.error_line(after)?;
        let is_new = before.trim().is_empty();
        if is_template(after, is_new) {
            return None;
        }
        if is_new {
            return (!after.trim().is_empty()).then_some(line);
        }
        match self.error_line(before) {
            None => Some(line),
            // The file's reader evidently accepts comments, whatever the file's name.
            Some(_) if self == Self::Json => Self::JsonWithComments.broken_at(before, after),
            Some(_) => None,
        }
    }

    fn error_line(self, text: &str) -> Option<usize> {
        let json_error = |text| serde_json::from_str::<IgnoredAny>(text).err();
        match self {
            // This is fast enough for a notebook with all its images.
            Self::Json => json_error(text).map(|error| error.line()),
            Self::JsonLines => {
                let is_wrong = |line: &str| {
                    !line.trim().is_empty() && serde_json::from_str::<IgnoredAny>(line).is_err()
                };
                text.lines().position(is_wrong).map(|index| index + 1)
            }
            _ if text.len() > MAX_FILE_BYTES => None,
            Self::JsonWithComments => commented_json_error_line(text),
            Self::Toml => {
                let offset = text.parse::<toml::Table>().err()?.span()?.start;
                let before = text.bytes().take(offset);
                Some(before.filter(|&byte| byte == b'\n').count() + 1)
            }
            Self::Yaml => yaml_error_line(text),
        }
    }
}

/// Whether a text has to be filled in before it is valid. In an existing file only a line that is a
/// directive shows that, since valid files have such marks in their strings.
fn is_template(text: &str, is_new: bool) -> bool {
    // This is an expression of GitHub Actions, whose files are plain YAML.
    let text = text.replace("${{", "");
    TEMPLATE_MARKS.iter().any(|mark| {
        let mut lines = text.lines();
        (is_new && text.contains(mark)) || lines.any(|line| line.trim_start().starts_with(mark))
    })
}

fn commented_json_error_line(text: &str) -> Option<usize> {
    let options = ParseOptions {
        allow_loose_object_property_names: false,
        allow_missing_commas: false,
        allow_single_quoted_strings: false,
        ..ParseOptions::default()
    };
    let error = jsonc_parser::parse_to_value(text, &options).err()?;
    Some(error.line_display())
}

fn yaml_error_line(text: &str) -> Option<usize> {
    let mut depth = 0_usize;
    for byte in text.bytes() {
        match byte {
            b'[' | b'{' if depth == MAX_YAML_NESTING => return None,
            b'[' | b'{' => depth += 1,
            b']' | b'}' => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    // A value that is ignored has its aliases left unexpanded, and may have any tag.
    let mut documents = yaml_serde::Deserializer::from_str(text);
    let error = documents.find_map(|document| IgnoredAny::deserialize(document).err())?;
    Some(error.location().map_or(1, |location| location.line()))
}

#[cfg(test)]
mod tests {
    use crate::lint::broken_at;

    #[test]
    fn only_an_edit_that_breaks_a_file_is_reported() {
        let aliases: String = (1..40)
            .map(|level| format!("a{level}: &a{level} [*a{0}, *a{0}]\n", level - 1))
            .collect();
        let aliases = format!("a0: &a0 x\n{aliases}");
        let deep = "[".repeat(100_000);
        for (path, before, after, line) in [
            ("package.json", "{}", "{\n\"a\": 1,\n}", Some(3)),
            ("package.json", "{}", "{} // no", Some(1)),
            ("a.json", "", "{\"a\" 1}", Some(1)),
            ("a.json", "", "", None),
            ("a.json", "{", "{,", None),
            ("a.json", "[]", deep.as_str(), Some(1)),
            ("a.json", "{} // so", "{\"a\": 1,} // so", None),
            ("a.json", "{} // so", "{\"a\": 1 \"b\": 2} // so", Some(1)),
            ("tsconfig.app.json", "{}", "{\"a\": [1,], /* so */}", None),
            ("tsconfig.json", "{}", "{\n\"a\": [1}", Some(2)),
            (".vscode/settings.json", "", "// so\n{}", None),
            ("a.jsonc", "[]", deep.as_str(), Some(1)),
            ("a.jsonl", "1\n", "1\n\n{}\n{\n", Some(4)),
            ("Cargo.toml", "a = 1\r\n", "a = 1\r\nb = 2\r\n", None),
            ("Cargo.toml", "a = 1\n", "a = 1\na = 2\n", Some(2)),
            ("a.yml", "a: 1\n", "a: 1\n---\nb: !Ref c\n---\n", None),
            ("a.yml", "a: 1\n", "a: 1\n---\nb: c: d\n", Some(3)),
            ("a.yml", "a: 1\n", "# nothing\n", None),
            ("a.yml", "a: 1\n", "a: 1\nb: *c\n", Some(2)),
            ("a.yml", "a: 1\n", aliases.as_str(), None),
            ("a.yml", "a: 1\n", deep.as_str(), None),
            ("ci.yml", "", "a: ${{ b }}\n c: d\n", Some(2)),
            ("chart.yaml", "", "a: {{ .b }}-c\n", None),
            (
                "chart.yaml",
                "a: 1\n",
                "{{- if .b }}\na: 1\n{{- end }}\n",
                None,
            ),
            ("chart.yaml", "a: {{ .b }}-c\n", "a: {{ .b }}-d\n", None),
        ] {
            assert_eq!(broken_at(path, before, after), line, "{path}: {after:.60}");
        }
    }
}
