//! Cuts files into chunks of whole records. Where the cuts fall depends only on the content and
//! the starting place, so a scan that resumes at one meets the same later ones.

use std::collections::VecDeque;
use std::io;
use std::ops::Range;

use super::csv::{HEADER_SEARCH_BYTES, Header};
use super::stream::{self, Bytes, Stream};
use super::syntax::{BOM, Format, Frame, Syntax};
use super::table::{Fields, Table};
use crate::lexical::LexicalMarker;
use crate::limits::{MAX_BARREN_BYTES, MAX_DOCUMENT_SIZE};

/// A chunk ends with the record that takes it past either of these.
const CHUNK_BYTES: usize = 2 << 20;
const CHUNK_RECORDS: usize = 1 << 14;

/// A file, or a part of one.
pub struct Source {
    /// The file's format.
    pub format: Format,
    /// Opens the file at a byte. Only a plain file is ever opened past its start.
    pub open: Box<dyn FnMut(u64) -> io::Result<Bytes> + Send>,
    /// The records to read are those that start here, in the decompressed UTF-8 bytes. Except in
    /// JSON Lines, the range must start at 0 or at the [`end`](Piece::end) of an earlier piece.
    pub range: Range<u64>,
}

impl Source {
    /// Whether a file that starts with these four bytes is neither compressed nor UTF-16, so that
    /// reading a late part of it costs no more than that part.
    pub fn is_plain(head: &[u8]) -> bool {
        stream::is_plain(head)
    }
}

struct RawRecord {
    row: u64,
    bytes: Range<usize>,
    fault: Option<String>,
}

/// Consecutive records of one source.
pub struct Piece {
    /// The source's index.
    pub source: usize,
    /// The rows that the piece takes up, blank ones and headers included.
    pub rows: u64,
    /// Where the next piece starts; `None` if the file has no more.
    pub end: Option<u64>,
    /// How far into the file, as it is stored, reading has come.
    pub stored_bytes: u64,
    /// Whether the last record only says that the rest of the file could not be read.
    pub is_damaged: bool,
    syntax: Syntax,
    bytes: Vec<u8>,
    records: Vec<RawRecord>,
}

impl Piece {
    fn new(source: usize, syntax: Syntax) -> Self {
        let (bytes, records) = Default::default();
        Self {
            source,
            rows: 0,
            end: None,
            stored_bytes: 0,
            is_damaged: false,
            syntax,
            bytes,
            records,
        }
    }

    fn push(&mut self, bytes: Range<usize>, fault: Option<String>) {
        self.rows += 1;
        self.records.push(RawRecord {
            row: self.rows,
            bytes,
            fault,
        });
    }

    fn abandon(&mut self, cause: impl std::fmt::Display) {
        self.push(
            0..0,
            Some(format!("the file is not read from here on: {cause}")),
        );
        (self.is_damaged, self.end) = (true, None);
    }

    /// Each record's row, counted from 1 at the piece's start, and its bytes as they were read.
    /// A record that was too large or could not be read has none.
    pub fn records(&self) -> impl ExactSizeIterator<Item = (u64, &[u8])> {
        self.records
            .iter()
            .map(|record| (record.row, &self.bytes[record.bytes.clone()]))
    }

    /// The records with the field `text` marked, where they have it.
    pub fn marked_records(&self, text: &str, marker: &LexicalMarker) -> Vec<Vec<u8>> {
        let marked = |record| super::rewrite::marked(&self.syntax, record, text, marker);
        let records = self
            .records()
            .map(|(_, record)| marked(record).map_or_else(|| record.into(), String::into_bytes));
        records.collect()
    }

    /// What a file of these records must start with.
    pub fn header(&self) -> &[u8] {
        match &self.syntax {
            Syntax::Csv(header) => &header.line,
            _ => &[],
        }
    }
}

/// About two megabytes of records: part of a large file, or many small ones.
pub struct Chunk {
    /// The records, in order.
    pub pieces: Vec<Piece>,
}

impl Chunk {
    /// The bytes that the records take up.
    pub fn size(&self) -> usize {
        self.pieces.iter().map(|piece| piece.bytes.len()).sum()
    }

