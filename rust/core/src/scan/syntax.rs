//! What the formats have in common: where a record ends, and what is in it.

use std::sync::Arc;

use super::table::{Fields, Record};
use super::{csv, jsonl, wet};

pub(super) const BOM: &[u8] = "\u{feff}".as_bytes();

/// The formats that are read as a stream of bytes. Any may be compressed with gzip or zstd.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum Format {
    /// One JSON object on each line.
    Jsonl,
    /// A table with a header, whose separator is found from that.
    Csv,
    /// The same, with a tab as the likeliest separator.
    Tsv,
    /// Common Crawl's extracted text.
    Wet,
    /// One document.
    Text,
}

/// What some bytes start with.
#[derive(Debug, PartialEq)]
pub(super) enum Frame {
    /// Part of a record. At the end of a stream, no format answers this.
    Incomplete,
    /// This many bytes that are no document, such as a blank line.
    Filler(usize),
    Record(usize),
    Broken(usize, &'static str),
}

#[derive(Clone)]
pub(super) enum Syntax {
    Jsonl,
    Csv(Arc<csv::Header>),
    Wet,
    Text,
}

impl Syntax {
    /// `is_last` says that nothing follows `bytes`.
    pub(super) fn frame(&self, bytes: &[u8], is_last: bool) -> Frame {
        match self {
            Self::Jsonl => jsonl::frame(bytes, is_last),
            Self::Csv(header) => csv::frame(bytes, header.separator, is_last),
            Self::Wet => wet::frame(bytes, is_last),
            Self::Text if is_last => Frame::Record(bytes.len()),
            Self::Text => Frame::Incomplete,
        }
    }

    /// How the first line of a record starts, if a reader that is lost can rely on that.
    pub(super) fn record_start(&self) -> Option<&'static [u8]> {
        match self {
            Self::Jsonl => Some(b""),
            Self::Wet => Some(wet::RECORD_START),
            Self::Csv(_) | Self::Text => None,
        }
    }

    pub(super) fn parse(
        &self,
        bytes: &[u8],
        fields: &Fields,
        record: &mut Record<'_>,
    ) -> Result<(), String> {
        match self {
            Self::Jsonl => jsonl::parse(bytes, fields, record),
            Self::Csv(header) => csv::parse(bytes, header, fields, record),
            Self::Wet => wet::parse(bytes, fields, record),
            Self::Text => {
                record.set_text(&crate::text::decode(bytes).map_err(|error| error.to_string())?)
            }
        }
    }
}

pub(super) fn utf8(bytes: &[u8]) -> Result<&str, String> {
    simdutf8::basic::from_utf8(bytes).map_err(|_| "not valid UTF-8; save the file as UTF-8".into())
}

/// The index of `wanted` among `names`: as spelt, or else in another case or between spaces.
pub(super) fn position<'a>(
    names: impl Iterator<Item = &'a str> + Clone,
    wanted: &str,
) -> Option<usize> {
    let loosely = |name: &str| name.trim().eq_ignore_ascii_case(wanted);
    names
        .clone()
        .position(|name| name == wanted)
        .or_else(|| names.clone().position(loosely))
}
