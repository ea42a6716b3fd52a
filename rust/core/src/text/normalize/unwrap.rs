//! Joins the lines of hard-wrapped prose. Each break that a mail client or editor puts in spoils
//! four or five tokens, which at 72 columns is a fifth of the evidence.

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

/// A line break between two lines that are not blank.
struct Break<'a> {
    line: &'a str,
    next: &'a str,
    /// The byte offset of `line`.
    at: usize,
}

impl Break<'_> {
    fn sides(&self) -> Option<(char, char)> {
        self.line
            .trim_end()
            .chars()
            .next_back()
            .zip(self.next.trim_start().chars().next())
    }

    fn next_word(&self) -> &str {
        self.next.split_whitespace().next().unwrap_or_default()
    }

    /// Whether the next word would not have fitted.
    fn is_forced(&self, width: usize) -> bool {
        self.line.chars().count() + 1 + self.next_word().chars().count() > width
    }

    fn is_mid_sentence(&self) -> bool {
        self.sides().is_some_and(|(last, first)| {
            (last.is_alphabetic() || last == ',') && first.is_alphabetic() && !first.is_uppercase()
        })
    }

    fn precedes_list_item(&self) -> bool {
        let word = self.next_word();
        let number = word
            .strip_suffix(['.', ')'])
            .filter(|number| (1..=2).contains(&number.len()));
        number.is_some_and(|number| number.bytes().all(|byte| byte.is_ascii_digit()))
            || word.chars().all(|c| "-*+•#>|`".contains(c))
    }

    fn joining_edit(&self) -> Option<Edit> {
        let (last, first) = self.sides()?;
        let kept = self.line.trim_end();
        let after_hyphen = kept
            .strip_suffix('-')
            .is_some_and(|rest| rest.ends_with(char::is_alphabetic));
        let indent = self.next.len() - self.next.trim_start().len();
        Some(Edit {
            bytes: self.at + kept.len()..self.at + self.line.len() + 1 + indent,
            with: (!(after_hyphen || is_unspaced(last) && is_unspaced(first))).then_some(' '),
        })
    }
}

/// The width of the widest line that could have been wrapped, if it is a usual one.
fn wrap_width(text: &str) -> Option<usize> {
    let (mut width, mut start) = (0, 0);
    memchr::memchr_iter(b'\n', text.as_bytes()).nth(FEWEST_TELLING_BREAKS - 1)?;
    for end in memchr::memchr_iter(b'\n', text.as_bytes()).chain([text.len()]) {
        let line = &text[std::mem::replace(&mut start, end + 1)..end];
        // No line this long can be within the widths, and most text is settled here.
        if line.len() > 4 * WIDTHS.end() && line.contains(' ') {
            return None;
        }
        if line.len() > width && (line.trim().contains(' ') || !line.is_ascii()) {
            width = width.max(line.chars().count());
            (width <= *WIDTHS.end()).then_some(())?;
        }
    }
    WIDTHS.contains(&width).then_some(width)
}

pub(super) fn edits(text: &str) -> Vec<Edit> {
    let Some(width) = wrap_width(text) else {
        return Vec::new();
    };
    let breaks = || {
        let pairs = text.split('\n').zip(text.split('\n').skip(1));
        pairs.map(|(line, next)| Break {
            line,
            next,
            at: line.as_ptr() as usize - text.as_ptr() as usize,
        })
    };
    // Code, verse and lists also break in mid-sentence, but wherever their lines happen to end.
    let (mut forced, mut chosen) = (0, 0);
    for line_break in breaks().filter(Break::is_mid_sentence) {
        *(if line_break.is_forced(width) {
            &mut forced
        } else {
            &mut chosen
        }) += 1;
    }
    if forced < FEWEST_TELLING_BREAKS || forced < 5 * chosen {
        return Vec::new();
    }
    let soft = breaks()
        .filter(|line_break| line_break.is_forced(width) && !line_break.precedes_list_item());
    soft.filter_map(|line_break| line_break.joining_edit())
        .collect()
}
