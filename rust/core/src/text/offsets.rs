//! Finds where each token lies in its text, which the tokenizer does not report.

use std::collections::HashMap;
use std::ops::Range;

use tokenizers::pipeline::{Model, normalize_all};
use unicode_normalization::char::is_combining_mark;

use super::Tokenizer;

/// How far past an unknown token the next known one is looked for, in bytes.
const SEARCH_WINDOW: usize = 512;

/// The text as the tokenizer's model sees it, and the characters that each byte came from.
#[derive(Default)]
struct SeenText {
    bytes: Vec<u8>,
    origins: Vec<Range<u32>>,
}

impl SeenText {
    fn push(&mut self, text: &str, origin: Range<u32>) {
        self.bytes.extend(text.bytes());
        self.origins.resize(self.bytes.len(), origin);
    }

    /// The bytes from `at` on that spell `piece`. Tokenizers add, drop and rewrite white space.
    fn spell(&self, piece: &[u8], mut at: usize) -> Option<Range<usize>> {
        let mut start = None;
        for byte in piece {
            if !byte.is_ascii_whitespace() {
                at = self.skip_space(at);
                (self.bytes.get(at)? == byte).then_some(())?;
            } else if !self.bytes.get(at).is_some_and(u8::is_ascii_whitespace) {
                continue;
            }
            start.get_or_insert(at);
            at += 1;
        }
        Some(start.unwrap_or(at)..at)
    }

    fn skip_space(&self, at: usize) -> usize {
        at + self.bytes[at..]
            .iter()
            .take_while(|byte| byte.is_ascii_whitespace())
            .count()
    }

    /// What a token that spells nothing here stands for: its word, up to where the next one fits.
    fn gap(&self, at: usize, next_piece: Option<&Vec<u8>>) -> Range<usize> {
        let (start, len) = (self.skip_space(at), self.bytes.len());
        let fits = |end: &usize| match next_piece {
            Some(piece) => self
                .spell(piece, *end)
                .is_some_and(|found| !found.is_empty()),
            None => self.skip_space(*end) == len,
        };
        let word = self.bytes[start..]
            .iter()
            .take(SEARCH_WINDOW)
            .take_while(|byte| !byte.is_ascii_whitespace());
        let word_end = start + word.count();
        start..(start + 1..word_end).find(fits).unwrap_or(word_end)
    }

    fn origin(&self, bytes: &Range<usize>) -> Range<usize> {
        let end = bytes
            .end
            .checked_sub(1)
            .map_or(0, |last| self.origins[last].end);
        let start = if bytes.is_empty() {
            end
        } else {
            self.origins[bytes.start].start
        };
        start as usize..end as usize
    }
}

/// The byte that a character stands for in a byte-level vocabulary, which spells the
/// unprintable ones with the characters from U+0100 up.
fn byte_of(spelling: char) -> u8 {
    match u32::from(spelling) {
        code @ 0x100..=0x120 => (code - 0x100) as u8,
        code @ 0x121..=0x142 => (code - 0x121 + 0x7f) as u8,
        0x143 => 0xad,
        code => code as u8,
    }
}

impl Tokenizer {
    /// The characters of `text` behind each of its `ids`. Tokens that share a character overlap.
    pub(crate) fn offsets(&self, text: &str, ids: &[u32]) -> Vec<Range<usize>> {
        self.offsets_by_length(text, ids)
            .unwrap_or_else(|| self.offsets_by_spelling(text, ids))
    }

    /// Most byte-level tokenizers only cut their text, and then the tokens' lengths are enough.
    fn offsets_by_length(&self, text: &str, ids: &[u32]) -> Option<Vec<Range<usize>>> {
        let is_unchanged =
            || normalize_all(self.inner.get_normalizers(), text).is_ok_and(|seen| seen == text);
        (self.is_byte_level() && is_unchanged()).then_some(())?;
        let starts_char = |byte: &&u8| !(0x80..0xc0).contains(*byte);
        let (mut rest, mut chars) = (text.as_bytes(), 0);
        let mut offsets = Vec::with_capacity(ids.len());
        for &id in ids {
            let length = self.piece_lengths().get(id as usize)?;
            let piece = rest.split_off(..*length as usize)?;
            let start = chars - usize::from(!starts_char(&piece.first()?));
            chars += piece.iter().filter(starts_char).count();
            offsets.push(start..chars);
        }
        rest.is_empty().then_some(offsets)
    }

