//! Resource limits. Each lies well above real use; input past one is refused before any work.

/// The largest vocabulary: four times the largest in public use.
pub const MAX_VOCAB_SIZE: u32 = 1 << 20;

/// The most tokens of context that a key may ask for.
pub const MAX_CONTEXT_WIDTH: usize = 64;

/// The most layers of a SynthID key.
pub const MAX_LAYERS: usize = 256;

/// The largest table of a `synthid_hf` key: 16 times the default.
pub const MAX_TABLE_SIZE: u32 = 1 << 20;

/// The largest document, in bytes of UTF-8 or in token ids.
pub const MAX_DOCUMENT_SIZE: usize = 128 << 20;

/// A compressed file that gives this many bytes with no document among them is taken for a bomb.
pub const MAX_BARREN_BYTES: usize = 512 << 20;

/// The largest key file, in bytes.
pub const MAX_KEY_BYTES: usize = 1 << 20;

/// The largest band table or lexicon, in bytes.
pub const MAX_ATTACHMENT_BYTES: usize = 16 << 20;

/// The largest `tokenizer.json`, in bytes.
pub const MAX_TOKENIZER_BYTES: usize = 512 << 20;

/// The memory that a detector may spend on remembering green lists, unless told otherwise.
pub const DEFAULT_CACHE_BYTES: usize = 1 << 30;