    /// Keeps one record in `count`: with each `index` below that, a different one. The record
    /// that reports damage goes to index 0.
    pub fn keep_share(&mut self, index: u64, count: u64) {
        for piece in &mut self.pieces {
            let damage = piece.is_damaged.then_some(piece.rows);
            piece.records.retain(|record| {
                index
                    == if Some(record.row) == damage {
                        0
                    } else {
                        (record.row - 1) % count
                    }
            });
        }
    }

    /// The documents and the carried fields of all records.
    pub fn parse(&self, fields: &Fields) -> Table {
        let mut table = Table::new(fields, self.size());
        for piece in &self.pieces {
            for raw in &piece.records {
                table.push(fields, |record| match &raw.fault {
                    Some(cause) => Err(cause.clone()),
                    None => piece
                        .syntax
                        .parse(&piece.bytes[raw.bytes.clone()], fields, record),
                });
            }
        }
        table
    }
}

struct OpenSource {
    stream: Stream,
    syntax: Syntax,
    stop: u64,
    /// The rows that opening passed over.
    header_rows: u64,
    /// Where the latest record ended.
    fruitful_until: u64,
}

impl OpenSource {
    fn new(mut source: Source, text_field: &str) -> io::Result<Self> {
        let Range { start, end: stop } = source.range;
        let mut stream = Stream::new((source.open)(0)?, source.format != Format::Text)?;
        let mut header_rows = 0;
        let syntax = match source.format {
            Format::Jsonl => Syntax::Jsonl,
            Format::Wet => Syntax::Wet,
            Format::Text => Syntax::Text,
            // With no header to read, any syntax finds no record.
            Format::Csv | Format::Tsv if stream.is_empty() => Syntax::Jsonl,
            Format::Csv | Format::Tsv => {
                stream.fill(HEADER_SEARCH_BYTES);
                let likeliest = if source.format == Format::Tsv {
                    b'\t'
                } else {
                    b','
                };
                let header = Header::find(&stream.window, likeliest, text_field);
                let header = header.map_err(|cause| {
                    stream
                        .end
                        .take()
                        .and_then(Result::err)
                        .unwrap_or(io::Error::other(cause))
                })?;
                header_rows = if start == 0 { header.rows } else { 0 };
                stream.skip_to(header.length as u64);
                Syntax::Csv(header.into())
            }
        };
        if start > 0 {
            // From the byte before, the end of the line shows whether a line starts right here.
            let entry = start - u64::from(source.format == Format::Jsonl);
            if stream::is_plain(&stream::head(&mut (source.open)(0)?)?) {
                stream = Stream::plain((source.open)(entry)?, entry);
            }
            stream.skip_to(entry);
            if source.format == Format::Jsonl {
                stream.skip_to_line(b"", stop);
            }
        }
        Ok(Self {
            fruitful_until: stream.offset,
            stream,
            syntax,
            stop,
            header_rows,
        })
    }

    fn give_up_at(&self) -> u64 {
        if self.stream.is_compressed {
            self.fruitful_until + MAX_BARREN_BYTES as u64
        } else {
            u64::MAX
        }
    }

    fn next_piece(&mut self, index: usize) -> Piece {
        let mut piece = Piece::new(index, self.syntax.clone());
        piece.rows = std::mem::take(&mut self.header_rows);
        let (length, stuck) = self.cut_records(&mut piece);
        piece.bytes = self.stream.take(length);

        let too_large = || {
            format!(
                "a record is over the limit of {} MiB",
                MAX_DOCUMENT_SIZE >> 20
            )
        };
        let bomb = || {
            format!(
                "{} MiB came out of it with no document, as from a bomb",
                MAX_BARREN_BYTES >> 20
            )
        };
        let mut damage = None;
        if stuck && self.stream.window.len() > MAX_DOCUMENT_SIZE {
            match self.syntax.record_start() {
                Some(start) => {
                    piece.push(0..0, Some(too_large()));
                    self.stream.skip_to_line(start, self.give_up_at());
                    self.stream.window.shrink_to(CHUNK_BYTES);
                }
                None => damage = Some(too_large()),
            }
        } else if stuck {
            damage = self
                .stream
                .end
                .take()
                .and_then(Result::err)
                .map(|error| error.to_string());
        }

        let is_done = self.stream.is_complete() && self.stream.window.is_empty();
        piece.end = (!is_done).then_some(self.stream.offset);
        piece.stored_bytes = self.stream.stored_bytes();
        if let Some(cause) = damage.or_else(|| (self.stream.offset >= self.give_up_at()).then(bomb))
        {
            piece.abandon(cause);
        }
        piece
    }

