//! Prints to standard output and standard error. All that the client prints passes through here, so
//! that text from a model or a tool cannot steer the terminal.

/// Prints a line of the result on standard output.
macro_rules! say {
    () => { $crate::output::Line::default().say() };
    ($($format:tt)+) => { $crate::output::Line::from(format!($($format)+)).say() };
}

/// Prints a line of progress or advice on standard error.
macro_rules! note {
    ($($format:tt)+) => { $crate::output::Line::from(format!($($format)+)).note() };
}

/// Prints a warning on standard error.
macro_rules! warn {
    ($($format:tt)+) => {
        $crate::output::Line::styled($crate::output::style::YELLOW, "warning: ")
            .plain(format!($($format)+))
            .note()
    };
}

pub(crate) mod diff;
pub(crate) mod human;
mod line;
pub(crate) mod marks;
mod reveal;
mod table;

use std::cell::RefCell;
use std::io::{self, ErrorKind, IsTerminal, Write};
use std::sync::LazyLock;

use anstream::{AutoStream, ColorChoice};
pub(crate) use line::{Line, clean};
pub(crate) use reveal::reveal;
pub(crate) use table::Table;

pub(crate) mod style {
    //! The few styles in use, from the terminal's own palette so that they suit a light one and a
    //! dark one.

    use anstyle::{AnsiColor, Style};

    pub(crate) const PLAIN: Style = Style::new();
    pub(crate) const BOLD: Style = Style::new().bold();
    pub(crate) const DIM: Style = Style::new().dimmed();
    pub(crate) const RED: Style = AnsiColor::Red.on_default();
    pub(crate) const GREEN: Style = AnsiColor::Green.on_default();
    pub(crate) const YELLOW: Style = AnsiColor::Yellow.on_default();
    pub(crate) const BLUE: Style = AnsiColor::Blue.on_default();
    pub(crate) const MAGENTA: Style = AnsiColor::Magenta.on_default();
    pub(crate) const CYAN: Style = AnsiColor::Cyan.on_default();
}

/// Whether standard output takes colours, going by what it is and by variables such as `NO_COLOR`.
pub(crate) static STDOUT_IN_COLOR: LazyLock<bool> =
    LazyLock::new(|| AutoStream::choice(&io::stdout()) != ColorChoice::Never);
static STDERR_IN_COLOR: LazyLock<bool> =
    LazyLock::new(|| AutoStream::choice(&io::stderr()) != ColorChoice::Never);

/// How many lines `capture` keeps.
const MAX_CAPTURED_LINES: usize = 20_000;

tokio::task_local! {
    /// The lines printed so far, while a command runs inside [`capture`].
    static CAPTURED: RefCell<Vec<Line>>;
}

/// Runs a command without printing, and returns its result with the lines that it would have
/// printed.
pub(crate) async fn capture<T>(command: impl Future<Output = T>) -> (T, Vec<Line>) {
    CAPTURED
        .scope(RefCell::default(), async {
            (command.await, CAPTURED.with(RefCell::take))
        })
        .await
}

/// Whether the caller runs inside [`capture`].
pub(crate) fn is_captured() -> bool {
    CAPTURED.try_with(|_| ()).is_ok()
}

fn capture_line(line: Line) {
    CAPTURED.with(|lines| {
        let mut lines = lines.borrow_mut();
        match lines.len() {
            ..MAX_CAPTURED_LINES => lines.push(line),
            MAX_CAPTURED_LINES => lines.push(Line::styled(style::DIM, "… the rest is left out")),
            _ => {}
        }
    });
}

impl Line {
    /// Returns the text, with its styles if standard output takes them.
    pub(crate) fn for_stdout(&self) -> String {
        if *STDOUT_IN_COLOR {
            self.painted()
        } else {
            self.text()
        }
    }

    /// Prints the line on standard output.
    pub(crate) fn say(&self) {
        if is_captured() {
            capture_line(self.clone())
        } else {
            write_stdout(&(self.for_stdout() + "\n"))
        }
    }

    /// Prints the line on standard error.
    pub(crate) fn note(&self) {
        if is_captured() {
            capture_line(self.clone())
        } else {
            prompt(&self.clone().plain("\n"))
        }
    }
}

/// Prints on standard error, adding no newline.
pub(crate) fn prompt(line: &Line) {
    let text = if *STDERR_IN_COLOR {
        line.painted()
    } else {
        line.text()
    };
    let _ = io::stderr().write_all(text.as_bytes());
}

/// Prints a value as one line of JSON.
pub(crate) fn json(value: &serde_json::Value) {
    let mut line = String::new();
    // JSON does not escape DEL and the C1 controls, and some terminals obey them.
    for character in value.to_string().chars() {
        match character {
            '\u{7f}'..='\u{9f}' => line += &format!("\\u{:04x}", character as u32),
            _ => line.push(character),
        }
    }
    write_stdout(&(line + "\n"));
}

/// Prints data that a program may read, such as a log, adding no newline. Control characters are
/// made visible only when standard output is a terminal.
pub(crate) fn data(text: &str) {
    if io::stdout().is_terminal() {
        write_stdout(&clean(text))
    } else {
        write_stdout(text)
    }
}

/// Returns the width of the terminal on standard output, or `None` if there is no terminal.
pub(crate) fn columns() -> Option<usize> {
    terminal_size::terminal_size_of(io::stdout()).map(|(width, _)| width.0.into())
}

/// Returns the height of the terminal on standard error, or `None` if there is no terminal.
pub(crate) fn prompt_rows() -> Option<usize> {
    terminal_size::terminal_size_of(io::stderr()).map(|(_, height)| height.0.into())
}

fn write_stdout(text: &str) {
    if is_captured() {
        for line in text.lines() {
            capture_line(line.into());
        }
    } else {
        write_bytes(text.as_bytes());
    }
}

/// Writes and flushes bytes, and exits the process if that fails. When the reader has closed the
/// pipe, as `head` does, the exit is quiet and successful.
fn write_bytes(bytes: &[u8]) {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        Ok(()) => {}
        Err(error) if error.kind() == ErrorKind::BrokenPipe => std::process::exit(0),
        Err(error) => {
            note!("error: cannot write to standard output: {error}");
            std::process::exit(1);
        }
    }
}
