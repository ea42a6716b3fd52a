//! Tells a word of prose from a name, an identifier or a piece of code, by the words around it.

use std::ops::Range;

use super::words::{is_word_char, words};
use crate::text::TITLES;
use crate::text::unspaced::is_unspaced;

/// No decision looks at more words than this to either side.
pub(super) const REACH: usize = 12;
/// A line of at most this many words that starts or ends as a statement does is one.
const STATEMENT_WORDS: usize = 9;
const KEYWORDS: [&str; 24] = [
    "case", "class", "const", "def", "elif", "else", "except", "export", "fn", "for", "from",
    "func", "function", "if", "import", "let", "pub", "raise", "return", "struct", "until", "use",
    "var", "while",
];
const OPENERS: [char; 6] = ['(', '[', '*', '~', '¿', '¡'];
const CLOSERS: [char; 10] = ['.', ',', ';', ':', '!', '?', ')', ']', '*', '~'];

/// A word, with as much of its sentence as lies on its line and within [`REACH`].
pub(super) struct Window<'a> {
    /// All the text to either side of the word.
    pub(super) before: &'a str,
    pub(super) after: &'a str,
    pub(super) word: &'a str,
    left: &'a str,
    right: &'a str,
}

/// The bytes of `side` up to the end of the line, the sentence or the reach, if it has one.
fn extent(side: impl Iterator<Item = char>, sentence_break: [char; 2]) -> Option<usize> {
    let (mut bytes, mut passed, mut last, mut was_in_word) = (0, 0, '\0', false);
    for c in side {
        let is_in_word = is_word_char(c);
        passed += usize::from(is_in_word & !was_in_word);
        if matches!(c, '\n' | '\r' | '。') || passed > REACH || [last, c] == sentence_break {
            return Some(bytes);
        }
        (bytes, last, was_in_word) = (bytes + c.len_utf8(), c, is_in_word);
    }
    None
}

fn is_boundary(c: char) -> bool {
    c.is_whitespace() || !(c.is_ascii() || is_word_char(c) || matches!(c, '’' | '‐' | '‑'))
}

impl<'a> Window<'a> {
    /// `None` if text that is yet to come could change what is decided of the word.
    pub(super) fn new(text: &'a str, word: Range<usize>, is_whole: bool) -> Option<Self> {
        let (before, after) = (&text[..word.start], &text[word.end..]);
        let right = extent(after.chars(), ['.', ' ']);
        // A phrase or a name may go on after a line break, but not after other punctuation.
        let is_settled = || {
            let mut later = after
                .split_inclusive(char::is_whitespace)
                .filter(|it| !it.trim().is_empty());
            later.nth(super::lexicon::LONGEST_PHRASE - 1).is_some()
                || after.contains(|c: char| !c.is_whitespace() && !is_word_char(c))
        };
        (is_whole || (right.is_some() && is_settled())).then_some(())?;
        let left = extent(before.chars().rev(), [' ', '.']).unwrap_or(before.len());
        Some(Self {
            before,
            after,
            word: &text[word],
            left: &before[before.len() - left..],
            right: &after[..right.unwrap_or(after.len())],
        })
    }

    pub(super) fn is_prose(&self) -> bool {
        self.stands_alone() && !self.is_in_expression() && !self.is_in_statement()
    }

    /// Whether it is no part of a compound, a path, an address or an identifier.
    fn stands_alone(&self) -> bool {
        let (mut before, after) = (
            self.left.trim_end_matches(OPENERS),
            self.right.trim_start_matches(CLOSERS),
        );
        let is_unspaced_run = self.word.contains(is_unspaced);
        if is_unspaced_run {
            before = before.trim_end_matches(CLOSERS);
        }
        let is_edge = |c: Option<char>| {
            c.is_none_or(|c| is_boundary(c) || (is_unspaced_run && is_unspaced(c)))
        };
        let own_chunk = self.left.rsplit([' ', '，']).next().unwrap_or_default();
        is_edge(before.chars().next_back())
            && (is_edge(after.chars().next()) || after.starts_with("</"))
            && !own_chunk.contains("://")
            && !self.word.contains('_')
    }

