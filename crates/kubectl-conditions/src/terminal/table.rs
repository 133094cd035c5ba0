//! Aligned columns, then a message that is fitted to the terminal.

use std::io::{self, Write};

use console::{measure_text_width, truncate_str};
use tabwriter::TabWriter;

use super::wrap;

/// With less room than this beside the columns, messages go on a line of their own.
const MIN_MESSAGE_WIDTH: usize = 30;
/// `explain` and `-o json` have the rest.
const MAX_MESSAGE_LINES: usize = 3;
/// Wider cells are cut, or one odd name would pad every row. No valid name is as long.
const MAX_CELL_WIDTH: usize = 400;

/// Its text is already cleaned, and may be coloured.
#[derive(Default)]
pub(crate) struct Row {
    pub(crate) cells: Vec<String>,
    pub(crate) message: String,
    /// What begins the message's lines when they go below the cells.
    pub(crate) margin: String,
}

/// Lays `rows` out for a terminal of `width`. With no terminal, each is one line, whole.
pub(crate) fn render(header: &[&str], rows: &[Row], width: Option<usize>) -> io::Result<String> {
    let (last_title, titles) = header.split_last().unwrap_or((&"", &[]));
    let mut aligned = TabWriter::new(Vec::new()).ansi(true).minwidth(0);
    writeln!(aligned, "{}\t", titles.join("\t"))?;
    for row in rows {
        row.cells
            .iter()
            .try_for_each(|cell| write!(aligned, "{}\t", truncate_str(cell, MAX_CELL_WIDTH, "…")))?;
        writeln!(aligned)?;
    }
    let aligned = aligned.into_inner().map_err(|error| io::Error::other(error.to_string()))?;
    let aligned = String::from_utf8_lossy(&aligned);
    let mut lines = aligned.lines();
    let titles = lines.next().unwrap_or_default();
    let used = measure_text_width(titles);
    let longest = rows.iter().map(|row| measure_text_width(&row.message)).max().unwrap_or_default();
    let beside = width.is_none_or(|width| width >= used + longest.clamp(last_title.len(), MIN_MESSAGE_WIDTH));

    let mut table = String::new();
    let mut push = |line: &str| table.extend([line.trim_end(), "\n"]);
    push(&format!("{titles}{}", if beside { last_title } else { "" }));
    for (cells, row) in lines.zip(rows) {
        match width {
            Some(width) if !row.message.is_empty() => {
                let (first, rest) = if beside {
                    (
                        cells.to_owned(),
                        console::pad_str(&row.margin, used, console::Alignment::Left, None).into_owned(),
                    )
                } else {
                    push(cells);
                    (format!("{}  ", row.margin), format!("{}  ", row.margin))
                };
                let message = wrap(&row.message, &first, &rest, Some(width));
                for (index, line) in message.iter().enumerate().take(MAX_MESSAGE_LINES) {
                    let is_cut = index + 1 == MAX_MESSAGE_LINES && message.len() > MAX_MESSAGE_LINES;
                    push(&if is_cut {
                        format!("{}…", truncate_str(line, width.saturating_sub(1), ""))
                    } else {
                        line.clone()
                    });
                }
            }
            _ => push(&format!("{cells}{}", row.message)),
        }
    }
    Ok(table)
}
