//! Printing: JSON or words, colour only on a terminal, and nothing from a task that could drive that terminal.

use std::{
    fmt::Display,
    io::{self, BufWriter, Write},
};

use anstyle::{AnsiColor, Style};
use comfy_table::{ContentArrangement, Table, presets};
use serde::Serialize;

use crate::{
    base::{Error, Lang, Result, printable},
    http::Refusal,
    task::State,
};

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const WARN: Style = AnsiColor::Yellow.on_default();
pub const BAD: Style = AnsiColor::Red.on_default();
pub const NOTE: Style = AnsiColor::Cyan.on_default();

pub struct Out {
    pub json: bool,
    /// The command has said what is wrong, and should still exit with a failure.
    pub unwell: bool,
    colour: bool,
    /// Collects the data while several results are being made into one.
    array: Option<Vec<serde_json::Value>>,
    stdout: BufWriter<io::Stdout>,
}

impl Write for Out {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.stdout.write(bytes)
    }

    fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.stdout.write_all(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.stdout.flush()
    }
}

impl Out {
    pub fn new(json: bool) -> Self {
        let colour = anstream::AutoStream::choice(&io::stdout()) != anstream::ColorChoice::Never;
        Self { json, unwell: false, colour, array: None, stdout: BufWriter::with_capacity(64 * 1024, io::stdout()) }
    }

    /// `text`, made harmless, in `style`.
    pub fn paint(&self, style: Style, text: impl Display) -> String {
        let text = printable(&text.to_string());
        if self.colour { format!("{style}{text}{style:#}") } else { text }
    }

    pub fn line(&mut self, text: impl Display) -> Result<()> {
        self.styled(PLAIN, text)
    }

    pub fn styled(&mut self, style: Style, text: impl Display) -> Result<()> {
        let text = self.paint(style, text);
        Ok(writeln!(self, "{text}")?)
    }

    /// A label and its value, whose further lines keep its margin.
    pub fn field(&mut self, label: &str, style: Style, value: impl Display) -> Result<()> {
        let (label, value) =
            (self.paint(DIM, format_args!("{label:<9}")), self.paint(style, value).replace('\n', "\n          "));
        Ok(writeln!(self, "{label} {value}")?)
    }

    /// Prints whatever data `work` gives as one array.
    pub fn as_array(&mut self, work: impl FnOnce(&mut Self)) -> Result<()> {
        self.array = self.json.then(Vec::new);
        work(self);
        self.array.take().map_or(Ok(()), |array| self.data(&array))
    }

    pub fn data(&mut self, value: &impl Serialize) -> Result<()> {
        if let Some(array) = &mut self.array {
            array.push(serde_json::to_value(value)?);
            return Ok(());
        }
        serde_json::to_writer_pretty(&mut *self, value)?;
        Ok(writeln!(self)?)
    }

    /// The JSON, or the words.
    pub fn either(&mut self, value: &impl Serialize, words: impl Display) -> Result<()> {
        if self.json { self.data(value) } else { self.line(words) }
    }

    /// Columns that line up whatever the width of the characters. Each row has one style.
    pub fn table(&mut self, header: &[&str], rows: Vec<(Style, Vec<String>)>) -> Result<()> {
        let mut table = Table::new();
        table.load_style(presets::NOTHING).set_content_arrangement(ContentArrangement::Dynamic).set_header(header);
        // With no delimiter to break at, a cell is cut where the room ends and not at its last space.
        table.set_delimiter('\0');
        let is_blank: Vec<_> = (0..header.len()).map(|at| rows.iter().all(|(_, cells)| cells[at].is_empty())).collect();
        let styles: Vec<_> = rows.iter().map(|(style, _)| *style).collect();
        for (_, cells) in rows {
            let mut row = comfy_table::Row::from(cells.iter().map(|cell| printable(cell).replace(['\n', '\t'], " ")));
            row.max_height(1);
            table.add_row(row);
        }
        for (at, column) in table.set_truncation_indicator("…").column_iter_mut().enumerate() {
            column.set_padding((0, 2));
            if is_blank[at] {
                column.set_constraint(comfy_table::ColumnConstraint::Hidden);
            } else if at < 3 && header.len() > 3 {
                // Ids and states are never cut.
                column.set_constraint(comfy_table::ColumnConstraint::ContentWidth);
            }
        }
        for (line, style) in table.lines().zip([DIM].into_iter().chain(styles)) {
            self.styled(style, line.trim_end())?;
        }
        Ok(())
    }

    pub fn complain(&mut self, error: &Error) {
        // The complaint is due even if nobody reads the output.
        let _ = self.flush();
        if self.json {
            return eprintln!("{}", serde_json::json!(Refusal(error.clone(), Lang::En).json()));
        }
        anstream::eprintln!("{BAD}error:{BAD:#} {}", printable(&error.message.en));
        if let Some(hint) = &error.hint {
            eprintln!("{}", printable(&hint.en));
        }
    }
}

pub fn style_of(state: State) -> Style {
    match state {
        State::Question | State::Approval => WARN,
        State::Running => NOTE,
        State::Failed => BAD,
        State::Held | State::Cancelled => DIM,
        State::Queued | State::Done => PLAIN,
    }
}

/// A bar of `width` cells, filled to `share`, with a tick at `mark`.
pub fn bar(share: f64, mark: Option<f64>, width: usize) -> String {
    let cells = |share: f64| (share.clamp(0.0, 1.0) * width as f64).round() as usize;
    let cell = |at| match mark {
        Some(mark) if at == cells(mark).min(width - 1) => '┃',
        _ if at < cells(share) => '█',
        _ => '░',
    };
    (0..width).map(cell).collect()
}
