//! Word groups, and the text that holds them, as specified in `docs/lexical.md`.

use std::fmt::Write;

use foldhash::{HashMap, HashMapExt};
use unicode_normalization::UnicodeNormalization;

use super::words::is_word_char;
use crate::text::unspaced::is_unspaced;
use crate::{Error, Result};

/// The built-in lexicon. It never changes: a better one gets another name.
pub(crate) const ENGLISH_NAME: &str = "english-1";
pub(crate) const ENGLISH: &str = include_str!("english-1.tsv");

const SIGNATURE: &str = "# wmrs lexicon, format ";
const SEPARATORS: [char; 7] = ['\t', ',', ';', '|', '，', '、', '；'];
const MOST_GROUPS: usize = 1 << 16;
const MOST_MEMBERS: usize = 256;
pub(super) const LONGEST_PHRASE: usize = 4;
pub(super) const LONGEST_WORD: usize = 96;
/// A first row of only these, with any numbers, names columns.
const COLUMN_NAMES: &str = "a b alternative american british gb group head headword member \
    original replacement source spelling substitute synonym target term uk us variant word \
    词 词语 单词 原词 同义词 近义词";

#[derive(Clone)]
pub(crate) struct Member {
    /// Its inflections, in the same order as those of the group's other members.
    pub(crate) forms: Vec<String>,
    /// How often it occurs in unmarked text.
    pub(crate) count: u64,
}

#[derive(Clone)]
pub(crate) struct Group {
    pub(crate) members: Vec<Member>,
    is_spelling: bool,
}

impl Group {
    pub(crate) fn names(&self) -> Vec<&str> {
        self.members.iter().map(|it| it.forms[0].as_str()).collect()
    }

    pub(super) fn id(&self) -> String {
        self.names().join("\t")
    }
}

/// Which groups a key uses.
#[derive(Clone, Copy)]
pub(crate) struct Sections {
    pub(crate) synonyms: bool,
    pub(crate) spellings: bool,
}

#[derive(Clone, Default)]
pub(crate) struct Lexicon {
    pub(crate) groups: Vec<Group>,
    /// Runs of words in which a lexicon word is left alone.
    pub(super) phrases: Vec<Vec<String>>,
}

fn folded(text: &str) -> String {
    match text.is_ascii() {
        true => text.to_ascii_lowercase(),
        false => text.to_lowercase().nfc().collect(),
    }
}

fn checked_word(word: &str) -> Result<String, String> {
    let word = word.trim();
    let is_letter = |c: char| is_word_char(c) && c != '_' && !c.is_ascii_digit();
    match !word.is_empty() && word.len() <= LONGEST_WORD && word.chars().all(is_letter) {
        true => Ok(word.into()),
        false => Err(format!(
            "`{word:.40}` is not one word of letters. Put a tab or a comma between the words of \
             a group, and start a title or a note with #"
        )),
    }
}

fn member(cell: &str) -> Result<Member, String> {
    let counted = cell.rsplit_once(':');
    let counted = counted.and_then(|(forms, count)| Some((forms, count.trim().parse().ok()?)));
    let (forms, count) = counted.unwrap_or((cell, 0));
    let forms = forms
        .split('/')
        .map(checked_word)
        .collect::<Result<_, _>>()?;
    Ok(Member { forms, count })
}

fn group(cells: &[&str], is_spelling: bool) -> Result<Group, String> {
    let members = cells.iter().map(|cell| member(cell));
    let members = members.collect::<Result<Vec<_>, _>>()?;
    let script = |member: &Member| member.forms[0].contains(is_unspaced);
    if !(2..=MOST_MEMBERS).contains(&members.len()) {
        Err(format!(
            "a group needs 2 to {MOST_MEMBERS} words on one line; start a title or a note with #"
        ))
    } else if members
        .iter()
        .any(|it| it.forms.len() != members[0].forms.len())
    {
        Err("each member of a group needs the same number of forms".into())
    } else if members.iter().any(|it| script(it) != script(&members[0])) {
        Err("a group cannot mix words that are written with and without spaces".into())
    } else {
        Ok(Group {
            members,
            is_spelling,
        })
    }
}

fn is_column_name(cell: &&str) -> bool {
    let name = cell.trim_end_matches(|c: char| c.is_ascii_digit());
    let is_known = |part: &str| {
        let mut known = COLUMN_NAMES.split_whitespace();
        known.any(|known| part == known || part.strip_suffix('s') == Some(known))
    };
    name.split([' ', '_'])
        .filter(|part| !part.is_empty())
        .all(is_known)
}