    fn is_in_expression(&self) -> bool {
        let is_operator = |chunk: &str| {
            !chunk.is_empty()
                && chunk != "&"
                && chunk != "|"
                && chunk != ">"
                && chunk != "-"
                && chunk.bytes().all(|byte| b"=!<>+-:&|{}".contains(&byte))
                && (chunk.contains(['=', '{', '}']) || matches!(chunk, "&&" | "||" | "->" | "<-"))
        };
        let has_operator = |side: &str| {
            side.bytes().fold(false, |found, byte| {
                found | matches!(byte, b'<'..=b'>' | b'{'..=b'}' | b'&')
            }) && side.split(' ').any(is_operator)
        };
        let is_argument = self.left.rfind(['(', ')']).is_some_and(|at| {
            self.left[at..].starts_with('(')
                && self.left[..at].ends_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
        });
        is_argument || has_operator(self.left) || has_operator(self.right)
    }

    fn is_in_statement(&self) -> bool {
        let above = &self.before[..self.before.len() - self.left.len()];
        let below = &self.after[self.right.len()..];
        let is_line_end = |c: Option<char>| c.is_none_or(|c| c == '\n' || c == '\r');
        let [starts_line, ends_line] =
            [above.chars().next_back(), below.chars().next()].map(is_line_end);
        // The name of a setting, or one item of a list of values.
        let is_label = self.left.trim().is_empty() && self.right.starts_with(':');
        let is_value = self.left.trim() == "-" && ends_line && self.right.trim().is_empty();
        if !(starts_line && ends_line) || is_label || is_value {
            return starts_line && (is_label || is_value);
        }
        let first = self.left.split_whitespace().next().unwrap_or(self.word);
        let end = self.right.trim_end();
        let is_statement = match KEYWORDS.contains(&first) {
            true => !end.ends_with(['.', ',', '!', '?']),
            false => end.ends_with(';') && !first.starts_with(char::is_uppercase),
        };
        is_statement && words(self.left).count() + words(self.right).count() < STATEMENT_WORDS
    }

    /// Whether its capitals, if it has any, are only those of a sentence's start.
    pub(super) fn is_common_word(&self) -> bool {
        if !self.word.contains(char::is_uppercase) {
            return true;
        }
        let mut rest = self.word.chars().skip(1);
        let is_title = self.word.starts_with(char::is_uppercase) && !rest.any(char::is_uppercase);
        let next = self.right.strip_prefix(' ').unwrap_or_default();
        let next = next.strip_prefix("of ").unwrap_or(next);
        let is_before_name = next.starts_with(char::is_uppercase)
            && !(next.starts_with("I ") || next.starts_with("I'") || next.starts_with("I’"));
        is_title && !is_before_name && starts_sentence(self.before)
    }
}

/// Whether a word after `before` is the first of a sentence, a paragraph or an item of a list.
pub(super) fn starts_sentence(before: &str) -> bool {
    let earlier =
        before.trim_end_matches(|c: char| c.is_whitespace() || "([*~¿¡#-•\u{feff}".contains(c));
    let gap = &before[earlier.len()..];
    let starts_block =
        gap.matches('\n').count() > 1 || (gap.contains('\n') && gap.contains(['#', '-', '*', '•']));
    let earlier = earlier.trim_end_matches([')', '"', '”', '’', '\'']);
    let is_abbreviation = earlier.strip_suffix('.').is_some_and(|earlier| {
        let word = earlier
            .rsplit(|c| !is_word_char(c))
            .next()
            .unwrap_or_default();
        TITLES.contains(&word) || (word.len() == 1 && word.starts_with(char::is_alphabetic))
    });
    earlier.is_empty()
        || starts_block
        || (earlier.ends_with(['.', '!', '?', '。']) && !is_abbreviation)
}
