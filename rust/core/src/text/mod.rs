//! From bytes to token ids, and from tokens back to places in the text.

mod decode;
mod normalize;
mod offsets;
mod tokenizer;

pub(crate) use decode::read_bytes;
pub use decode::{decode, parse_ids, read_file};
pub use normalize::Normalizer;
pub use tokenizer::{Tokenizer, TokenizerFile};
