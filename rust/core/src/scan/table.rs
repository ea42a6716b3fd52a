//! The documents of a chunk, as columns.

use std::ops::Range;

use crate::Input;

/// Which parts of a record are wanted.
#[derive(Debug, Clone)]
pub struct Fields {
    /// The field that holds the document.
    pub text: String,
    /// Whether text in that field spells token ids, as it must in CSV.
    pub text_is_ids: bool,
    /// The fields that go into the results.
    pub carried: Vec<String>,
}

/// Strings in Arrow's layout.
#[derive(Debug, Clone, PartialEq)]
pub struct TextColumn {
    /// Where each string starts, and then the end of the last.
    pub offsets: Vec<i64>,
    /// Their UTF-8, end to end.
    pub bytes: Vec<u8>,
}

impl Default for TextColumn {
    fn default() -> Self {
        Self {
            offsets: vec![0],
            bytes: Vec::new(),
        }
    }
}

impl TextColumn {
    /// Ends the string whose bytes were just added.
    pub fn end_value(&mut self) {
        self.offsets.push(self.bytes.len() as i64);
    }
}

#[derive(Debug)]
enum Document {
    Text(Range<usize>),
    Ids(Range<usize>),
    Unreadable(String),
}

/// One entry for each record, readable or not.
#[derive(Debug, Default)]
pub struct Table {
    text: String,
    ids: Vec<i64>,
    documents: Vec<Document>,
    /// For each carried field, its values as JSON. An absent one is empty.
    pub carried: Vec<TextColumn>,
}

/// The entry that a parser is filling in.
pub(super) struct Record<'a> {
    table: &'a mut Table,
    text_is_ids: bool,
    document: Document,
}

impl Record<'_> {
    pub(super) fn set_text(&mut self, text: &str) -> Result<(), String> {
        if self.text_is_ids {
            return self.set_ids(text);
        }
        let start = self.table.text.len();
        self.table.text.push_str(text);
        self.document = Document::Text(start..self.table.text.len());
        Ok(())
    }

    pub(super) fn set_ids(&mut self, list: &str) -> Result<(), String> {
        let start = self.table.ids.len();
        crate::text::parse_ids(list, &mut self.table.ids).map_err(|error| error.to_string())?;
        self.document = Document::Ids(start..self.table.ids.len());
        Ok(())
    }

    pub(super) fn carry_json(&mut self, column: usize, json: &str) {
        if json != "null" {
            self.table.carried[column].bytes.extend(json.as_bytes());
        }
    }

    pub(super) fn carry_text(&mut self, column: usize, text: &str) {
        super::rows::write_json(&mut self.table.carried[column].bytes, text);
    }
}

impl Table {
    pub(super) fn new(fields: &Fields, bytes: usize) -> Self {
        let carried = vec![TextColumn::default(); fields.carried.len()];
        Self {
            carried,
            text: String::with_capacity(bytes),
            ..Self::default()
        }
    }

    /// Adds the entry that `parse` fills in, or the reason why it could not.
    pub(super) fn push(
        &mut self,
        fields: &Fields,
        parse: impl FnOnce(&mut Record<'_>) -> Result<(), String>,
    ) {
        let mut record = Record {
            table: self,
            text_is_ids: fields.text_is_ids,
            document: Document::Ids(0..0),
        };
        let document = parse(&mut record).map_or_else(Document::Unreadable, |()| record.document);
        self.documents.push(document);
        self.carried.iter_mut().for_each(TextColumn::end_value);
    }

    /// Each record's document, or why it has none.
    pub fn documents(&self) -> impl Iterator<Item = Result<Input<'_>, &str>> {
        self.documents.iter().map(|document| match document {
            Document::Text(bytes) => Ok(Input::Text(&self.text[bytes.clone()])),
            Document::Ids(ids) => Ok(Input::WideIds(&self.ids[ids.clone()])),
            Document::Unreadable(cause) => Err(cause.as_str()),
        })
    }
}
