//! Writes each group's target in place of its other members.

use std::ops::Range;
use std::sync::Arc;

use super::articles::takes_an;
use super::prose::REACH;
use super::regions::Regions;
use super::words::{is_word_char, words};
use super::{Lexical, Site};
use crate::{Key, Result};

/// Past this many held bytes, a stream looks again only when they have grown by a share.
const EAGER_BYTES: usize = 4096;

/// One replaced word.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Edit {
    /// Its place in the text as given.
    pub bytes: Range<usize>,
    /// What stands there afterwards.
    pub with: String,
}

impl Edit {
    /// `text[within]` with `edits`, which lie in it in order.
    pub fn apply(edits: &[Self], text: &str, within: Range<usize>) -> String {
        let (mut edited, mut at) = (
            String::with_capacity(within.len() + 4 * edits.len()),
            within.start,
        );
        for edit in edits {
            edited += &text[at..edit.bytes.start];
            edited += &edit.with;
            at = edit.bytes.end;
        }
        edited + &text[at..within.end]
    }
}

/// Marks finished text. Marking it again changes nothing.
#[derive(Clone)]
pub struct LexicalMarker(Arc<Lexical>);

impl LexicalMarker {
    /// A marker for a `lexical` key.
    pub fn new(key: &Key) -> Result<Self> {
        key.require_lexical().cloned().map(Self)
    }

    /// What marking changes in `text`, in order.
    pub fn edits(&self, text: &str) -> Vec<Edit> {
        self.edits_at(text, &self.0.finder.sites(text))
    }

    /// The marked text.
    pub fn mark(&self, text: &str) -> String {
        Edit::apply(&self.edits(text), text, 0..text.len())
    }

    /// A stream for one text.
    pub fn stream(&self) -> MarkingStream {
        MarkingStream {
            marker: self.clone(),
            text: String::new(),
            regions: Regions::default(),
            sent: 0,
            searched: 0,
            next_look: 0,
        }
    }

    fn edits_at(&self, text: &str, sites: &[Site]) -> Vec<Edit> {
        let mut edits = Vec::new();
        for in_run in sites.chunk_by(|a, b| a.run == b.run) {
            let (run, earlier) = (in_run[0].run.clone(), edits.len());
            in_run
                .iter()
                .for_each(|site| self.edit(text, site, &mut edits));
            // New words can be segmented in a new way, and marking again would then go on.
            if edits.len() > earlier
                && text[run.clone()].contains(crate::text::unspaced::is_unspaced)
            {
                let marked = Edit::apply(&edits[earlier..], text, run);
                let sites = self.0.finder.unspaced_sites(&marked, 0);
                if sites.len() != in_run.len()
                    || sites
                        .iter()
                        .any(|it| self.0.target(it.cell) != usize::from(it.entry.member))
                {
                    edits.truncate(earlier);
                }
            }
        }
        edits
    }

    fn edit(&self, text: &str, site: &Site, edits: &mut Vec<Edit>) {
        let members = &self.0.lexicon().groups[usize::from(site.cell.group)].members;
        let form = |member: usize| members[member].forms[site.entry.form].as_str();
        let (old, new) = (
            form(site.entry.member.into()),
            form(self.0.target(site.cell)),
        );
        let with = cased_as(&text[site.bytes.clone()], new);
        // A capital such as that of ß would not be read back as the same word.
        if old == new || self.0.finder.index.get(&with).is_none() {
            return;
        }
        if let Some(bytes) = site
            .article
            .clone()
            .filter(|_| takes_an(old) != takes_an(new))
        {
            let with = cased_as(&text[bytes.clone()], if takes_an(new) { "an" } else { "a" });
            edits.extend((with != text[bytes.clone()]).then_some(Edit { bytes, with }));
        }
        edits.push(Edit {
            bytes: site.bytes.clone(),
            with,
        });
    }
}

fn cased_as(model: &str, word: &str) -> String {
    let mut letters = word.chars();
    match letters
        .next()
        .filter(|_| model.starts_with(char::is_uppercase))
    {
        Some(first) => first.to_uppercase().chain(letters).collect(),
        None => word.into(),
    }
}

/// Marks a text that arrives in pieces. What it returns adds up to [`LexicalMarker::mark`] of the
/// whole, however that is cut.
pub struct MarkingStream {
    marker: LexicalMarker,
    /// What is held back, after as much of what was sent as a decision can look at.
    text: String,
    regions: Regions,
    sent: usize,
    searched: usize,
    next_look: usize,
}

impl MarkingStream {
    /// Takes the next piece, and returns what is now settled.
    pub fn push(&mut self, piece: &str) -> String {
        self.text += piece;
        if self.text.len() < self.next_look {
            return String::new();
        }
        let marked = self.advance(false);
        // An article and its word each look back, so the words of both are kept.
        let kept = words(&self.text[..self.sent])
            .nth_back(REACH + 1)
            .map_or(0, |word| word.start);
        if kept > 0 {
            self.regions.is_open_at(&self.text, kept);
            self.regions.shift(kept);
            self.text.drain(..kept);
            (self.sent, self.searched) = (self.sent - kept, self.searched - kept);
        }
        self.next_look = self.text.len() + self.text.len().saturating_sub(EAGER_BYTES) / 4;
        marked
    }

    /// Ends the text, and returns the rest of it.
    pub fn finish(mut self) -> String {
        self.advance(true)
    }

    fn advance(&mut self, is_whole: bool) -> String {
        // The last word may yet grow.
        let text = match is_whole {
            true => &self.text,
            false => self.text.trim_end_matches(is_word_char),
        };
        let mut sites = Vec::new();
        let finder = &self.marker.0.finder;
        let undecided = finder.find(text, self.searched, &mut self.regions, is_whole, &mut sites);
        self.searched = undecided.unwrap_or(text.len());
        let last_word = words(&text[..self.searched]).next_back();
        let article = last_word.filter(|word| {
            !is_whole
                && super::articles::is_article(&text[word.clone()])
                && sites.last().is_none_or(|site| site.bytes != *word)
        });
        let settled = article
            .map_or(self.searched, |word| word.start)
            .max(self.sent);
        let edits = self.marker.edits_at(text, &sites);
        Edit::apply(
            &edits,
            text,
            std::mem::replace(&mut self.sent, settled)..settled,
        )
    }
}
