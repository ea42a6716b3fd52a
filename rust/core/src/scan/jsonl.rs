//! JSON Lines.

use std::borrow::Cow;
use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::syntax::{Frame, position, utf8};
use super::table::{Fields, Record};

pub(super) fn frame(bytes: &[u8], is_last: bool) -> Frame {
    let length = match memchr::memchr(b'\n', bytes) {
        Some(at) => at + 1,
        None if is_last => bytes.len(),
        None => return Frame::Incomplete,
    };
    match bytes[..length].trim_ascii_start() {
        // Ctrl-Z ends some files written on Windows.
        [] | [0x1a] => Frame::Filler(length),
        _ => Frame::Record(length),
    }
}

#[derive(serde::Deserialize)]
struct Name<'a>(#[serde(borrow)] Cow<'a, str>);

/// An object's members, with their values unread.
struct Object<'a>(Vec<(Name<'a>, &'a RawValue)>);

/// Reads an object. A member named `text` is taken to be a string and goes to `read` in the same
/// pass, since skipping over it first would cost as much again.
struct Members<'t, F> {
    text: Option<&'t str>,
    read: F,
}

impl<'a, F: FnMut(&str)> Visitor<'a> for Members<'_, F> {
    type Value = Object<'a>;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("an object")
    }

    fn visit_map<M: MapAccess<'a>>(mut self, mut map: M) -> Result<Object<'a>, M::Error> {
        let mut members = Vec::new();
        while let Some(name) = map.next_key::<Name<'a>>()? {
            match self.text == Some(&name.0) {
                true => map.next_value_seed(Text(&mut self.read))?,
                false => members.push((name, map.next_value()?)),
            }
        }
        Ok(Object(members))
    }
}

/// Hands a string's text to a function. Half of a surrogate pair, which a cut inside an emoji
/// leaves in crawled text, becomes U+FFFD.
struct Text<F>(F);

impl<'a, T, F: FnOnce(&str) -> T> DeserializeSeed<'a> for Text<F> {
    type Value = T;

    fn deserialize<D: Deserializer<'a>>(self, deserializer: D) -> Result<T, D::Error> {
        deserializer.deserialize_bytes(self)
    }
}

impl<T, F: FnOnce(&str) -> T> Visitor<'_> for Text<F> {
    type Value = T;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("a string")
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<T, E> {
        Ok(self.0(&utf8(bytes).map_or_else(
            |_| String::from_utf8_lossy(bytes),
            Cow::Borrowed,
        )))
    }
}

impl<'a> Object<'a> {
    fn read(json: &'a str, text: Option<&str>, read: impl FnMut(&str)) -> serde_json::Result<Self> {
        let mut deserializer = serde_json::Deserializer::from_str(json);
        let object = deserializer.deserialize_map(Members { text, read })?;
        deserializer.end().map(|()| object)
    }

    fn whole(json: &'a str) -> serde_json::Result<Self> {
        Self::read(json, None, |_| {})
    }
    fn member(&self, name: &str) -> Option<&'a str> {
        // Where a name is repeated, most readers take the last.
        let from_end = position(self.0.iter().rev().map(|(name, _)| &*name.0), name)?;
        Some(self.0[self.0.len() - 1 - from_end].1.get())
    }

    /// The value of a member, or at a path such as `meta.url` or `messages.1.content`.
    fn get(&self, path: &str) -> Option<&'a str> {
        self.member(path).or_else(|| {
            let (first, rest) = path.split_once('.')?;
            rest.split('.')
                .try_fold(self.member(first)?, |value, step| {
                    match value.starts_with('[') {
                        true => Some(
                            serde_json::from_str::<Vec<&RawValue>>(value)
                                .ok()?
                                .get(step.parse::<usize>().ok()?)?
                                .get(),
                        ),
                        false => Object::whole(value).ok()?.member(step),
                    }
                })
        })
    }
}

/// Hands `read` the text of a JSON string.
pub(super) fn unquote<T>(json: &str, read: impl FnOnce(&str) -> T) -> Result<T, String> {
    let text = Text(read).deserialize(&mut serde_json::Deserializer::from_str(json));
    text.map_err(|_| "not a JSON string".into())
}

/// What stands between the quotes of the string at `path`.
pub(super) fn raw_string<'a>(line: &'a str, path: &str) -> Option<&'a str> {
    let find = |json: &str| {
        let value = Object::whole(json.trim_ascii_end()).ok()?.get(path)?;
        let inner = value.strip_prefix('"')?.strip_suffix('"')?;
        let start = inner.as_ptr().addr() - json.as_ptr().addr();
        Some(&line[start..start + inner.len()])
    };
    // `parse` lets the text hold a bare tab or other control character, which strict JSON does not.
    find(line).or_else(|| find(&line.replace(|c| c < ' ', " ")))
}

pub(super) fn parse(line: &[u8], fields: &Fields, record: &mut Record<'_>) -> Result<(), String> {
    if !line.trim_ascii_start().starts_with(b"{") {
        return Err("not a JSON object; JSON Lines has one whole object on each line".into());
    }
    let line = utf8(line.trim_ascii_end())?;
    let is_carried = fields
        .carried
        .iter()
        .any(|name| name.eq_ignore_ascii_case(&fields.text));
    let mut outcome = None;
    let in_one_pass = Object::read(line, (!is_carried).then_some(&fields.text), |text| {
        outcome = Some(record.set_text(text));
    });
    let object = in_one_pass.or_else(|_| {
        outcome = None;
        Object::whole(line).map_err(|error| match line.contains("}\r{") {
            true => "its lines end in CR alone; save the file with LF or CRLF".into(),
            false => format!("not valid JSON: {error}").replace("line 1 ", ""),
        })
    })?;
    for (column, name) in fields.carried.iter().enumerate() {
        object
            .get(name)
            .inspect(|value| record.carry_json(column, value));
    }
    if let Some(outcome) = outcome {
        return outcome;
    }
    let name = &fields.text;
    match object.get(name) {
        Some(string) if string.starts_with('"') => unquote(string, |text| record.set_text(text))?,
        Some(list) if list.starts_with('[') => record.set_ids(list),
        Some("null") => Err(format!("`{name}` is null")),
        Some(_) => Err(format!("`{name}` is neither text nor a list of token ids")),
        None => Err(format!(
            "there is no field `{name}`; name the right one with --text-field"
        )),
    }
}
