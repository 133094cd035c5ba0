//! Aligned columns, then a message that is fitted to the terminal.

use std::io::{self, Write};

use console::{Alignment, measure_text_width, pad_str, truncate_str};
use tabwriter::TabWriter;

use super::wrap;

/// With less room than this beside the columns, messages go on a line of their own.
const MIN_MESSAGE_WIDTH: usize = 30;
/// `explain` and `-o json` have the rest.
const MAX_MESSAGE_LINES: usize = 3;
/// Wider cells are cut, or one odd name would pad every row. No valid name is as long.
const MAX_CELL_WIDTH: usize = 400;
/// These stay columns on any terminal.
const MIN_COLUMNS: usize = 2;

/// Its text is already cleaned, and may be coloured.
#[derive(Default)]
pub(crate) struct Row {
    pub(crate) cells: Vec<String>,
    pub(crate) message: String,
    /// What begins the message's lines when they go below the cells.
    pub(crate) margin: String,
    /// Whether the message is shown whole, however long.
    pub(crate) is_whole: bool,
}

/// Lays `rows` out for a terminal of `width`. With no terminal, each is one line, whole.
///
/// `header` has a title for each cell, and one for the message.
pub(crate) fn render(header: &[&str], rows: &[Row], width: Option<usize>) -> io::Result<String> {
    let (message_title, titles) = header.split_last().unwrap_or((&"", &[]));
    let mut columns = titles.len();
    let mut aligned = align(titles, rows)?;
    // Columns that don't fit join the message.
    while columns > MIN_COLUMNS
        && width.is_some_and(|width| aligned.lines().any(|line| measure_text_width(line.trim_end()) > width))
    {
        columns -= 1;
        aligned = align(&titles[..columns], rows)?;
    }
    let mut lines = aligned.lines();
    let title_line = lines.next().unwrap_or_default();
    let used = measure_text_width(title_line);
    let longest = rows.iter().map(|row| measure_text_width(&row.message)).max().unwrap_or_default();
    let needed = used + longest.min(MIN_MESSAGE_WIDTH).max(message_title.len());
    let is_beside = columns == titles.len() && width.is_none_or(|width| width >= needed);

    let mut table = vec![format!("{title_line}{}", if is_beside { message_title } else { "" })];
    for (cells, row) in lines.zip(rows) {
        let folded = titles
            .iter()
            .zip(&row.cells)
            .skip(columns)
            .filter(|(_, cell)| !matches!(cell.as_str(), "" | "-"));
        let folded = folded.map(|(title, cell)| format!("{} {cell}; ", title.to_lowercase()));
        let message = folded.collect::<String>() + &row.message;
        let message = if row.message.is_empty() { message.trim_end_matches("; ") } else { &message };
        if message.is_empty() {
            table.push(cells.to_owned());
        } else if is_beside {
            table.extend(fit(message, cells, &pad_str(&row.margin, used, Alignment::Left, None), width, row));
        } else {
            let margin = format!("{}  ", row.margin);
            table.push(cells.to_owned());
            table.extend(fit(message, &margin, &margin, width, row));
        }
    }
    Ok(table.iter().flat_map(|line| [line.trim_end(), "\n"]).collect())
}

/// A line of `titles` and one for each row, all of the same width.
fn align(titles: &[&str], rows: &[Row]) -> io::Result<String> {
    let mut aligned = Vec::new();
    let mut writer = TabWriter::new(&mut aligned).ansi(true).minwidth(0);
    writeln!(writer, "{}\t", titles.join("\t"))?;
    for row in rows {
        for cell in row.cells.iter().take(titles.len()) {
            write!(writer, "{}\t", truncate_str(cell, MAX_CELL_WIDTH, "…"))?;
        }
        writeln!(writer)?;
    }
    writer.flush()?;
    Ok(String::from_utf8_lossy(&aligned).into_owned())
}

fn fit(message: &str, first: &str, rest: &str, width: Option<usize>, row: &Row) -> Vec<String> {
    let mut lines = wrap(message, first, rest, width);
    if let Some(width) = width.filter(|_| lines.len() > MAX_MESSAGE_LINES && !row.is_whole) {
        lines.truncate(MAX_MESSAGE_LINES);
        let last = &mut lines[MAX_MESSAGE_LINES - 1];
        *last = format!("{}…", truncate_str(last, width.saturating_sub(1), ""));
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    fn table(width: Option<usize>, message: &str) -> String {
        let row = Row {
            cells: ["Pod/a", "Failed", "Evicted"].map(String::from).into(),
            message: message.into(),
            ..Row::default()
        };
        render(&["NAME", "HEALTH", "REASON", "MESSAGE"], &[row], width).unwrap()
    }

    #[test]
    fn a_narrow_terminal_moves_the_message_down_and_then_the_last_columns() {
        let beside = "NAME   HEALTH  REASON   MESSAGE\nPod/a  Failed  Evicted  low on memory\n";
        assert_eq!([table(None, "low on memory"), table(Some(37), "low on memory")], [beside; 2]);
        assert_eq!(
            table(Some(22), "low on memory"),
            "NAME   HEALTH  REASON\nPod/a  Failed  Evicted\n  low on memory\n"
        );
        assert_eq!(
            table(Some(21), "low on memory"),
            "NAME   HEALTH\nPod/a  Failed\n  reason Evicted; low\n  on memory\n"
        );
    }

    #[test]
    fn a_long_message_is_cut_only_on_a_terminal_of_any_width() {
        let message = "一二三 four ".repeat(100);
        assert!(table(None, &message).contains(message.trim_end()));
        for width in 0..100 {
            let table = table(Some(width), &message);
            assert!(table.ends_with("…\n") && table.lines().count() <= 5, "{table}");
            assert!(table.lines().all(|line| measure_text_width(line) <= width.max(13)), "{table}");
        }
    }
}