    /// Returns the bytes used, and whether what follows is too large or lost to a failed read.
    fn cut_records(&mut self, piece: &mut Piece) -> (usize, bool) {
        let (stream, mut at) = (&mut self.stream, 0);
        while at < CHUNK_BYTES
            && piece.records.len() < CHUNK_RECORDS
            && stream.offset + (at as u64) < self.stop
        {
            let is_text = matches!(self.syntax, Syntax::Text);
            // Files that were joined with `cat` have a byte-order mark where each one starts.
            let start = at
                + if !is_text && stream.window[at..].starts_with(BOM) {
                    BOM.len()
                } else {
                    0
                };
            let rest = &stream.window[start..];
            if rest.is_empty() && stream.is_complete() && !(is_text && piece.rows == 0) {
                return (start, false);
            }
            let (length, fault) = match self.syntax.frame(rest, stream.is_complete()) {
                Frame::Incomplete if stream.end.is_some() || rest.len() > MAX_DOCUMENT_SIZE => {
                    return (at, true);
                }
                Frame::Incomplete => {
                    // Doubling keeps the search for a long record's end linear.
                    stream.fill(rest.len().min(MAX_DOCUMENT_SIZE + 1 - rest.len()));
                    continue;
                }
                Frame::Filler(length) => {
                    (at, piece.rows) = (start + length, piece.rows + 1);
                    continue;
                }
                Frame::Record(length) => (length, None),
                Frame::Broken(length, cause) => (length, Some(cause.into())),
            };
            if length > MAX_DOCUMENT_SIZE {
                return (at, true);
            }
            at = start + length;
            self.fruitful_until = stream.offset + at as u64;
            piece.push(start..at, fault);
        }
        (at, false)
    }
}

/// Yields the chunks of some sources, in order. A failure becomes a record that names it.
pub struct ChunkReader {
    waiting: VecDeque<(usize, Source)>,
    current: Option<(usize, OpenSource)>,
    text_field: String,
}

impl ChunkReader {
    /// A reader of `sources`. `text_field` is what a CSV file's header is known by.
    pub fn new(sources: Vec<Source>, text_field: &str) -> Self {
        Self {
            waiting: sources.into_iter().enumerate().collect(),
            current: None,
            text_field: text_field.into(),
        }
    }

    fn next_piece(&mut self) -> Option<Piece> {
        let (index, mut open) = match self.current.take() {
            Some(current) => current,
            None => {
                let (index, source) = self.waiting.pop_front()?;
                match OpenSource::new(source, &self.text_field) {
                    Ok(open) => (index, open),
                    Err(cause) => {
                        let mut piece = Piece::new(index, Syntax::Text);
                        piece.abandon(cause);
                        return Some(piece);
                    }
                }
            }
        };
        let piece = open.next_piece(index);
        if piece.end.is_some_and(|end| end < open.stop) {
            self.current = Some((index, open));
        }
        Some(piece)
    }
}

impl Iterator for ChunkReader {
    type Item = Chunk;

    fn next(&mut self) -> Option<Chunk> {
        let (mut pieces, mut bytes, mut records) = (Vec::new(), 0, 0);
        while bytes < CHUNK_BYTES
            && records < CHUNK_RECORDS
            && let Some(piece) = self.next_piece()
        {
            (bytes, records) = (bytes + piece.bytes.len(), records + piece.records.len());
            pieces.push(piece);
        }
        (!pieces.is_empty()).then_some(Chunk { pieces })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Input;

    /// Returns a few bytes at a time, as a pipe may.
    struct Trickle(io::Cursor<Vec<u8>>, fastrand::Rng);

    impl io::Read for Trickle {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            let count = self.1.usize(1..9).min(buffer.len());
            self.0.read(&mut buffer[..count])
        }
    }

