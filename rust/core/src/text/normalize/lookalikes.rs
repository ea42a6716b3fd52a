//! Restores words in which letters were swapped for identical ones of another alphabet.

use unicode_script::{Script, UnicodeScript};

use super::{Edit, sites, words};

const ALPHABETS: [Script; 3] = [Script::Latin, Script::Cyrillic, Script::Greek];

/// Letters that common fonts draw alike, one row for each of [`ALPHABETS`], with `_` for none.
/// Near misses such as α, ν and ρ are left out: science writes them inside Latin words.
const TWINS: [&str; 3] = [
    "acdehijopqswxyABCEHIJKMNOPSTXYZ",
    "асԁеһіјорԛѕԝхуАВСЕНІЈКМ_ОРЅТХҮ_",
    "_______ο______ΑΒ_ΕΗΙ_ΚΜΝΟΡ_ΤΧΥΖ",
];

fn alphabet_of(c: char) -> Option<usize> {
    if c.is_ascii() {
        return c.is_ascii_alphabetic().then_some(0);
    }
    ALPHABETS.iter().position(|&script| script == c.script())
}

fn twin(letter: char, alphabet: usize) -> Option<char> {
    let own = alphabet_of(letter)?;
    if own == alphabet {
        return Some(letter);
    }
    let column = TWINS[own].chars().position(|twin| twin == letter)?;
    TWINS[alphabet]
        .chars()
        .nth(column)
        .filter(|&twin| twin != '_')
}

/// Whether these bytes may start a letter that is followed by one of another alphabet.
fn may_mix(a: u8, b: u8, c: u8) -> bool {
    let ascii = |byte: u8| (byte | 0x20).wrapping_sub(b'a') < 26;
    let accented = |byte: u8| byte.wrapping_sub(0xc3) < 7;
    let greek = |byte: u8| byte.wrapping_sub(0xce) < 2;
    let cyrillic = |byte: u8| byte.wrapping_sub(0xd0) < 5;
    let latin = |byte: u8| ascii(byte) | accented(byte);
    (ascii(a) & (greek(b) | cyrillic(b)))
        | (accented(a) & (greek(c) | cyrillic(c)))
        | (greek(a) & (latin(c) | cyrillic(c)))
        | (cyrillic(a) & (latin(c) | greek(c)))
}

struct Word<'a> {
    at: usize,
    text: &'a str,
    /// The word's letters in each alphabet.
    letters: [usize; 3],
    /// Whether each alphabet could spell the whole word.
    fits: [bool; 3],
}

impl<'a> Word<'a> {
    fn new((at, text): (usize, &'a str)) -> Self {
        let mut letters = [0; 3];
        text.chars()
            .filter_map(alphabet_of)
            .for_each(|alphabet| letters[alphabet] += 1);
        let fits =
            [0, 1, 2].map(|alphabet| text.chars().all(|letter| twin(letter, alphabet).is_some()));
        Self {
            at,
            text,
            letters,
            fits,
        }
    }

    fn is_mixed(&self) -> bool {
        self.letters.iter().filter(|&&count| count > 0).count() > 1
    }

    /// The word's alphabet, if no other could spell it.
    fn certain_alphabet(&self) -> Option<usize> {
        let mut possible = (0..3).filter(|&alphabet| self.fits[alphabet]);
        possible.next().filter(|_| possible.next().is_none())
    }

    /// The alphabet to write a mixed word in: the text's main one, or else one that most of the
    /// word is in. Symbols such as κB and ΔT have neither.
    fn repair(&self, main: usize) -> Option<usize> {
        let length: usize = self.letters.iter().sum();
        let mostly = (0..3).filter(|&alphabet| self.letters[alphabet] > (length / 2).max(2));
        let mut choices = [main].into_iter().chain(mostly);
        choices.find(|&alphabet| self.is_mixed() && self.fits[alphabet])
    }
}

pub(super) fn edits(text: &str) -> Vec<Edit> {
    let mut edits = Vec::new();
    let sites = sites(text, may_mix);
    let is_letter = |c| alphabet_of(c).is_some();
    // Most sites are in symbols that no alphabet can spell, so the whole text is seldom read.
    let mut checked = 0;
    let is_repairable = |&at: &usize| {
        at >= checked && {
            let start = text[..at].trim_end_matches(is_letter).len();
            checked = text.len() - text[at..].trim_start_matches(is_letter).len();
            Word::new((start, &text[start..checked]))
                .fits
                .contains(&true)
        }
    };
    if !sites.iter().any(is_repairable) {
        return edits;
    }

    let all_words = || words(text, is_letter).map(Word::new);
    let mut certain_words = [0_usize; 3];
    all_words()
        .filter_map(|word| word.certain_alphabet())
        .for_each(|alphabet| certain_words[alphabet] += 1);
    let main = (0..3)
        .rev()
        .max_by_key(|&alphabet| certain_words[alphabet])
        .unwrap_or(0);
    if !all_words().any(|word| word.repair(main).is_some()) {
        return edits;
    }
    for word in all_words() {
        // A short word may have lost every letter. That shows when the text never truly uses
        // the alphabet that the word is in.
        let is_stray =
            (0..3).all(|alphabet| word.letters[alphabet] == 0 || certain_words[alphabet] == 0);
        if let Some(alphabet) = word
            .repair(main)
            .or((is_stray && word.fits[main]).then_some(main))
        {
            let letters = word
                .text
                .chars()
                .filter_map(|letter| twin(letter, alphabet));
            Edit::rewrite(word.at, word.text, letters, &mut edits);
        }
    }
    edits
}

#[cfg(test)]
mod tests {
    use super::*;
    use unicode_security::skeleton;

    #[test]
    fn twins_are_in_their_alphabets_and_confusable_by_unicode_standard() {
        for (alphabet, row) in TWINS.iter().enumerate() {
            assert_eq!(row.chars().count(), TWINS[0].len());
            for (letter, latin) in row.chars().zip(TWINS[0].chars()).filter(|(c, _)| *c != '_') {
                assert_eq!(alphabet_of(letter), Some(alphabet), "{letter}");
                assert!(
                    skeleton(&letter.to_string()).eq(skeleton(&latin.to_string())),
                    "{letter}"
                );
            }
        }
    }
}
