//! Finds a lexicon's words in text, at a few nanoseconds for each word that is not one.

use std::ops::{ControlFlow, Range};

use foldhash::{HashMap, HashSet};
use unicode_normalization::char::is_combining_mark;

use super::lexicon::{LONGEST_WORD, Lexicon};
use crate::simd::{pack_flags, vectorized};
use crate::text::unspaced::{boundaries, is_unspaced};

const FILTER_BITS: u32 = 18;
const STRETCH: usize = 1024;
/// The segmenter's time grows with the square of a run, so one far past any sentence is cut.
const LONGEST_RUN: usize = 1 << 16;

/// Soft hyphens and joiners stand inside words.
pub(super) fn is_word_char(c: char) -> bool {
    match c {
        '\0'..='\x7f' => c.is_ascii_alphanumeric() || c == '_',
        '\u{ad}' | '\u{200c}' | '\u{200d}' | '\u{4e00}'..='\u{9fff}' => true,
        '\u{2000}'..='\u{206f}' => false,
        _ => c.is_alphanumeric() || is_combining_mark(c),
    }
}

/// The words of `text`, from either end.
pub(super) fn words(text: &str) -> impl DoubleEndedIterator<Item = Range<usize>> {
    let words = text
        .split(|c| !is_word_char(c))
        .filter(|word| !word.is_empty());
    words.map(|word| {
        let start = word.as_ptr().addr() - text.as_ptr().addr();
        start..start + word.len()
    })
}

/// Hands `read` the word in lower case.
pub(super) fn lowered<T>(word: &str, read: impl FnOnce(&str) -> T) -> T {
    match word.bytes().all(|byte| byte.is_ascii_lowercase()) {
        true => read(word),
        false => read(&word.to_lowercase()),
    }
}

/// A word's place in the lexicon.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Entry {
    pub(crate) group: u16,
    pub(crate) member: u8,
    pub(super) form: usize,
    /// The words that a segmenter makes of it, where that does not know it.
    pieces: usize,
}

pub(super) struct Index {
    entries: HashMap<String, Entry>,
    /// A bit for the hash of each ASCII word.
    filter: Vec<u64>,
    /// The first character of each unspaced word.
    initials: HashSet<char>,
    most_pieces: usize,
}

/// The first 16 bytes of a word, with ASCII letters in lower case, and whether any is not ASCII.
#[inline(always)]
fn sketch(bytes: &[u8], word: Range<usize>) -> (usize, bool) {
    let head = match bytes[word.start..].first_chunk::<16>() {
        Some(head) => *head,
        None => std::array::from_fn(|at| bytes.get(word.start + at).copied().unwrap_or(0)),
    };
    let kept = u128::MAX >> (128 - 8 * word.len().min(16));
    let head = (u128::from_le_bytes(head) | u128::from_le_bytes([0x20; 16])) & kept;
    let mixed = head as u64 ^ ((head >> 64) as u64).rotate_left(29);
    let slot = mixed.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - FILTER_BITS);
    let is_plain = word.len() <= 16 && head & u128::from_le_bytes([0x80; 16]) == 0;
    (slot as usize, is_plain)
}

/// Calls `visit` with each run of ASCII word characters and other than ASCII, from `start` on.
#[inline(always)]
fn runs<B>(
    bytes: &[u8],
    start: usize,
    mut visit: impl FnMut(Range<usize>) -> ControlFlow<B>,
) -> ControlFlow<B> {
    let (mut carry, mut run_start) = (0, start);
    for (stretch, base) in bytes[start..]
        .chunks(STRETCH)
        .zip((start..).step_by(STRETCH))
    {
        let (mut flags, mut bits) = ([0; STRETCH], [0; STRETCH / 8]);
        let used = stretch.len().div_ceil(64);
        vectorized!(_ => {
            for (flag, &byte) in flags.iter_mut().zip(stretch) {
                let is_letter = (byte | 0x20).wrapping_sub(b'a') < 26;
                *flag = u8::from(is_letter | (byte.wrapping_sub(b'0') < 10) | (byte == b'_') | (byte >= 0x80));
            }
            pack_flags(&flags, &mut bits[..8 * used]);
        });
        for (mask, base) in bits.as_chunks::<8>().0[..used]
            .iter()
            .zip((base..).step_by(64))
        {
            let mask = u64::from_le_bytes(*mask);
            let before = mask << 1 | carry;
            let (mut starts, mut ends) = (mask & !before, !mask & before);
            let take = |edges: &mut u64| {
                let at = base + edges.trailing_zeros() as usize;
                *edges &= edges.wrapping_sub(1);
                at
            };
            if carry == 0 {
                run_start = take(&mut starts);
            }
            while ends != 0 {
                visit(run_start..take(&mut ends))?;
                run_start = take(&mut starts);
            }
            carry = mask >> 63;
        }
    }
    match carry {
        0 => ControlFlow::Continue(()),
        _ => visit(run_start..bytes.len()),
    }
}

