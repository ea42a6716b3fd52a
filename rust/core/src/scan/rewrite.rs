//! Marks the text field of a record where it stands, so that no other byte changes.

use std::ops::Range;

use super::syntax::{Syntax, utf8};
use super::{csv, jsonl};
use crate::lexical::{Edit, LexicalMarker};

/// How a field's bytes spell its text.
#[derive(Clone, Copy)]
pub(super) enum Escapes {
    None,
    Json,
    DoubledQuotes,
}

impl Escapes {
    /// The first escape of `raw`, and the character that it stands for.
    fn next(self, raw: &str) -> Option<(Range<usize>, char)> {
        match self {
            Self::None => None,
            Self::DoubledQuotes => raw.find('"').map(|at| (at..at + 2, '"')),
            Self::Json => {
                let at = raw.find('\\')?;
                let read = |length: usize| {
                    let escape = raw.get(at..at + length)?;
                    let meaning = serde_json::from_str(&format!("\"{escape}\"")).ok()?;
                    Some((at..at + length, meaning))
                };
                match raw.as_bytes()[at + 1] {
                    b'n' => Some((at..at + 2, '\n')),
                    b'u' => read(6)
                        .or_else(|| read(12))
                        .or(Some((at..at + 6, '\u{fffd}'))),
                    _ => read(2),
                }
            }
        }
    }
}

/// `record` with the field `name` marked. The new words are letters, which need no escapes.
pub(super) fn marked(
    syntax: &Syntax,
    record: &[u8],
    name: &str,
    marker: &LexicalMarker,
) -> Option<String> {
    let record = utf8(record).ok()?;
    let (raw, escapes) = match syntax {
        Syntax::Jsonl => (jsonl::raw_string(record, name)?.as_bytes(), Escapes::Json),
        Syntax::Csv(header) => csv::raw_cell(record.as_bytes(), header, name)?,
        Syntax::Text => (record.as_bytes(), Escapes::None),
        Syntax::Wet => return None,
    };
    let mut at = raw.as_ptr().addr() - record.as_ptr().addr();
    let end = at + raw.len();
    // After each escape, the same place in the text and in the record.
    let (mut text, mut anchors) = (String::with_capacity(raw.len()), vec![(0, at)]);
    while let Some((escape, meaning)) = escapes.next(&record[at..end]) {
        text += &record[at..at + escape.start];
        text.push(meaning);
        at += escape.end;
        anchors.push((text.len(), at));
    }
    text += &record[at..end];

    let in_record = |offset: usize| {
        let (in_text, at) = anchors[anchors.partition_point(|anchor| anchor.0 <= offset) - 1];
        at + offset - in_text
    };
    let mut edits = marker.edits(&text);
    for edit in &mut edits {
        edit.bytes = in_record(edit.bytes.start)..in_record(edit.bytes.end);
    }
    Some(Edit::apply(&edits, record, 0..record.len()))
}