    fn piece_lengths(&self) -> &[u32] {
        self.piece_lengths.get_or_init(|| {
            let mut lengths: Vec<u32> = (0..self.id_bound())
                .map(|id| self.piece(id).len() as u32)
                .collect();
            for (id, token) in self.inner.get_added_vocabulary().get_added_tokens_decoder() {
                lengths[id as usize] = token.content.len() as u32;
            }
            Box::new(lengths)
        })
    }

    fn offsets_by_spelling(&self, text: &str, ids: &[u32]) -> Vec<Range<usize>> {
        let seen = self.seen_text(text);
        let added = self.inner.get_added_vocabulary().get_added_tokens_decoder();
        let added: HashMap<_, _> = added.collect();
        let piece = |id: &u32| match added.get(id) {
            Some(token) => self.seen_text(&token.content).bytes,
            None => self.piece(*id),
        };
        let mut pieces = ids.iter().map(piece).peekable();
        let (mut offsets, mut at) = (Vec::with_capacity(ids.len()), 0);
        while let Some(piece) = pieces.next() {
            let found = seen
                .spell(&piece, at)
                .unwrap_or_else(|| seen.gap(at, pieces.peek()));
            offsets.push(seen.origin(&found));
            at = found.end;
        }
        offsets
    }

    fn seen_text(&self, text: &str) -> SeenText {
        let mut seen = SeenText::default();
        let (mut rest, mut index, mut known) = (text, 0, HashMap::new());
        while !rest.is_empty() {
            // A letter and its accents may be composed into one character, so they go together.
            let mut later = rest.char_indices().skip(1);
            let end = later
                .find(|(_, c)| !is_combining_mark(*c))
                .map_or(rest.len(), |(at, _)| at);
            let (cluster, after) = rest.split_at(end);
            let next_index = index + cluster.chars().count() as u32;
            let parts = known.entry(cluster).or_insert_with(|| {
                let whole = self.normalized(cluster);
                let parts: Vec<_> = cluster
                    .split_inclusive(|_| true)
                    .map(|c| self.normalized(c))
                    .collect();
                if parts.concat() == whole {
                    parts
                } else {
                    vec![whole]
                }
            });
            match &parts[..] {
                [whole] => seen.push(whole, index..next_index),
                _ => parts
                    .iter()
                    .zip(index..)
                    .for_each(|(part, index)| seen.push(part, index..index + 1)),
            }
            (rest, index) = (after, next_index);
        }
        seen
    }

    fn normalized(&self, text: &str) -> String {
        if text.trim_ascii().is_empty() {
            return text.to_owned();
        }
        self.unmarked(&normalize_all(self.inner.get_normalizers(), text).unwrap_or_default())
    }

    fn is_byte_level(&self) -> bool {
        matches!(self.inner.get_model(), Model::BPE(model) if model.is_byte_level())
    }

    /// Turns SentencePiece's mark for a space back into one.
    fn unmarked(&self, text: &str) -> String {
        if self.is_byte_level() {
            text.to_owned()
        } else {
            text.replace('▁', " ")
        }
    }

    /// The bytes that a token of the model spells.
    fn piece(&self, id: u32) -> Vec<u8> {
        let token = self.inner.id_to_token(id).unwrap_or_default();
        let continuation = match self.inner.get_model() {
            Model::WordPiece(model) => model.continuing_subword_prefix(),
            _ => "",
        };
        let token = token
            .strip_prefix(continuation)
            .filter(|rest| !rest.is_empty())
            .unwrap_or(&token);
        let token = token.strip_suffix("</w>").unwrap_or(token);
        if self.is_byte_level() {
            return token.chars().map(byte_of).collect();
        }
        let digits = token
            .strip_prefix("<0x")
            .and_then(|rest| rest.strip_suffix('>'));
        digits
            .and_then(|digits| hex::decode(digits).ok())
            .unwrap_or_else(|| self.unmarked(token).into())
    }
}
