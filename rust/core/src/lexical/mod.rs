//! The lexical watermark: a key picks one word of each group of synonyms, marking writes that
//! word for the others, and detection tests whether a text prefers it.

mod articles;
mod evidence;
mod lexicon;
mod marker;
mod prose;
mod regions;
mod scores;
mod sites;
mod words;

use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

pub(crate) use self::evidence::{Cells, entry};
pub use self::evidence::{GroupEvidence, LexicalEvidence, Tally};
pub(crate) use self::lexicon::{ENGLISH, ENGLISH_NAME, Lexicon, Sections};
pub use self::marker::{Edit, LexicalMarker, MarkingStream};
use self::sites::Finder;
pub(crate) use self::sites::Site;

/// A group, with the previous word if the key depends on that. Each has one draw of the key.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Cell {
    pub(crate) group: u16,
    /// A hash of [`CONTEXT_BITS`] bits, or 0.
    pub(crate) context: u32,
}

const CONTEXT_BITS: u32 = 28;

/// A key's lexicon and secret, as specified in `docs/schemes.md`. Its output is frozen.
pub(crate) struct Lexical {
    pub(crate) finder: Finder,
    /// For each group, the keyed hash after its id.
    hashes: Vec<Hmac<Sha256>>,
}

fn with_field(hash: Hmac<Sha256>, field: &[u8]) -> Hmac<Sha256> {
    hash.chain_update((field.len() as u32).to_le_bytes())
        .chain_update(field)
}

impl Lexical {
    pub(crate) fn new(
        secret: &[u8; 32],
        lexicon: Lexicon,
        by_context: bool,
        is_english: bool,
    ) -> Self {
        let keyed = Hmac::new_from_slice(secret).expect("HMAC takes a key of any length");
        let versioned = with_field(keyed, b"wmrs lexical 1");
        let ids = lexicon.groups.iter().map(|group| group.id());
        Self {
            hashes: ids
                .map(|id| with_field(versioned.clone(), id.as_bytes()))
                .collect(),
            finder: Finder::new(lexicon, by_context, is_english),
        }
    }

    pub(crate) fn lexicon(&self) -> &Lexicon {
        &self.finder.lexicon
    }

    pub(crate) fn members(&self, cell: Cell) -> usize {
        self.lexicon().groups[usize::from(cell.group)].members.len()
    }

    /// The member that marking writes in `cell`.
    pub(crate) fn target(&self, cell: Cell) -> usize {
        let hash = self.hashes[usize::from(cell.group)].clone();
        let digest = with_field(hash, &cell.context.to_le_bytes())
            .finalize()
            .into_bytes();
        (u64::from_le_bytes(digest.as_chunks().0[0]) % self.members(cell) as u64) as usize
    }
}
