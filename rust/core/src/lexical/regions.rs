//! Follows the quotations and the code of a text, from the left and with no look past a word.

use crate::text::unspaced::is_unspaced;

const QUOTES: [(char, &str); 11] = [
    ('“', "”"),
    ('"', "\"”"),
    ('„', "“”"),
    ('‘', "’'"),
    ('\'', "'’"),
    ('«', "»"),
    ('»', "«"),
    ('‹', "›"),
    ('「', "」"),
    ('『', "』"),
    ('《', "》"),
];
const BLOCK_TAGS: [&str; 4] = ["blockquote", "pre", "script", "style"];
/// Prose also mentions these, so they end with their paragraph.
const INLINE_TAGS: [&str; 3] = ["code", "kbd", "q"];
/// In a quotation longer than this, an apostrophe after an s is taken for a possessive.
const SHORT_QUOTE_BYTES: usize = 24;

/// The bytes that can start a character which opens or closes anything.
const IS_NOTABLE: [bool; 256] = {
    let (mut table, mut bytes) = ([false; 256], b"\n\r`~\"'<\xc2\xe2\xe3".as_slice());
    while let [byte, rest @ ..] = bytes {
        (table[*byte as usize], bytes) = (true, rest);
    }
    table
};

#[derive(Clone, Copy)]
struct Quote {
    opener: char,
    closers: &'static str,
    at: usize,
}

#[derive(Clone, Copy)]
struct Fence {
    mark: u8,
    length: usize,
    is_on_this_line: bool,
    /// The fences that are open inside it, as in a block of Markdown.
    inner: usize,
}

#[derive(Clone, Default)]
pub(super) struct Regions {
    at: usize,
    has_begun: bool,
    /// Indented code, a block quotation or a shell command.
    is_verbatim_line: bool,
    is_in_list: bool,
    fence: Option<Fence>,
    /// The number of backticks that opened inline code.
    backticks: Option<usize>,
    tag: Option<&'static str>,
    quote: Option<Quote>,
}

fn run_length(bytes: &[u8]) -> usize {
    bytes.iter().take_while(|&&byte| byte == bytes[0]).count()
}

impl Regions {
    /// Allows for `bytes` having been cut from the start of the text.
    pub(super) fn shift(&mut self, bytes: usize) {
        self.at -= bytes;
        if let Some(quote) = &mut self.quote {
            quote.at = quote.at.wrapping_sub(bytes);
        }
    }

    /// Whether the word that starts at `word` is the writer's own prose. Calls must go rightwards.
    pub(super) fn is_open_at(&mut self, text: &str, word: usize) -> bool {
        if !std::mem::replace(&mut self.has_begun, true) {
            self.at = text.len() - text.trim_start_matches('\u{feff}').len();
            self.start_line(text);
        }
        let notable = |bytes: &[u8]| bytes.iter().position(|&byte| IS_NOTABLE[usize::from(byte)]);
        while let Some(offset) = text.as_bytes().get(self.at..word).and_then(notable) {
            self.at += offset;
            self.step(text);
        }
        self.at = self.at.max(word);
        !self.is_verbatim_line && !self.is_in_code() && self.quote.is_none()
    }

    fn is_in_code(&self) -> bool {
        self.fence.is_some() || self.backticks.is_some() || self.tag.is_some()
    }

    fn step(&mut self, text: &str) {
        let (before, mut after) = (&text[..self.at], text[self.at..].chars());
        let mark = after.next().unwrap_or_default();
        let after = after.as_str();
        self.at += mark.len_utf8();
        match mark {
            '\r' if after.starts_with('\n') => {}
            '\n' | '\r' => {
                // An elision such as 'tis opens a quotation that nothing closes.
                let ends_sentence = before.trim_end_matches('\r').ends_with(['.', '!', '?']);
                self.quote
                    .take_if(|quote| ends_sentence && quote.opener == '\'');
                self.start_line(text);
            }
            '`' | '~' => self.pass_run(&text.as_bytes()[before.len()..]),
            _ if self.fence.is_some() || self.backticks.is_some() => {}
            '<' => self.pass_tag(before, after),
            _ if self.tag.is_some() || self.is_verbatim_line => {}
            _ => self.pass_quote(before, mark, after),
        }
    }

