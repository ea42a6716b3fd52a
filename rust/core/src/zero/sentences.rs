//! Cuts text into the units that are encoded. Stored fingerprints depend on it, so it is versioned.

use std::collections::HashSet;

use icu_segmenter::SentenceSegmenter;
use unicode_normalization::UnicodeNormalization;

use crate::Result;
use crate::text::unspaced::is_unspaced;
use crate::text::{Normalizer, TITLES};

/// Changes with anything that changes what [`sentences`] returns.
pub const SPLITTER_VERSION: u32 = 1;

/// Sizes, in which a word counts 2 and a character of an unspaced script 1.
const SHORTEST: usize = 10;
const LONGEST: usize = 96;
const PAPERS_FEWEST_PARAGRAPHS: usize = 4;
const DASHES: [char; 3] = ['-', '–', '—'];
const ABBREVIATIONS: [&str; 7] = ["al", "cf", "Co", "Fig", "Inc", "Ltd", "vs"];

fn is_wide(c: char) -> bool {
    is_unspaced(c) || matches!(c, '\u{3000}'..='\u{303f}' | '\u{ff00}'..='\u{ffef}')
}

/// `text` in a form that no re-flowing of its lines or paragraphs changes.
pub fn canonical(text: &str) -> Result<String> {
    let text = "default".parse::<Normalizer>()?.apply(text, None)?;
    let mut joined = String::with_capacity(text.len());
    let (mut last, is_own) = (None, |c: &char| !"”’“‘\"…".contains(*c));
    for chunk in text.split_whitespace() {
        // Lines also break where no space stood: after a hyphen, and anywhere in Chinese.
        let is_joined = joined.is_empty()
            || joined.ends_with(DASHES)
            || chunk.starts_with(DASHES)
            || last.is_some_and(is_wide)
            || chunk.chars().find(is_own).is_some_and(is_wide);
        joined.extend((!is_joined).then_some(' '));
        joined += chunk;
        last = chunk.chars().rfind(is_own).or(last.filter(|_| is_joined));
    }
    Ok(joined.nfc().collect())
}

fn size(unit: &str) -> usize {
    let is_word = |word: &&str| word.contains(char::is_alphabetic);
    let words = unit
        .split(|c| c == ' ' || is_wide(c))
        .filter(is_word)
        .count();
    2 * words + unit.chars().filter(|&c| is_unspaced(c)).count()
}

fn whole_sentences(text: &str) -> Vec<&str> {
    // Unicode's rules end no sentence before a small letter or a dash, as a copy may have them.
    // So they are shown a text of the same length without those.
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        match DASHES.contains(&c) && shown.ends_with(['.', '!', '?', '。']) {
            true => shown.extend(std::iter::repeat_n(' ', c.len_utf8())),
            false => shown.push(c.to_ascii_uppercase()),
        }
    }
    // They do end one at an abbreviation and at an initial.
    let is_open = |end: usize| {
        let stem = shown[..end].trim_end().strip_suffix('.');
        let word = stem.and_then(|stem| {
            stem.rsplit(|c: char| !c.is_alphanumeric() && !"'’".contains(c))
                .next()
        });
        word.is_some_and(|word| {
            let is_initial =
                word.len() == 1 && word != "I" && word.starts_with(char::is_alphabetic);
            is_initial
                || TITLES
                    .iter()
                    .chain(&ABBREVIATIONS)
                    .any(|it| it.eq_ignore_ascii_case(word))
        })
    };
    let ends = SentenceSegmenter::new(Default::default())
        .segment_str(&shown)
        .skip(1);
    let (mut start, is_margin) = (0, |c: char| {
        c == ' ' || DASHES.contains(&c) || "*•".contains(c)
    });
    ends.filter(|&end| end == text.len() || !is_open(end))
        .map(|end| text[std::mem::replace(&mut start, end)..end].trim_matches(is_margin))
        .collect()
}

/// Cuts an overlong sentence at the strongest punctuation near its middle.
fn push_parts<'a>(unit: &'a str, parts: &mut Vec<&'a str>) {
    if size(unit) <= LONGEST && unit.len() <= 16 * LONGEST {
        return parts.push(unit);
    }
    let middle = (unit.len() / 2..)
        .find(|&at| unit.is_char_boundary(at))
        .unwrap_or(0);
    let nearest = |marks: &str| {
        let cuts = unit
            .match_indices(|c| marks.contains(c))
            .map(|(at, mark)| at + mark.len());
        cuts.filter(|cut| cut.abs_diff(middle) < unit.len() / 3)
            .min_by_key(|cut| cut.abs_diff(middle))
    };
    let cut = [";:；：", ",，—", " "]
        .into_iter()
        .find_map(nearest)
        .unwrap_or(middle);
    push_parts(unit[..cut].trim(), parts);
    push_parts(unit[cut..].trim(), parts);
}

/// The distinct sentences of a [`canonical`] text that are long enough to tell texts apart.
pub fn sentences(text: &str) -> Vec<&str> {
    let (mut units, mut seen) = (Vec::new(), HashSet::new());
    whole_sentences(text)
        .into_iter()
        .for_each(|sentence| push_parts(sentence, &mut units));
    units.retain(|unit| size(unit) >= SHORTEST && seen.insert(*unit));
    units
}

/// The units of the published method: paragraphs, or sentences where there are under four.
pub fn paper_units(text: &str) -> Result<Vec<String>> {
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let lines: Vec<&str> = text.trim().lines().map(str::trim).collect();
    // Without blank lines, a line that ends a sentence ends a paragraph.
    let has_blank_lines = lines.contains(&"");
    let ends_paragraph = |line: &&str| match has_blank_lines {
        true => line.is_empty(),
        false => line
            .trim_end_matches(['"', '”', '’', '」'])
            .ends_with(['.', '!', '?', '。', '！', '？']),
    };
    let paragraphs = lines
        .split_inclusive(ends_paragraph)
        .map(|lines| canonical(&lines.join(" ")));
    let mut paragraphs = paragraphs.collect::<Result<Vec<_>>>()?;
    paragraphs.retain(|paragraph| !paragraph.is_empty());
    if paragraphs.len() >= PAPERS_FEWEST_PARAGRAPHS {
        return Ok(paragraphs);
    }
    Ok(paragraphs
        .iter()
        .flat_map(|it| whole_sentences(it))
        .map(String::from)
        .collect())
}
