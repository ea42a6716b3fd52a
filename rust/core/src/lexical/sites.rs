//! The places that marking may change, which are also the ones that detection counts.

use std::ops::{ControlFlow, Range};

use foldhash::HashMap;
use xxhash_rust::xxh3::xxh3_64;

use super::articles::is_article;
use super::lexicon::{LONGEST_PHRASE, Lexicon};
use super::prose::{Window, starts_sentence};
use super::regions::Regions;
use super::words::{Entry, Index, lowered, words};
use super::{CONTEXT_BITS, Cell};
use crate::text::unspaced::is_unspaced;

/// What stands to one side of a word, nearest first, as [`Finder::term`]s. 0 is nothing.
type Side = [u64; LONGEST_PHRASE - 1];

/// A lexicon word in the writer's own prose.
#[derive(Debug, Clone)]
pub(crate) struct Site {
    pub(crate) bytes: Range<usize>,
    pub(crate) entry: Entry,
    pub(crate) cell: Cell,
    /// The "a" or "an" before it.
    pub(super) article: Option<Range<usize>>,
    /// The unspaced run that it is part of, or else itself.
    pub(super) run: Range<usize>,
}

pub(crate) struct Finder {
    pub(super) lexicon: Lexicon,
    pub(super) index: Index,
    /// For a group and a form, the phrases in which it is left alone.
    phrases: HashMap<(u16, usize), Vec<[Side; 2]>>,
    group_hashes: Vec<u64>,
    pub(crate) by_context: bool,
    is_english: bool,
}

impl Finder {
    pub(super) fn new(lexicon: Lexicon, by_context: bool, is_english: bool) -> Self {
        let ids = lexicon.groups.iter().map(|group| group.id());
        let mut finder = Self {
            index: Index::new(&lexicon),
            group_hashes: ids.map(|id| xxh3_64(id.as_bytes())).collect(),
            phrases: HashMap::default(),
            lexicon,
            by_context,
            is_english,
        };
        let mut phrases = HashMap::<_, Vec<_>>::default();
        for phrase in &finder.lexicon.phrases {
            for (at, word) in phrase.iter().enumerate() {
                if let Some(entry) = finder.index.get(word) {
                    let before = finder.side(phrase[..at].iter().rev().map(String::as_str));
                    let after = finder.side(phrase[at + 1..].iter().map(String::as_str));
                    phrases
                        .entry((entry.group, entry.form))
                        .or_default()
                        .push([before, after]);
                }
            }
        }
        finder.phrases = phrases;
        finder
    }

    /// A hash of a word that marking cannot change: of its group, and of "a" for "an".
    fn term(&self, word: &str) -> u64 {
        match self.index.get(word) {
            Some(entry) => self.group_hashes[usize::from(entry.group)],
            None if is_article(word) => xxh3_64(b"a"),
            None => lowered(word, |word| xxh3_64(word.as_bytes())),
        }
    }