    fn start_line(&mut self, text: &str) {
        let line = &text[self.at..];
        let content = line.trim_start_matches([' ', '\t']);
        let indent = &line[..line.len() - content.len()];
        self.start_block(indent, content);
        let is_fence = content.starts_with("```") || content.starts_with("~~~");
        if let Some(fence) = &mut self.fence {
            fence.is_on_this_line = false;
            let length = run_length(content.as_bytes());
            if is_fence && content.as_bytes()[0] == fence.mark && length >= fence.length {
                self.at += indent.len() + length;
                match (
                    content[length..].starts_with(char::is_alphabetic),
                    fence.inner,
                ) {
                    (true, _) => fence.inner += 1,
                    (false, 0) => self.fence = None,
                    (false, _) => fence.inner -= 1,
                }
            }
        } else if is_fence {
            self.backticks = None;
        }
    }

    fn start_block(&mut self, indent: &str, content: &str) {
        if content.starts_with(['\n', '\r']) {
            (self.quote, self.backticks) = (None, None);
            self.tag.take_if(|tag| INLINE_TAGS.contains(tag));
            return;
        }
        let depth = indent.len() + 3 * indent.matches('\t').count();
        let after_number = content.trim_start_matches(|c: char| c.is_ascii_digit());
        let is_item = ["- ", "* ", "+ "]
            .iter()
            .any(|bullet| content.starts_with(bullet))
            || (after_number.len() < content.len() && after_number.starts_with(". "));
        let is_paragraph = indent == "\t" && content.starts_with(char::is_uppercase);
        self.is_in_list = (is_item && depth < 4) || (self.is_in_list && depth > 0);
        let is_nested = self.is_in_list && (is_item || depth < 6);
        self.is_verbatim_line = (depth >= 4 && !is_nested && !is_paragraph)
            || content.starts_with('>')
            || content.starts_with("$ ");
    }

    /// `bytes` start with backticks or tildes.
    fn pass_run(&mut self, bytes: &[u8]) {
        let (mark, length) = (bytes[0], run_length(bytes));
        self.at += length - 1;
        match (self.fence, self.backticks) {
            (Some(_), _) => {
                _ = self
                    .fence
                    .take_if(|it| it.is_on_this_line && (it.mark, it.length) == (mark, length))
            }
            (None, None) if length >= 3 => {
                self.fence = Some(Fence {
                    mark,
                    length,
                    is_on_this_line: true,
                    inner: 0,
                })
            }
            _ if mark == b'~' => {}
            (None, None) => self.backticks = Some(length),
            (None, Some(open)) => self.backticks = (open != length).then_some(open),
        }
    }

    fn pass_tag(&mut self, before: &str, after: &str) {
        let name = after.strip_prefix('/').unwrap_or(after);
        let is_closing = name.len() < after.len();
        let is_named = |tag: &&str| {
            name.split_at_checked(tag.len())
                .is_some_and(|(name, rest)| {
                    name.eq_ignore_ascii_case(tag) && rest.starts_with(['>', ' '])
                })
        };
        let starts_block = || {
            let last = before
                .trim_end_matches([' ', '\t', '\u{feff}'])
                .chars()
                .next_back();
            last.is_none_or(|last| "\n\r>".contains(last))
        };
        self.tag = match self.tag {
            None if is_closing => None,
            None => INLINE_TAGS.into_iter().find(is_named).or_else(|| {
                BLOCK_TAGS
                    .into_iter()
                    .find(is_named)
                    .filter(|_| starts_block())
            }),
            open => open.filter(|tag| !(is_closing && is_named(tag))),
        };
    }

    fn pass_quote(&mut self, before: &str, mark: char, after: &str) {
        let is_letter = |c: char| c.is_alphanumeric() && !is_unspaced(c);
        let is_apostrophe = matches!(mark, '\'' | '’');
        if let Some(quote) = self.quote {
            let is_long = before.len().wrapping_sub(quote.at) > SHORT_QUOTE_BYTES;
            let is_possessive = is_long && before.ends_with('s') && after.starts_with(' ');
            let is_escaped = (before.len() - before.trim_end_matches('\\').len()) % 2 == 1;
            let is_inner =
                is_escaped || (is_apostrophe && (is_possessive || after.starts_with(is_letter)));
            if quote.closers.contains(mark) && !is_inner {
                self.quote = None;
            }
            return;
        }
        // These also stand for inches and elisions, and close quotations that began before the text.
        let ends_clause =
            before.ends_with(['.', ',', '!', '?']) && after.starts_with(char::is_whitespace);
        let may_open = match mark {
            '\'' => !before.ends_with(is_letter) && after.starts_with(char::is_alphabetic),
            '"' | '»' => !before.ends_with(is_letter) && !ends_clause,
            _ => true,
        };
        let opened = QUOTES
            .into_iter()
            .find(|&(opener, _)| may_open && opener == mark);
        self.quote = opened.map(|(opener, closers)| Quote {
            opener,
            closers,
            at: before.len(),
        });
    }
}
