use std::borrow::Cow;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::{Error, Result};

/// The text in `bytes`: UTF-8, or UTF-16 where a byte-order mark says so.
pub fn decode(bytes: &[u8]) -> Result<Cow<'_, str>> {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    if malformed {
        return Err(Error::NotText("it has bytes that are not valid UTF-8"));
    }
    // Real text has the odd stray NUL; binary data and unmarked UTF-16 are full of them.
    if memchr::memchr_iter(0, text.as_bytes()).count() > text.len() / 16 {
        return Err(Error::NotText("it is full of NUL bytes"));
    }
    Ok(text)
}

/// The text of a file of at most `limit` bytes. `what` names it if it is larger.
pub fn read_file(path: &Path, what: &'static str, limit: usize) -> Result<String> {
    let read = || {
        let mut bytes = Vec::new();
        File::open(path)?
            .take(limit as u64 + 1)
            .read_to_end(&mut bytes)?;
        if bytes.len() > limit {
            return Err(Error::TooLarge { what, limit });
        }
        Ok(decode(&bytes)?.into_owned())
    };
    read().map_err(|error| error.in_file(path))
}

/// Appends the token ids written in `list`, with commas, spaces or brackets around them.
pub fn parse_ids(list: &str, ids: &mut Vec<i64>) -> Result<()> {
    let inner = list
        .trim()
        .strip_prefix('[')
        .and_then(|rest| rest.strip_suffix(']'))
        .unwrap_or(list);
    let words = inner.split(|c: char| c == ',' || c == ';' || c.is_ascii_whitespace());
    for word in words.filter(|word| !word.is_empty()) {
        let expected =
            |_| Error::Invalid("token ids must be one flat list of whole numbers".into());
        ids.push(word.parse().map_err(expected)?);
    }
    Ok(())
}
