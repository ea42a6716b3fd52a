//! Writes columns of results as JSON Lines or CSV.

use super::TextColumn;
use super::jsonl::unquote;

/// A column's values.
#[derive(Debug, Clone, Copy)]
pub enum Values<'a> {
    /// Whole numbers.
    Integers(&'a [i64]),
    /// Finite numbers.
    Floats(&'a [f64]),
    /// Strings, as offsets into UTF-8.
    Text(&'a [i64], &'a [u8]),
    /// JSON values, laid out as strings. An empty one is absent.
    Json(&'a [i64], &'a [u8]),
}

/// A named column.
#[derive(Debug, Clone, Copy)]
pub struct Column<'a> {
    /// The name.
    pub name: &'a str,
    /// One value for each row.
    pub values: Values<'a>,
    /// Which rows have no value, if any may lack one.
    pub nulls: Option<&'a [bool]>,
}

enum Cell<'a> {
    Null,
    Integer(i64),
    Float(f64),
    Text(std::borrow::Cow<'a, str>),
    Json(std::borrow::Cow<'a, str>),
}

fn string_at<'a>(offsets: &[i64], bytes: &'a [u8], row: usize) -> std::borrow::Cow<'a, str> {
    let bytes = &bytes[offsets[row] as usize..offsets[row + 1] as usize];
    std::str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Into::into)
}

impl Column<'_> {
    #[inline]
    fn cell(&self, row: usize) -> Cell<'_> {
        match self.values {
            _ if self.nulls.is_some_and(|nulls| nulls[row]) => Cell::Null,
            Values::Integers(values) => Cell::Integer(values[row]),
            Values::Floats(values) => Cell::Float(values[row]),
            Values::Text(offsets, bytes) => Cell::Text(string_at(offsets, bytes, row)),
            Values::Json(offsets, _) if offsets[row] == offsets[row + 1] => Cell::Null,
            Values::Json(offsets, bytes) => Cell::Json(string_at(offsets, bytes, row)),
        }
    }
}

pub(super) fn write_json(out: &mut Vec<u8>, value: &(impl serde::Serialize + ?Sized)) {
    serde_json::to_writer(out, value).expect("writing a string or number to memory cannot fail");
}

/// One JSON object for each of `rows` rows.
pub fn json_lines(columns: &[Column<'_>], rows: usize) -> Vec<u8> {
    let prefix = |(index, column): (usize, &Column<'_>)| {
        let mut prefix = vec![if index == 0 { b'{' } else { b',' }];
        write_json(&mut prefix, column.name);
        prefix.push(b':');
        prefix
    };
    let prefixes: Vec<_> = columns.iter().enumerate().map(prefix).collect();
    let mut out = Vec::with_capacity(rows * 300);
    for row in 0..rows {
        for (column, prefix) in columns.iter().zip(&prefixes) {
            out.extend(prefix);
            match column.cell(row) {
                Cell::Null => out.extend(b"null"),
                Cell::Integer(value) => write_json(&mut out, &value),
                Cell::Float(value) => write_json(&mut out, &value),
                Cell::Text(text) => write_json(&mut out, &text),
                Cell::Json(json) => out.extend(json.as_bytes()),
            }
        }
        out.extend(b"}\n");
    }
    out
}

fn write_csv_text(out: &mut Vec<u8>, text: &str) {
    out.push(b'"');
    // A spreadsheet runs a cell that starts like a formula, quoted or not.
    let is_formula = text
        .trim_start()
        .starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
    if is_formula || text.starts_with(['\t', '\r', '\n']) {
        out.push(b'\'');
    }
    out.extend(text.replace('"', "\"\"").as_bytes());
    out.push(b'"');
}

fn write_csv_row<'a>(out: &mut Vec<u8>, cells: impl Iterator<Item = Cell<'a>>) {
    for cell in cells {
        match cell {
            Cell::Null => {}
            Cell::Integer(value) => write_json(out, &value),
            Cell::Float(value) => write_json(out, &value),
            Cell::Text(text) => write_csv_text(out, &text),
            Cell::Json(json) if json.starts_with('"') => {
                _ = unquote(&json, |text| write_csv_text(out, text))
            }
            Cell::Json(json) if json.starts_with(['[', '{']) => write_csv_text(out, &json),
            Cell::Json(scalar) => out.extend(scalar.as_bytes()),
        }
        out.push(b',');
    }
    out.pop();
    out.push(b'\n');
}

/// CSV in which no text is a formula, with the columns' names first if `header` is set.
pub fn csv(columns: &[Column<'_>], rows: usize, header: bool) -> Vec<u8> {
    let mut out = Vec::with_capacity(rows * 200);
    if header {
        write_csv_row(
            &mut out,
            columns.iter().map(|column| Cell::Text(column.name.into())),
        );
    }
    (0..rows)
        .for_each(|row| write_csv_row(&mut out, columns.iter().map(|column| column.cell(row))));
    out
}

/// JSON values as text: a string loses its quotes, and any other value stays as it is written.
pub fn unquoted(offsets: &[i64], bytes: &[u8]) -> TextColumn {
    let mut column = TextColumn::default();
    for row in 0..offsets.len().saturating_sub(1) {
        let json = string_at(offsets, bytes, row);
        if !json.starts_with('"')
            || unquote(&json, |text| column.bytes.extend(text.as_bytes())).is_err()
        {
            column.bytes.extend(json.as_bytes());
        }
        column.end_value();
    }
    column
}
