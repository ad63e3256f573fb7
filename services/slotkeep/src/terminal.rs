//! What people see: results on standard output; logs and progress on standard error.

use std::{
    fmt::Display,
    io::{self, Write},
    sync::LazyLock,
    time::Duration,
};

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use serde::Serialize;

/// Draws only on a terminal.
static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

pub const REDRAW_EVERY: Duration = Duration::from_millis(200);

/// A reader that has gone, as with `| head`, is no error.
pub fn say(line: impl Display) {
    BARS.suspend(|| drop(writeln!(io::stdout(), "{line}")));
}

pub fn say_json(value: &impl Serialize) {
    say(serde_json::to_string_pretty(value).expect("reports have only string keys"));
}

pub fn warn(line: impl Display) {
    BARS.suspend(|| drop(writeln!(io::stderr(), "{line}")));
}

/// `template` is indicatif's. The bar is wiped when it is dropped.
pub fn progress_bar(total: Option<u64>, template: &str) -> ProgressBar {
    let style =
        ProgressStyle::with_template(template).expect("the templates are fixed").progress_chars("=> ");
    BARS.add(total.map_or_else(ProgressBar::no_length, ProgressBar::new).with_style(style))
}

/// Lines up rows of cells, the first being the header.
pub fn table(rows: &[Vec<String>]) -> String {
    let width =
        |column: usize| rows.iter().filter_map(|row| row.get(column)).map(|cell| cell.chars().count()).max();
    let widths: Vec<_> = (0..).map_while(width).collect();
    let line = |row: &Vec<String>| {
        let cells: Vec<_> = row.iter().zip(&widths).map(|(cell, width)| format!("{cell:width$}")).collect();
        cells.join("  ").trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}

/// A time to the second, in UTC.
pub fn moment(time: jiff::Timestamp) -> String {
    format!("{time:.0}")
}

/// A cell that may have no value.
pub fn or_dash(value: Option<impl Display>) -> String {
    value.map_or_else(|| "-".into(), |value| value.to_string())
}

/// Keeps log lines clear of the progress bars.
pub fn log_writer() -> impl Write {
    struct Log;

    impl Write for Log {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            BARS.suspend(|| io::stderr().write_all(bytes)).map(|()| bytes.len())
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    Log
}
