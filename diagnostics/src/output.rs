//! Writes to stderr. Each message takes one `write`, so that threads and ranks do not interleave.

use std::fmt::{self, Display, Write as _};
use std::io::{self, Write as _};

use anstream::{AutoStream, ColorChoice};
use anstyle::{AnsiColor, Style};
use oxload_process::rank;

/// Writes `text` in one piece.
pub fn print(text: fmt::Arguments<'_>) {
    _ = io::stderr().write_all(text.to_string().as_bytes());
}

/// Prints one line about something that the program can do without.
pub fn warn(text: fmt::Arguments<'_>) {
    let mut page = Page::new();
    page.warning(text);
    page.print();
}

/// A report being written. Under a launcher, whose ranks share a log, each line names its rank.
pub(crate) struct Page {
    text: String,
    prefix: String,
    is_coloured: bool,
}

impl Page {
    pub fn new() -> Self {
        Self {
            text: String::new(),
            prefix: rank::describe().map(|rank| format!("[{rank}] ")).unwrap_or_default(),
            is_coloured: AutoStream::choice(&io::stderr()) != ColorChoice::Never,
        }
    }

    /// For a page that goes to a file.
    pub fn without_colour(self) -> Self {
        Self { is_coloured: false, ..self }
    }

    fn styled(&mut self, style: Style, line: impl Display) {
        let style = if self.is_coloured { style } else { Style::new() };
        _ = writeln!(self.text, "{}{style}{line}{style:#}", self.prefix);
    }

    pub fn error(&mut self, line: impl Display) {
        self.styled(AnsiColor::Red.on_default().bold(), line);
    }

    pub fn warning(&mut self, line: impl Display) {
        self.styled(AnsiColor::Yellow.on_default(), format_args!("oxload warning: {line}"));
    }

    pub fn heading(&mut self, line: impl Display) {
        self.styled(Style::new().bold(), line);
    }

    pub fn line(&mut self, line: impl Display) {
        self.styled(Style::new(), line);
    }

    /// A line that belongs to the one above.
    pub fn detail(&mut self, line: impl Display) {
        self.line(format_args!("    {line}"));
    }

    /// What the user can do.
    pub fn hint(&mut self, line: impl Display) {
        self.styled(AnsiColor::Cyan.on_default(), format_args!("hint: {line}"));
    }

    pub fn into_text(self) -> String {
        self.text
    }

    pub fn print(self) {
        print(format_args!("{}", self.into_text()));
    }
}
