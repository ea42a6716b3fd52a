//! Common Crawl's WET files: WARC records whose `conversion` bodies are text.

use super::syntax::{Frame, utf8};
use super::table::{Fields, Record};

pub(super) const RECORD_START: &[u8] = b"WARC/1.";
const MAX_HEADER_BYTES: usize = 1 << 20;
/// The white space after a record. Unbounded, one stretch of it could be read for every record.
const MAX_GAP_BYTES: usize = 1 << 10;

/// The header's text and its length with the blank line after it.
fn header(bytes: &[u8]) -> Option<(&[u8], usize)> {
    let bytes = &bytes[..bytes.len().min(MAX_HEADER_BYTES)];
    // Stopping at the next record keeps a file of broken headers linear.
    let mut line_ends = memchr::memchr_iter(b'\n', bytes)
        .take_while(|at| !bytes[at + 1..].starts_with(RECORD_START));
    line_ends.find_map(|at| match bytes[at + 1..] {
        [b'\r', b'\n', ..] => Some((&bytes[..at], at + 3)),
        [b'\n', ..] => Some((&bytes[..at], at + 2)),
        _ => None,
    })
}

fn field<'a>(header: &'a [u8], name: &str) -> Option<&'a [u8]> {
    header.split(|&byte| byte == b'\n').find_map(|line| {
        let (found, value) = line.split_at_checked(name.len())?;
        found
            .eq_ignore_ascii_case(name.as_bytes())
            .then(|| value.strip_prefix(b":"))?
            .map(<[u8]>::trim_ascii)
    })
}

fn body_length(header: &[u8]) -> Option<usize> {
    utf8(field(header, "Content-Length")?).ok()?.parse().ok()
}

pub(super) fn frame(bytes: &[u8], is_last: bool) -> Frame {
    let up_to_next = |cause| match memchr::memmem::find(bytes, &[b"\n", RECORD_START].concat()) {
        Some(at) => Frame::Broken(at + 1, cause),
        None if is_last => Frame::Broken(bytes.len(), cause),
        None => Frame::Incomplete,
    };
    if !bytes.starts_with(RECORD_START) {
        return up_to_next("not a WARC record");
    }
    let Some((header, header_length)) = header(bytes) else {
        return up_to_next("a WARC header that never ends");
    };
    let Some(length) = body_length(header).map(|body| body.saturating_add(header_length)) else {
        return up_to_next("a WARC record with no Content-Length");
    };
    let after = bytes.get(length..).map(|rest| {
        let gap = rest.iter().take(MAX_GAP_BYTES);
        &rest[gap.take_while(|byte| byte.is_ascii_whitespace()).count()..]
    });
    match after {
        Some(after) if after.starts_with(RECORD_START) || (after.is_empty() && is_last) => {
            let length = bytes.len() - after.len();
            match field(header, "WARC-Type") {
                Some(b"warcinfo" | b"metadata") => Frame::Filler(length),
                Some(b"conversion") => Frame::Record(length),
                _ => Frame::Broken(
                    length,
                    "not extracted text: its WARC-Type is not `conversion`",
                ),
            }
        }
        _ if !is_last && after.is_none_or(|after| after.len() < RECORD_START.len()) => {
            Frame::Incomplete
        }
        _ => up_to_next("a WARC record that is cut short, or whose Content-Length is wrong"),
    }
}

pub(super) fn parse(bytes: &[u8], fields: &Fields, record: &mut Record<'_>) -> Result<(), String> {
    let (header, start) = header(bytes).ok_or("a WARC header that never ends")?;
    for (column, name) in fields.carried.iter().enumerate() {
        let name = match name.as_str() {
            "id" => "WARC-Record-ID",
            "url" => "WARC-Target-URI",
            other => other,
        };
        field(header, name)
            .inspect(|value| record.carry_text(column, &String::from_utf8_lossy(value)));
    }
    record.set_text(utf8(&bytes[start..][..body_length(header).unwrap_or(0)])?)
}
