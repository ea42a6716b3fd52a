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

/// The content of a file of at most `limit` bytes. `what` names it if it is larger.
pub(crate) fn read_bytes(path: &Path, what: &'static str, limit: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    match File::open(path).and_then(|file| file.take(limit as u64 + 1).read_to_end(&mut bytes)) {
        Ok(size) if size <= limit => Ok(bytes),
        Ok(_) => Err(Error::TooLarge { what, limit }.in_file(path)),
        Err(error) => Err(Error::Io(error).in_file(path)),
    }
}

/// The text of a file of at most `limit` bytes. `what` names it if it is larger.
pub fn read_file(path: &Path, what: &'static str, limit: usize) -> Result<String> {
    let bytes = read_bytes(path, what, limit)?;
    let text = decode(&bytes).map_err(|error| error.in_file(path))?;
    Ok(text.into_owned())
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
