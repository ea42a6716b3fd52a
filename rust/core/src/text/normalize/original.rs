//! lm-watermarking's `unicode` and `homoglyphs` normalisers.

use std::collections::HashMap;

use once_cell::race::OnceBox;
use unicode_normalization::char::canonical_combining_class;
use unicode_normalization::{IsNormalized, UnicodeNormalization, is_nfc, is_nfc_quick};
use unicode_script::{Script, UnicodeScript};

use super::Edit;

/// NFC, applied to one composable run at a time so that offsets survive.
pub(super) fn compose(text: &str) -> Vec<Edit> {
    let mut edits = Vec::new();
    if is_nfc(text) {
        return edits;
    }
    let starts_run = |c: char| {
        canonical_combining_class(c) == 0 && is_nfc_quick([c].into_iter()) == IsNormalized::Yes
    };
    let mut start = 0;
    for end in text
        .match_indices(starts_run)
        .map(|(at, _)| at)
        .chain([text.len()])
    {
        Edit::rewrite(start, &text[start..end], text[start..end].nfc(), &mut edits);
        start = end;
    }
    edits
}

/// Makes odd spaces plain, squeezes runs of them, and deletes control characters, line breaks too.
pub(super) fn sanitize(text: &str) -> Vec<Edit> {
    let mut after_space = false;
    let edit = |(at, c): (usize, char)| {
        let is_space = matches!(u32::from(c),
            0x20 | 0xa0 | 0x1680 | 0x180e | 0x2000..=0x200f | 0x202a..=0x202f | 0x205f | 0x2060
            | 0x2063 | 0x3000 | 0x3164 | 0xfe00..=0xfe0f | 0xfeff | 0xffa0 | 0xfff9..=0xfffb);
        let with = match (is_space, std::mem::replace(&mut after_space, is_space)) {
            (true, true) => None,
            (true, false) => Some(' '),
            (false, _) => Some(c).filter(|c| !c.is_control()),
        };
        (with != Some(c)).then(|| Edit::of(at, c, with))
    };
    text.char_indices().filter_map(edit).collect()
}

fn shape(letter: char) -> String {
    unicode_security::skeleton(letter.encode_utf8(&mut [0; 4])).collect()
}

/// Turns each letter of another script into a look-alike from the text's main script, if any.
pub(super) fn homoglyphs(text: &str) -> Vec<Edit> {
    static LETTERS_BY_SHAPE: OnceBox<HashMap<String, Vec<char>>> = OnceBox::new();
    let letters_by_shape = LETTERS_BY_SHAPE.get_or_init(|| {
        let mut table = HashMap::<_, Vec<_>>::new();
        for letter in ('A'..'\u{3100}').filter(|c| c.is_alphabetic()) {
            table.entry(shape(letter)).or_default().push(letter);
        }
        Box::new(table)
    });

    let has_script = |c: &char| !matches!(c.script(), Script::Common | Script::Inherited);
    let mut counts = HashMap::<_, usize>::new();
    text.chars()
        .filter(has_script)
        .for_each(|c| *counts.entry(c.script()).or_default() += 1);
    let main = counts
        .into_iter()
        .max_by_key(|&(script, count)| (count, script.short_name()));
    let Some((main, _)) = main else {
        return Vec::new();
    };

    let edit = |(at, c): (usize, char)| {
        let twins = letters_by_shape
            .get(&shape(c))?
            .iter()
            .filter(|twin| twin.script() == main);
        let twin = twins.min_by_key(|twin| twin.is_uppercase() != c.is_uppercase())?;
        Some(Edit::of(at, c, Some(*twin)))
    };
    text.char_indices()
        .filter(|(_, c)| has_script(c) && c.script() != main)
        .filter_map(edit)
        .collect()
}
