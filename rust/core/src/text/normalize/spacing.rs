//! Undoes what copying and saving do to line ends and spaces, and keeps what a language needs.

use unicode_script::{Script, UnicodeScript};

use super::{Edit, sites};

/// CR, and the UTF-8 of every character that [`edits`] may touch, with a few neighbours.
fn may_need_edit(a: u8, b: u8, c: u8) -> bool {
    let general_punctuation = ((b == 0x80)
        & ((c == 0x87) | (c.wrapping_sub(0x8b) < 5) | (c == 0xaf)))
        | ((b == 0x81) & (c == 0xa0));
    (a == b'\r')
        | ((a == 0xc2) & ((b == 0xa0) | (b == 0xad)))
        | ((a == 0xe2) & general_punctuation)
        | ((a == 0xef) & (b == 0xbb) & (c == 0xbf))
}

fn is_no_break_space(c: char) -> bool {
    matches!(c, '\u{a0}' | '\u{2007}' | '\u{202f}')
}

/// Whether `word` is one that typesetters tie to the next: an initial or a short title, or one of
/// the Slavic languages' shortest prepositions.
fn is_tied(word: &str) -> bool {
    let letters = word.chars().count();
    match word.strip_suffix('.') {
        Some(initial) => letters <= 4 && initial.starts_with(char::is_uppercase),
        None if word.is_ascii() => letters == 1 && "ksvzouw".contains(&word.to_lowercase()),
        None => letters <= 2 && word.chars().all(|c| c.script() == Script::Cyrillic),
    }
}

/// Whether typesetters put a no-break space after `text`, as in « oui », 10 km or M. Dupont.
fn is_typeset(text: &str, after: Option<char>) -> bool {
    let in_word = |(_, c): &(usize, char)| c.is_alphabetic() || *c == '.';
    let word = text
        .char_indices()
        .rev()
        .take(5)
        .take_while(in_word)
        .last()
        .map_or("", |(at, _)| &text[at..]);
    text.ends_with(|c: char| c.is_ascii_digit() || "«‹§№".contains(c))
        || after.is_some_and(|c| ";:!?»›%€—".contains(c) || c.script() == Script::Mongolian)
        || (after.is_some_and(char::is_alphanumeric) && is_tied(word))
}

/// Whether the zero-width character `c` can mean something beside `neighbour`.
fn is_needed_beside(c: char, neighbour: char) -> bool {
    use Script::*;
    match (c, neighbour.script()) {
        // These scripts have no spaces, and mark word breaks with it.
        ('\u{200b}', script) => matches!(script, Thai | Lao | Khmer | Myanmar | Tibetan),
        (_, Latin | Greek | Cyrillic | Han | Hiragana | Katakana | Hangul) => false,
        // The joiner builds emoji, out of symbols and variation selectors.
        ('\u{200d}', Common) => matches!(neighbour, '\u{2190}'..='\u{2bff}' | '\u{1f000}'..),
        (_, Common | Inherited) => {
            neighbour == '\u{fe0f}' || matches!(neighbour, '\u{600}'..='\u{6ff}')
        }
        _ => true,
    }
}

fn is_right_to_left(c: char) -> bool {
    matches!(c, '\u{590}'..='\u{8ff}' | '\u{fb1d}'..='\u{fdff}' | '\u{fe70}'..='\u{fefc}')
}

pub(super) fn edits(text: &str) -> Vec<Edit> {
    let sites = sites(text, may_need_edit);
    let in_context = |&at: &usize| {
        let mut rest = text[at..].chars();
        Some((
            at,
            text[..at].chars().next_back(),
            rest.next()?,
            rest.next(),
        ))
    };
    let found = || sites.iter().filter_map(in_context);
    // One no-break space where no typesetter puts it shows that a program put them all in.
    let spaces_were_replaced =
        found().any(|(at, _, c, after)| is_no_break_space(c) && !is_typeset(&text[..at], after));
    let needs_direction_marks = std::cell::LazyCell::new(|| text.chars().any(is_right_to_left));

    let edit = |(at, before, c, after): (usize, Option<char>, char, Option<char>)| {
        let with = match c {
            // CR CR LF is what a second conversion makes of CR LF.
            '\r' if after == Some('\n') || text[at..].starts_with("\r\r\n") => None,
            '\r' => Some('\n'),
            _ if is_no_break_space(c) => spaces_were_replaced.then_some(Some(' '))?,
            '\u{200e}' | '\u{200f}' => (!*needs_direction_marks).then_some(None)?,
            '\u{200b}'..='\u{200d}' => {
                let mut neighbours = before.into_iter().chain(after);
                (!neighbours.any(|neighbour| is_needed_beside(c, neighbour))).then_some(None)?
            }
            _ => None,
        };
        Some(Edit::of(at, c, with))
    };
    found().filter_map(edit).collect()
}
