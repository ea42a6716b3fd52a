//! From bytes to token ids, and from tokens back to places in the text.

mod decode;
mod normalize;
mod offsets;
mod tokenizer;
pub(crate) mod unspaced;

pub(crate) use decode::read_bytes;
pub use decode::{decode, parse_ids, read_file};
pub use normalize::Normalizer;
pub use tokenizer::{Tokenizer, TokenizerFile};

/// Abbreviations whose full stop comes before a name, and ends no sentence. Stored fingerprints
/// depend on this list.
pub(crate) const TITLES: [&str; 14] = [
    "Capt", "Col", "Dr", "Gen", "Gov", "Lt", "Mr", "Mrs", "Ms", "Mt", "Prof", "Rev", "Sen", "St",
];
