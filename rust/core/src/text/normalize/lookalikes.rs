//! Restores words in which letters were swapped for identical ones of another alphabet.

use once_cell::race::OnceBox;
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

/// A letter of one of [`ALPHABETS`].
#[derive(Clone, Copy)]
struct Letter {
    alphabet: usize,
    /// How each alphabet writes it.
    twins: [Option<char>; 3],
}

impl Letter {
    fn look_up(c: char) -> Option<Self> {
        let alphabet = ALPHABETS.iter().position(|&script| script == c.script())?;
        let column = TWINS[alphabet].chars().position(|twin| twin == c);
        let mut twins = TWINS.map(|row| row.chars().nth(column?).filter(|&twin| twin != '_'));
        twins[alphabet] = Some(c);
        Some(Self { alphabet, twins })
    }

    #[inline]
    fn of(c: char) -> Option<Self> {
        static COMMON: OnceBox<Vec<Option<Letter>>> = OnceBox::new();
        let common =
            COMMON.get_or_init(|| Box::new(('\0'..'\u{530}').map(Self::look_up).collect()));
        common
            .get(c as usize)
            .copied()
            .unwrap_or_else(|| Self::look_up(c))
    }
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
        let (mut letters, mut fits) = ([0; 3], [true; 3]);
        for letter in text.chars().filter_map(Letter::of) {
            letters[letter.alphabet] += 1;
            fits = [0, 1, 2].map(|alphabet| fits[alphabet] & letter.twins[alphabet].is_some());
        }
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
        // Latin capitals inside a lower-case word are meant, as in SMSка or Chechen's цIе.
        let has_inner_capital = || {
            self.text.chars().skip(1).any(|c| c.is_ascii_uppercase())
                && self.text.contains(char::is_lowercase)
        };
        choices.find(|&alphabet| {
            self.is_mixed() && self.fits[alphabet] && (alphabet == 0 || !has_inner_capital())
        })
    }
}

pub(super) fn edits(text: &str) -> Vec<Edit> {
    let mut edits = Vec::new();
    let sites = sites(text, may_mix);
    let is_letter = |c| Letter::of(c).is_some();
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
    let (mut certain_words, mut repairs) = ([0_usize; 3], [0_usize; 3]);
    for word in all_words() {
        word.certain_alphabet()
            .inspect(|&alphabet| certain_words[alphabet] += 1);
        if word.is_mixed() {
            repairs =
                [0, 1, 2].map(|main| repairs[main] + usize::from(word.repair(main).is_some()));
        }
    }
    let main = (0..3)
        .rev()
        .max_by_key(|&alphabet| certain_words[alphabet])
        .unwrap_or(0);
    if repairs[main] == 0 {
        return edits;
    }
    for word in all_words() {
        // A short word may have lost every letter. That shows when several others lost some, and
        // the text never truly uses the alphabet that the word is in.
        let is_stray = repairs[main] >= 3
            && (0..3).all(|alphabet| word.letters[alphabet] == 0 || certain_words[alphabet] == 0);
        if let Some(alphabet) = word
            .repair(main)
            .or((is_stray && word.fits[main]).then_some(main))
        {
            let letters = word
                .text
                .chars()
                .filter_map(|c| Letter::of(c)?.twins[alphabet]);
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
                assert_eq!(Letter::of(letter).unwrap().alphabet, alphabet, "{letter}");
                assert!(
                    skeleton(&letter.to_string()).eq(skeleton(&latin.to_string())),
                    "{letter}"
                );
            }
        }
    }
}
