//! CSV and TSV. General readers let a stray quote swallow the rows after it without a word; here
//! it costs one line, which is reported.

use std::borrow::Cow;

use super::rewrite::Escapes;
use super::syntax::{BOM, Frame, position, utf8};
use super::table::{Fields, Record};

/// The header is looked for in this many bytes, since titles and notes may stand above it.
pub(super) const HEADER_SEARCH_BYTES: usize = 1 << 20;
const HEADER_SEARCH_ROWS: u64 = 50;

pub(super) struct Header {
    pub(super) separator: u8,
    names: Vec<String>,
    /// The header's own line, as written.
    pub(super) line: Vec<u8>,
    /// The bytes and the rows up to its end.
    pub(super) length: usize,
    pub(super) rows: u64,
}

enum Quoted {
    /// The index of the closing quote.
    Closed(usize),
    Incomplete,
    Stray,
}

/// Reads the cell at the start of `bytes`, which is a quote.
fn quoted(bytes: &[u8], separator: u8, is_last: bool) -> Quoted {
    let mut at = 1;
    while let Some(found) = memchr::memchr(b'"', &bytes[at..]) {
        at += found;
        match bytes.get(at + 1) {
            Some(b'"') => at += 2,
            None if !is_last => return Quoted::Incomplete,
            None | Some(b'\r' | b'\n') => return Quoted::Closed(at),
            Some(&next) if next == separator => return Quoted::Closed(at),
            Some(_) => return Quoted::Stray,
        }
    }
    if is_last {
        Quoted::Stray
    } else {
        Quoted::Incomplete
    }
}

/// Hands `cell` each cell of the first row, with whether it was quoted, and frames that row.
fn walk<'a>(
    bytes: &'a [u8],
    separator: u8,
    is_last: bool,
    mut cell: impl FnMut(&'a [u8], bool),
) -> Frame {
    let (mut at, mut is_blank, mut is_broken) = (0, true, false);
    loop {
        // A space after the separator, as people type it, does not make a quote literal.
        let indent = bytes[at..].iter().take_while(|&&byte| byte == b' ').count();
        let opens = bytes.get(at + indent) == Some(&b'"') && !is_broken;
        let (content, end, is_quoted) =
            match opens.then(|| quoted(&bytes[at + indent..], separator, is_last)) {
                Some(Quoted::Incomplete) => return Frame::Incomplete,
                Some(Quoted::Closed(close)) => (
                    &bytes[at + indent..][1..close],
                    at + indent + close + 1,
                    true,
                ),
                unquoted => {
                    // Many TSV files know no quoting, and there a quote is just a character.
                    is_broken |= unquoted.is_some() && separator != b'\t';
                    let length = memchr::memchr3(separator, b'\r', b'\n', &bytes[at..])
                        .unwrap_or(bytes.len() - at);
                    (&bytes[at..at + length], at + length, false)
                }
            };
        let length = match bytes[end..] {
            [] | [b'\r'] | [b'\r', b'\r'] if !is_last => return Frame::Incomplete,
            [b'\r', b'\r', b'\n', ..] => Some(end + 3),
            [b'\r', b'\n', ..] => Some(end + 2),
            [b'\r' | b'\n', ..] => Some(end + 1),
            [] => Some(end),
            _ => None,
        };
        is_blank &= matches!(content.trim_ascii(), [] | [0x1a]);
        cell(content, is_quoted);
        match length {
            None => at = end + 1,
            Some(length) if is_broken => {
                return Frame::Broken(length, "a quote is opened and not closed");
            }
            Some(length) if is_blank => return Frame::Filler(length),
            Some(length) => return Frame::Record(length),
        }
    }
}

pub(super) fn frame(bytes: &[u8], separator: u8, is_last: bool) -> Frame {
    walk(bytes, separator, is_last, |_, _| {})
}

fn cell_text(cell: &[u8], is_quoted: bool) -> Result<Cow<'_, str>, String> {
    utf8(cell).map(|cell| match is_quoted && cell.contains('"') {
        true => cell.replace("\"\"", "\"").into(),
        false => cell.into(),
    })
}

fn cells(row: &[u8], separator: u8) -> Result<Vec<Cow<'_, str>>, String> {
    let mut cells = Vec::new();
    walk(row, separator, true, |cell, is_quoted| {
        cells.push(cell_text(cell, is_quoted));
    });
    cells.into_iter().collect()
}

