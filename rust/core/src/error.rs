use std::path::{Path, PathBuf};

/// The result of anything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Every failure. No message holds a secret or a document's text.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A key is malformed, or its fields contradict each other.
    #[error("bad key: {0}")]
    Key(String),

    /// A tokenizer is missing, unreadable or not the key's.
    #[error("{0}")]
    Tokenizer(String),

    /// An option or argument has a value that cannot work.
    #[error("{0}")]
    Invalid(String),

    /// A token id lies outside the key's vocabulary.
    #[error(
        "token id {id} at position {position} is outside the key's vocabulary of {vocab_size} \
         ids; use the tokenizer that the key was made for, and remove any label padding"
    )]
    IdOutOfRange {
        /// The offending id.
        id: i64,
        /// Its index in the input.
        position: usize,
        /// The number of valid ids.
        vocab_size: u32,
    },

    /// Bytes do not decode as text.
    #[error("not text: {0}; save it as UTF-8, or as UTF-16 with a byte-order mark")]
    NotText(&'static str),

    /// Input exceeds one of the [`limits`](crate::limits).
    #[error("{what} is over the limit of {} MiB", limit >> 20)]
    TooLarge {
        /// What was too large.
        what: &'static str,
        /// The limit, in bytes.
        limit: usize,
    },

    /// The operating system refused.
    #[error(transparent)]
    Io(#[from] std::io::Error),

    /// Something is wrong with a file.
    #[error("{}: {cause}", path.display())]
    File {
        /// The file.
        path: PathBuf,
        /// What is wrong.
        cause: Box<Error>,
    },

    /// Something is wrong with one document of a batch.
    #[error("document {index}: {cause}")]
    Document {
        /// The document's index.
        index: usize,
        /// What is wrong.
        cause: Box<Error>,
    },

    /// The work's [`Interrupt`](crate::Interrupt) was raised.
    #[error("interrupted")]
    Interrupted,
}

impl Error {
    pub(crate) fn in_file(self, path: &Path) -> Self {
        Self::File {
            path: path.to_owned(),
            cause: Box::new(self),
        }
    }
}
