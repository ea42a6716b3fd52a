//! Joins the lines of hard-wrapped prose. Each break that a mail client or editor puts in spoils
//! four or five tokens, which at 72 columns is a fifth of the evidence.

use std::ops::Range;

use unicode_script::{Script, UnicodeScript};

use super::Edit;

const WIDTHS: std::ops::RangeInclusive<usize> = 40..=132;
/// Wrapping shows in at least this many full lines that stop in mid-sentence.
const FEWEST_TELLING_BREAKS: usize = 3;

fn is_unspaced(c: char) -> bool {
    !c.is_ascii()
        && (matches!(
            c.script(),
            Script::Han | Script::Hiragana | Script::Katakana
        ) || matches!(c, '\u{3000}'..='\u{303f}' | '\u{ff00}'..='\u{ffef}'))
}

/// Each line, with its byte offset.
fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let ends = memchr::memchr_iter(b'\n', text.as_bytes()).chain([text.len()]);
    ends.scan(0, |start, end| {
        let at = std::mem::replace(start, end + 1);
        Some((at, &text[at..end]))
    })
}

/// A line break between two lines that are not blank.
struct Break<'a> {
    line: &'a str,
    /// The bytes of the break, and of the spaces around it.
    gap: Range<usize>,
    /// The characters before and after those.
    sides: (char, char),
    next_word: &'a str,
}

impl<'a> Break<'a> {
    fn all(text: &'a str) -> impl Iterator<Item = Self> {
        let mut previous = (0, "");
        lines(text).filter_map(move |(next_at, next)| {
            let (at, line) = std::mem::replace(&mut previous, (next_at, next));
            let (kept, rest) = (line.trim_end(), next.trim_start());
            Some(Self {
                sides: kept.chars().next_back().zip(rest.chars().next())?,
                line,
                gap: at + kept.len()..next_at + next.len() - rest.len(),
                next_word: rest.split(char::is_whitespace).next()?,
            })
        })
    }

    /// Whether the next word would not have fitted.
    fn is_forced(&self, width: usize) -> bool {
        self.line.len() + 1 + self.next_word.len() > width
            && length(self.line) + 1 + length(self.next_word) > width
    }

    fn is_mid_sentence(&self) -> bool {
        let (last, first) = self.sides;
        (last.is_alphabetic() || last == ',') && first.is_alphabetic() && !first.is_uppercase()
    }

    fn precedes_list_item(&self) -> bool {
        let word = self.next_word;
        let number = word
            .strip_suffix(['.', ')'])
            .filter(|number| (1..=2).contains(&number.len()));
        number.is_some_and(|number| number.bytes().all(|byte| byte.is_ascii_digit()))
            || word.chars().all(|c| "-*+•#>|`".contains(c))
    }

    fn joining_edit(self) -> Edit {
        let (last, first) = self.sides;
        let after_hyphen = self
            .line
            .trim_end()
            .strip_suffix('-')
            .is_some_and(|rest| rest.ends_with(char::is_alphabetic));
        Edit {
            bytes: self.gap,
            with: (!(after_hyphen || is_unspaced(last) && is_unspaced(first))).then_some(' '),
        }
    }
}

/// In characters, which are slow to count.
fn length(text: &str) -> usize {
    if text.is_ascii() {
        text.len()
    } else {
        text.chars().count()
    }
}

/// The width of the widest line that could have been wrapped, if it is a usual one.
fn wrap_width(text: &str) -> Option<usize> {
    let mut width = 0;
    memchr::memchr_iter(b'\n', text.as_bytes()).nth(FEWEST_TELLING_BREAKS - 1)?;
    for (_, line) in lines(text) {
        // No line this long can be within the widths, and most text is settled here.
        if line.len() > 4 * WIDTHS.end() && line.contains(' ') {
            return None;
        }
        if line.len() > width && (line.trim().contains(' ') || !line.is_ascii()) {
            width = width.max(length(line));
            (width <= *WIDTHS.end()).then_some(())?;
        }
    }
    WIDTHS.contains(&width).then_some(width)
}

pub(super) fn edits(text: &str) -> Vec<Edit> {
    let Some(width) = wrap_width(text) else {
        return Vec::new();
    };
    // Code, verse and lists also break in mid-sentence, but wherever their lines happen to end.
    let (mut forced, mut chosen, mut edits) = (0, 0, Vec::new());
    for line_break in Break::all(text) {
        let (is_forced, is_telling) = (line_break.is_forced(width), line_break.is_mid_sentence());
        forced += usize::from(is_telling & is_forced);
        chosen += usize::from(is_telling & !is_forced);
        if is_forced && !line_break.precedes_list_item() {
            edits.push(line_break.joining_edit());
        }
    }
    if forced < FEWEST_TELLING_BREAKS || forced < 5 * chosen {
        edits.clear();
    }
    edits
}