impl Lexicon {
    /// Reads a lexicon as wmrs writes it, or a list as people do.
    pub(crate) fn parse(text: &str) -> Result<Self> {
        let text = folded(text).replace("\r\n", "\n");
        let version = text
            .strip_prefix(SIGNATURE)
            .and_then(|rest| rest.split(|c: char| !c.is_ascii_digit()).next());
        if version.is_some_and(|version| version != "1") {
            let newer = "the lexicon is not of format 1; a newer lexicon needs a newer wmrs";
            return Err(Error::Invalid(newer.into()));
        }
        let (mut lexicon, mut section) = (Self::default(), "[synonyms]");
        let mut lines_of = HashMap::new();
        for (line, number) in text.split(['\n', '\r']).zip(1..) {
            let cells = line.split(SEPARATORS);
            let cells = cells.map(|cell| {
                cell.trim_matches(|c: char| c.is_whitespace() || "\"\u{1a}".contains(c))
            });
            let cells: Vec<_> = cells.filter(|cell| !cell.is_empty()).collect();
            let may_be_header = version.is_none() && lexicon.groups.is_empty();
            let added = match cells[..] {
                [] | ["sep="] => Ok(()),
                [first, ..] if first.starts_with('#') => Ok(()),
                [name @ ("[synonyms]" | "[spellings]" | "[phrases]")] => {
                    section = name;
                    Ok(())
                }
                _ if section == "[phrases]" => lexicon.add_phrase(&cells.join(" ")),
                _ if may_be_header && cells.iter().all(is_column_name) => Ok(()),
                _ => group(&cells, section == "[spellings]")
                    .and_then(|group| lexicon.add_group(group, number, &mut lines_of)),
            };
            added.map_err(|cause| Error::Invalid(format!("line {number}: {cause}")))?;
        }
        Ok(lexicon)
    }

    fn add_group(
        &mut self,
        group: Group,
        line: usize,
        lines_of: &mut HashMap<String, usize>,
    ) -> Result<(), String> {
        for word in group.members.iter().flat_map(|member| &member.forms) {
            if let Some(earlier) = lines_of.insert(word.clone(), line) {
                return Err(format!(
                    "`{word}` is already on line {earlier}; groups cannot overlap, so keep it once"
                ));
            }
        }
        self.groups.push(group);
        match self.groups.len() <= MOST_GROUPS {
            true => Ok(()),
            false => Err(format!("a lexicon can have {MOST_GROUPS} groups at most")),
        }
    }

    fn add_phrase(&mut self, phrase: &str) -> Result<(), String> {
        let words: Vec<_> = phrase
            .split_whitespace()
            .map(checked_word)
            .collect::<Result<_, _>>()?;
        if !(2..=LONGEST_PHRASE).contains(&words.len()) {
            return Err(format!(
                "a phrase needs 2 to {LONGEST_PHRASE} words, with spaces between"
            ));
        }
        self.phrases.push(words);
        Ok(())
    }

    /// Only the groups of `sections`, of which there must be one.
    pub(crate) fn restricted(mut self, sections: Sections) -> Result<Self> {
        let had_groups = !self.groups.is_empty();
        self.groups.retain(|group| match group.is_spelling {
            true => sections.spellings,
            false => sections.synonyms,
        });
        match (self.groups.is_empty(), had_groups) {
            (false, _) => Ok(self),
            (true, false) => Err(Error::Invalid(
                "the lexicon is empty: it has no group of words".into(),
            )),
            (true, true) => Err(Error::Invalid(
                "the lexicon is empty under these settings: turn on `synonyms` or `spellings`"
                    .into(),
            )),
        }
    }

    pub(crate) fn members(&self) -> impl Iterator<Item = &Member> {
        self.groups.iter().flat_map(|group| &group.members)
    }

    /// With these counts, one for each of [`Self::members`].
    pub(crate) fn with_counts(&self, counts: &[u64]) -> Result<Self> {
        if counts.len() != self.members().count() {
            return Err(Error::Invalid(
                "the baseline was counted with another lexicon".into(),
            ));
        }
        let mut lexicon = self.clone();
        let members = lexicon
            .groups
            .iter_mut()
            .flat_map(|group| &mut group.members);
        members
            .zip(counts)
            .for_each(|(member, &count)| member.count = count);
        Ok(lexicon)
    }

    /// The one way to write this lexicon, which is what a key pins.
    pub(crate) fn text(&self) -> String {
        let (mut text, mut section) = (format!("{SIGNATURE}1\n"), None);
        for group in &self.groups {
            if section.replace(group.is_spelling) != Some(group.is_spelling) {
                text += if group.is_spelling {
                    "[spellings]\n"
                } else {
                    "[synonyms]\n"
                };
            }
            for member in &group.members {
                let _ = write!(text, "{}:{}\t", member.forms.join("/"), member.count);
            }
            text.replace_range(text.len() - 1.., "\n");
        }
        let phrases = self.phrases.iter().map(|words| words.join(" ") + "\n");
        text + "[phrases]\n" + &phrases.collect::<String>()
    }
}