/// The cell under `name`, without any quotes around it.
pub(super) fn raw_cell<'a>(
    row: &'a [u8],
    header: &Header,
    name: &str,
) -> Option<(&'a [u8], Escapes)> {
    let (wanted, mut column, mut found) = (header.column(name)?, 0, None);
    walk(row, header.separator, true, |cell, is_quoted| {
        if column == wanted {
            found = Some(match is_quoted {
                true => (cell, Escapes::DoubledQuotes),
                false => (cell, Escapes::None),
            });
        }
        column += 1;
    });
    found
}

impl Header {
    /// The first row that has a column named `text`, under any usual separator.
    pub(super) fn find(bytes: &[u8], likeliest: u8, text: &str) -> Result<Self, String> {
        let mut start = if bytes.starts_with(BOM) { BOM.len() } else { 0 };
        let mut above: &[u8] = &[];
        for rows in 1..=HEADER_SEARCH_ROWS {
            let row_under = |separator| match frame(&bytes[start..], separator, true) {
                Frame::Record(length) | Frame::Filler(length) | Frame::Broken(length, _) => {
                    &bytes[start..][..length]
                }
                Frame::Incomplete => &bytes[start..],
            };
            for separator in [likeliest, b',', b';', b'\t', b'|'] {
                let line = row_under(separator);
                let names: Vec<String> = cells(line, separator)
                    .into_iter()
                    .flatten()
                    .map(Cow::into_owned)
                    .collect();
                // Under a full row of the same width, this is a record that happens to say "text".
                let is_full = |cells: Vec<Cow<'_, str>>| {
                    cells.len() == names.len() && cells.iter().all(|cell| !cell.trim().is_empty())
                };
                let is_record = names.len() > 1 && cells(above, separator).is_ok_and(is_full);
                // A tab beside a lone name parts it from a column with none, such as pandas' index.
                let is_tabbed = matches!(&names[..], [name] if name.contains('\t'));
                let has_text = position(names.iter().map(String::as_str), text).is_some();
                if has_text && !is_record && !is_tabbed {
                    return Ok(Self {
                        separator,
                        names,
                        line: line.into(),
                        length: start + line.len(),
                        rows,
                    });
                }
            }
            above = row_under(likeliest);
            start += above.len();
        }
        Err(format!(
            "no header with a column `{text}` was found; name the right one with --text-field, \
             and leave a blank row under any title"
        ))
    }

    fn column(&self, name: &str) -> Option<usize> {
        position(self.names.iter().map(String::as_str), name)
    }
}

/// Whether a TSV record of several lines reads as well as one row a line with no quoting.
fn may_be_unquoted_rows(record: &[u8], columns: usize) -> bool {
    let lines = || record.split_inclusive(|&byte| byte == b'\n');
    let is_row = |line| columns > 1 && memchr::memchr_iter(b'\t', line).count() == columns - 1;
    lines().nth(1).is_some()
        && lines().all(is_row)
        && memchr::memmem::find(record, b"\"\"").is_none()
}

pub(super) fn parse(
    row: &[u8],
    header: &Header,
    fields: &Fields,
    record: &mut Record<'_>,
) -> Result<(), String> {
    if header.separator == b'\t' && may_be_unquoted_rows(row, header.names.len()) {
        return Err("these lines may be one quoted cell or several rows with stray quotes; quote every cell".into());
    }
    // Cells past the header's are only counted: a row of separators would take 32 times its size.
    let (mut cells, mut found, mut has_extra) = (Vec::new(), 0, false);
    let expected = header.names.len();
    walk(row, header.separator, true, |cell, is_quoted| {
        let text = cell_text(cell, is_quoted);
        found += 1;
        match found <= expected {
            true => cells.push(text),
            false => has_extra |= !text.is_ok_and(|text| text.trim().is_empty()),
        }
    });
    let cells = cells.into_iter().collect::<Result<Vec<_>, _>>()?;
    let cell = |name| cells.get(header.column(name)?);
    let miscount = || {
        format!("{found} cells under a header of {expected}; quote text that holds the separator")
    };
    for (column, name) in fields.carried.iter().enumerate() {
        cell(name).inspect(|value| record.carry_text(column, value));
    }
    if has_extra {
        return Err(miscount());
    }
    record.set_text(cell(&fields.text).ok_or_else(miscount)?)
}