    fn side<'a>(&self, words: impl Iterator<Item = &'a str>) -> Side {
        let mut terms = words.map(|word| self.term(word)).fuse();
        std::array::from_fn(|_| terms.next().unwrap_or(0))
    }

    fn is_in_phrase<'a>(
        &self,
        entry: Entry,
        before: impl Iterator<Item = &'a str>,
        after: impl Iterator<Item = &'a str>,
    ) -> bool {
        self.phrases
            .get(&(entry.group, entry.form))
            .is_some_and(|phrases| {
                let found = [self.side(before), self.side(after)];
                phrases.iter().any(|phrase| {
                    let mut pairs = phrase.as_flattened().iter().zip(found.as_flattened());
                    pairs.all(|(&wanted, &found)| wanted == 0 || wanted == found)
                })
            })
    }

    fn cell(&self, entry: Entry, previous: Option<&str>) -> Cell {
        let term = previous
            .filter(|_| self.by_context)
            .map_or(0, |word| self.term(word));
        Cell {
            group: entry.group,
            context: (term >> (64 - CONTEXT_BITS)) as u32,
        }
    }

    pub(crate) fn sites(&self, text: &str) -> Vec<Site> {
        let mut sites = Vec::new();
        self.find(text, 0, &mut Regions::default(), true, &mut sites);
        sites
    }

    /// Appends the sites from `start` on. Unless the text `is_whole`, it stops at the first word
    /// of which more text could change its mind, and says where that is.
    pub(super) fn find(
        &self,
        text: &str,
        start: usize,
        regions: &mut Regions,
        is_whole: bool,
        sites: &mut Vec<Site>,
    ) -> Option<usize> {
        let search = self.index.search(text, start, |word, entry| {
            if !regions.is_open_at(text, word.start) {
                return ControlFlow::Continue(());
            }
            let Some(window) = Window::new(text, word.clone(), is_whole) else {
                return ControlFlow::Break(word.start);
            };
            match entry {
                _ if !window.is_prose() => {}
                Some(entry) => sites.extend(self.spaced_site(&window, word, entry)),
                None => sites.extend(self.unspaced_sites(window.word, word.start)),
            }
            ControlFlow::Continue(())
        });
        search.break_value()
    }

    fn spaced_site(&self, window: &Window<'_>, bytes: Range<usize>, entry: Entry) -> Option<Site> {
        let (before, after) = (window.before, window.after);
        let leftwards = adjacent(before, words(before).rev(), before.len());
        if !window.is_common_word()
            || self.is_in_phrase(entry, leftwards, adjacent(after, words(after), 0))
        {
            return None;
        }
        let previous = words(before).next_back();
        let article = previous
            .clone()
            .filter(|word| self.is_english && is_article(&before[word.clone()]));
        if let Some(article) = &article
            && self.lexicon.groups[usize::from(entry.group)].may_change_articles()
            && !self.is_plain_article(before, article.clone(), entry)
        {
            return None;
        }
        let previous = previous
            .map(|word| &before[word])
            .filter(|word| !word.contains(is_unspaced));
        Some(Site {
            cell: self.cell(entry, previous),
            run: bytes.clone(),
            bytes,
            entry,
            article,
        })
    }

    /// As in "Plan A", "type-a" or "A frequently wins", it may be none, and neither guess is safe.
    fn is_plain_article(&self, before: &str, article: Range<usize>, entry: Entry) -> bool {
        let (earlier, is_gap) = (&before[..article.start], |c: char| {
            c.is_whitespace() || "([*~".contains(c)
        });
        let is_joined = earlier.ends_with(|c: char| c.is_ascii_punctuation() && !is_gap(c));
        let is_label = before[article.start..].starts_with('A') && !starts_sentence(earlier);
        let members = &self.lexicon.groups[usize::from(entry.group)].members;
        let is_adverb = members
            .iter()
            .any(|it| it.forms[entry.form].ends_with("ly"));
        before[article.end..].chars().all(is_gap) && !(is_joined || is_label || is_adverb)
    }

    /// They depend on nothing outside `run`, which starts at `offset`.
    pub(super) fn unspaced_sites(&self, run: &str, offset: usize) -> Vec<Site> {
        let segments = self.index.segment(run);
        let letters = |(bytes, _): &(Range<usize>, _)| &run[bytes.clone()];
        let site = |(at, (bytes, entry)): (usize, &(Range<usize>, Option<Entry>))| {
            let (entry, before) = ((*entry)?, segments[..at].iter().rev().map(letters));
            let is_fixed = self.is_in_phrase(
                entry,
                before.clone(),
                segments[at + 1..].iter().map(letters),
            );
            (!is_fixed && run[bytes.clone()].contains(is_unspaced)).then(|| Site {
                bytes: offset + bytes.start..offset + bytes.end,
                entry,
                cell: self.cell(entry, before.clone().next()),
                article: None,
                run: offset..offset + run.len(),
            })
        };
        segments.iter().enumerate().filter_map(site).collect()
    }
}

/// Those of `words` that only white space parts from `edge` and from each other.
fn adjacent(
    text: &str,
    words: impl Iterator<Item = Range<usize>>,
    mut edge: usize,
) -> impl Iterator<Item = &str> {
    words.map_while(move |word| {
        let (gap, far_edge) = match word.start >= edge {
            true => (edge..word.start, word.end),
            false => (word.end..edge, word.start),
        };
        edge = far_edge;
        text[gap].trim_start().is_empty().then(|| &text[word])
    })
}