    fn read(content: &[u8], format: Format, range: Range<u64>) -> Vec<Result<String, String>> {
        let content = content.to_vec();
        let open = move |at: u64| -> io::Result<Bytes> {
            let rest = content.get(at as usize..).unwrap_or_default().to_vec();
            Ok(Box::new(Trickle(
                io::Cursor::new(rest),
                fastrand::Rng::with_seed(at),
            )))
        };
        let fields = Fields {
            text: "text".into(),
            text_is_ids: false,
            carried: vec!["id".into()],
        };
        let mut documents = Vec::new();
        for chunk in ChunkReader::new(
            vec![Source {
                format,
                open: Box::new(open),
                range,
            }],
            "text",
        ) {
            let owned = |document: Result<Input<'_>, &str>| match document {
                Ok(Input::Text(text)) => Ok(text.to_owned()),
                other => Err(format!("{other:?}")),
            };
            documents.extend(chunk.parse(&fields).documents().map(owned));
        }
        documents
    }

    #[test]
    fn any_cut_of_json_lines_gives_each_record_once() {
        let content =
            b"\xef\xbb\xbf{\"text\":\"a\"}\r\n\n{\"text\":\"b\\n\"}\nbad\n\n{\"text\":\"c\"}";
        let whole = read(content, Format::Jsonl, 0..u64::MAX);
        assert_eq!(
            whole.iter().flatten().collect::<Vec<_>>(),
            ["a", "b\n", "c"]
        );
        for first in 1..content.len() as u64 {
            for second in first + 1..content.len() as u64 {
                let ranges = [0..first, first..second, second..u64::MAX];
                assert_eq!(
                    ranges
                        .map(|range| read(content, Format::Jsonl, range))
                        .concat(),
                    whole
                );
            }
        }
    }

    #[test]
    fn a_frame_is_never_decided_before_its_bytes_have_arrived() {
        let header = Header::find(b"id,text\n", b',', "text").unwrap();
        let wet = "WARC/1.0\r\nWARC-Type: conversion\r\nContent-Length: 3\r\n\r\nabc\r\n\r\n";
        let parts = [
            ",",
            "\"",
            "\"\"",
            "a",
            " ",
            "\r",
            "\n",
            "\r\n",
            wet,
            "WARC/1.0\r\n",
        ];
        let mut random = fastrand::Rng::with_seed(7);
        for syntax in [Syntax::Jsonl, Syntax::Csv(header.into()), Syntax::Wet] {
            for _ in 0..3000 {
                let text: String = (0..random.usize(1..10))
                    .map(|_| random.choice(parts).unwrap())
                    .collect();
                let whole = syntax.frame(text.as_bytes(), true);
                assert_ne!(whole, Frame::Incomplete);
                for cut in 0..=text.len() {
                    let early = syntax.frame(&text.as_bytes()[..cut], false);
                    assert!(
                        early == Frame::Incomplete || early == whole,
                        "{text:?} at {cut}"
                    );
                }
            }
        }
    }

    #[test]
    fn damaged_files_never_panic() {
        let mut random = fastrand::Rng::with_seed(8);
        let wet =
            "WARC/1.0\r\nWARC-Type: conversion\r\nContent-Length: 3\r\n\r\nabc\r\n\r\n".repeat(3);
        let csv = "title\nid;text\n1;\"a \"\"b\"\"\nc\"\n2;d\n";
        let jsonl = "{\"id\":[1],\"text\":\"\\ud83d é\"}\n{\"text\":[1,2]}\n";
        for (format, clean) in [
            (Format::Wet, &*wet),
            (Format::Csv, csv),
            (Format::Jsonl, jsonl),
        ] {
            assert!(read(clean.as_bytes(), format, 0..u64::MAX)[0].is_ok());
            for _ in 0..2000 {
                let mut bytes = clean.as_bytes()[..random.usize(1..=clean.len())].to_vec();
                let at = random.usize(..bytes.len());
                bytes[at] = random.choice(*b"\"\r\n,;9{[\\\xff").unwrap();
                assert!(read(&bytes, format, 0..u64::MAX).len() < 10);
            }
        }
    }
}