impl Index {
    pub(super) fn new(lexicon: &Lexicon) -> Self {
        let mut index = Self {
            entries: HashMap::default(),
            filter: vec![0; 1 << FILTER_BITS >> 6],
            initials: HashSet::default(),
            most_pieces: 0,
        };
        for (group, it) in lexicon.groups.iter().enumerate() {
            for (member, it) in it.members.iter().enumerate() {
                for (form, word) in it.forms.iter().enumerate() {
                    let mut pieces = 1;
                    if word.contains(is_unspaced) {
                        pieces = boundaries(word).len() - 1;
                        index.initials.extend(word.chars().next());
                        index.most_pieces = index.most_pieces.max(pieces);
                    }
                    let (slot, _) = sketch(word.as_bytes(), 0..word.len());
                    index.filter[slot / 64] |= 1 << (slot % 64);
                    let (group, member) = (group as u16, member as u8);
                    index.entries.insert(
                        word.clone(),
                        Entry {
                            group,
                            member,
                            form,
                            pieces,
                        },
                    );
                }
            }
        }
        index
    }

    pub(super) fn get(&self, word: &str) -> Option<Entry> {
        (word.len() <= LONGEST_WORD).then_some(())?;
        lowered(word, |word| self.entries.get(word).copied())
    }

    /// Calls `visit` with each lexicon word from `start` on, and with no entry for each unspaced
    /// run that may hold some.
    pub(super) fn search<B>(
        &self,
        text: &str,
        start: usize,
        mut visit: impl FnMut(Range<usize>, Option<Entry>) -> ControlFlow<B>,
    ) -> ControlFlow<B> {
        runs(text.as_bytes(), start, |run| {
            let (slot, is_plain) = sketch(text.as_bytes(), run.clone());
            if is_plain && self.filter[slot / 64] >> (slot % 64) & 1 == 0 {
                return ControlFlow::Continue(());
            }
            self.search_run(text, run, &mut visit)
        })
    }

    #[inline(never)]
    fn search_run<B>(
        &self,
        text: &str,
        run: Range<usize>,
        visit: &mut impl FnMut(Range<usize>, Option<Entry>) -> ControlFlow<B>,
    ) -> ControlFlow<B> {
        for word in words(&text[run.clone()]) {
            let word = run.start + word.start..run.start + word.end;
            let letters = &text[word.clone()];
            if letters.contains(is_unspaced) {
                if self.most_pieces > 0 && letters.contains(|c| self.initials.contains(&c)) {
                    visit(word, None)?;
                }
            } else if let Some(entry) = self.get(letters) {
                visit(word, Some(entry))?;
            }
        }
        ControlFlow::Continue(())
    }

    /// The words of an unspaced run, each with its entry if it is the lexicon's.
    pub(super) fn segment(&self, run: &str) -> Vec<(Range<usize>, Option<Entry>)> {
        let (mut edges, mut found, mut first) = (vec![0], Vec::new(), 0);
        while let Some(&start) = edges.last().filter(|&&start| start < run.len()) {
            let end = (start + LONGEST_RUN..run.len()).find(|&at| run.is_char_boundary(at));
            let part = boundaries(&run[start..end.unwrap_or(run.len())]);
            edges.extend(part[1..].iter().map(|at| start + at));
        }
        while first + 1 < edges.len() {
            let joined = |pieces: usize| {
                let entry = self.get(&run[edges[first]..*edges.get(first + pieces)?])?;
                (entry.pieces >= pieces).then_some((pieces, entry))
            };
            let (pieces, entry) = (1..=self.most_pieces).rev().find_map(joined).unzip();
            let last = first + pieces.unwrap_or(1);
            found.push((edges[first]..edges[last], entry));
            first = last;
        }
        found
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_search_finds_what_a_plain_split_does_on_every_instruction_set() {
        let index = Index::new(&Lexicon::parse("ab,abc\nété,aaaaaaaaaaaaaaaaaab").unwrap());
        let parts = [
            "ab",
            "ABC",
            " ",
            " ",
            "ÉTÉ",
            "—",
            "_",
            "7",
            "aaaaaaaaaaaaaaaaa",
            "\n",
            "’",
        ];
        let mut random = fastrand::Rng::with_seed(1);
        for length in (0..300).chain([5000]) {
            let text: String = (0..length)
                .map(|_| parts[random.usize(..parts.len())])
                .collect();
            let is_known = |word: &Range<usize>| index.get(&text[word.clone()]).is_some();
            let expected: Vec<_> = words(&text).filter(is_known).collect();
            crate::simd::for_each_level(|| {
                let mut found = Vec::new();
                let _ = index.search::<()>(&text, 0, |word, _| {
                    found.push(word);
                    ControlFlow::Continue(())
                });
                assert_eq!(found, expected);
            });
        }
    }
}
