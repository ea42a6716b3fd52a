//! Gives text back its usual capitals, whatever its case was.
//!
//! lm-watermarking asks a spaCy model which words are names. A vocabulary knows that too, with no
//! model and in any language: a word's common spelling takes the fewest and earliest tokens.

use super::{Edit, words};
use crate::Result;
use crate::text::Tokenizer;

fn capitalized(word: &str) -> String {
    let mut letters = word.chars();
    letters
        .next()
        .into_iter()
        .flat_map(char::to_uppercase)
        .chain(letters)
        .collect()
}

fn common_spelling(lower: String, tokenizer: &Tokenizer) -> Result<String> {
    let mut ids = Vec::new();
    let mut best = (usize::MAX, 0, String::new());
    let (name, acronym) = (capitalized(&lower), lower.to_uppercase());
    for spelling in [lower, name, acronym] {
        ids.clear();
        tokenizer.encode(&format!(" {spelling}"), &mut ids)?;
        // Between words in pieces, the order of the ids says nothing.
        let rarity = (ids.len(), if let [id] = ids[..] { id } else { 0 });
        if rarity < (best.0, best.1) {
            best = (rarity.0, rarity.1, spelling);
        }
    }
    Ok(best.2)
}

pub(super) fn edits(text: &str, tokenizer: &Tokenizer) -> Result<Vec<Edit>> {
    let (mut edits, mut previous_end) = (Vec::new(), 0);
    for (at, word) in words(text, char::is_alphabetic) {
        let gap = &text[previous_end..at];
        let ends_sentence = gap.contains(['.', '!', '?']) && gap.contains(char::is_whitespace);
        let mut spelling = word.to_lowercase();
        if previous_end == 0 || !matches!(gap, "'" | "’") {
            spelling = common_spelling(spelling, tokenizer)?;
        }
        if previous_end == 0 || ends_sentence || gap.contains("\n\n") {
            spelling = capitalized(&spelling);
        }
        Edit::rewrite(at, word, spelling.chars(), &mut edits);
        previous_end = at + word.len();
    }
    Ok(edits)
}
