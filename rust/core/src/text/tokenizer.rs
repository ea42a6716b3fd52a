use std::cell::RefCell;
use std::panic::catch_unwind;
use std::path::Path;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::Duration;
use std::{process, thread};

use arc_swap::ArcSwapOption;
use once_cell::race::OnceBox;
use sha2::{Digest, Sha256};
use tokenizers::{EncodeOptions, Token};

use super::read_file;
use crate::limits::MAX_TOKENIZER_BYTES;
use crate::{Error, Result};

/// A `tokenizer.json`, parsed only when it is needed: that takes longer than most detections.
pub struct TokenizerFile {
    json: String,
    fingerprint: String,
    parsed: OnceBox<Result<Tokenizer>>,
    /// The process in which a thread has begun parsing.
    parsing_in: AtomicU32,
}

impl TokenizerFile {
    /// Wraps the file's text.
    pub fn new(json: String) -> Self {
        // A line break in JSON is layout, and git and editors rewrite them.
        let mut hash = Sha256::new();
        let mut start = 0;
        for end in memchr::memchr2_iter(b'\r', b'\n', json.as_bytes()).chain([json.len()]) {
            hash.update(&json.as_bytes()[start..end]);
            start = end + 1;
        }
        Self {
            fingerprint: hex::encode(hash.finalize()),
            json,
            parsed: OnceBox::new(),
            parsing_in: AtomicU32::new(0),
        }
    }

    /// This file, or an equal one that is in use, so that keys share one parsed tokenizer.
    pub fn shared(self: Arc<Self>) -> Arc<Self> {
        static IN_USE: ArcSwapOption<Vec<Weak<TokenizerFile>>> = ArcSwapOption::const_empty();
        let known = IN_USE.load_full().unwrap_or_default();
        let mut live: Vec<_> = known.iter().filter_map(Weak::upgrade).collect();
        if let Some(equal) = live.iter().find(|it| it.json == self.json) {
            return equal.clone();
        }
        live.push(self.clone());
        // A race loses an entry, which only costs a second parse.
        IN_USE.store(Some(Arc::new(live.iter().map(Arc::downgrade).collect())));
        self
    }

    /// Reads a file, or a folder's `tokenizer.json`.
    pub fn read(path: &Path) -> Result<Self> {
        let path = if path.is_dir() {
            &path.join("tokenizer.json")
        } else {
            path
        };
        read_file(path, "a tokenizer file", MAX_TOKENIZER_BYTES).map(Self::new)
    }

    /// The file's text.
    pub fn json(&self) -> &str {
        &self.json
    }

    /// SHA-256 of the text without its CR and LF bytes, in hexadecimal.
    pub fn fingerprint(&self) -> &str {
        &self.fingerprint
    }

    /// The tokenizer that the file describes.
    pub fn tokenizer(&self) -> Result<&Tokenizer> {
        // Parsing takes much memory, so other threads wait for the first. A lock would do that too,
        // but would never open in a child that was forked meanwhile.
        while self.parsed.get().is_none()
            && self.parsing_in.swap(process::id(), Relaxed) == process::id()
        {
            thread::sleep(Duration::from_millis(1));
        }
        let parsed = self
            .parsed
            .get_or_init(|| Box::new(Tokenizer::parse(&self.json)));
        parsed
            .as_ref()
            .map_err(|error| Error::Tokenizer(error.to_string()))
    }
}

impl Drop for TokenizerFile {
    /// Freeing a large vocabulary takes a quarter as long as parsing it, and nobody need wait.
    fn drop(&mut self) {
        let parsed = std::mem::take(&mut self.parsed);
        if parsed.get().is_some() {
            let _ = thread::Builder::new().spawn(move || drop(parsed));
        }
    }
}

/// A Hugging Face tokenizer that never pads, truncates or adds special tokens.
pub struct Tokenizer {
    pub(super) inner: tokenizers::Tokenizer,
    options: EncodeOptions,
    pub(super) piece_lengths: OnceBox<Vec<u32>>,
}

impl Tokenizer {
    fn parse(json: &str) -> Result<Self> {
        let inner = catch_unwind(|| tokenizers::from_str(json).map_err(|error| error.to_string()))
            .unwrap_or_else(|_| Err("its tables contradict each other".into()))
            .map_err(|cause| Error::Tokenizer(format!("not a usable tokenizer.json: {cause}")))?;
        let options = EncodeOptions::no_specials()
            .without_padding()
            .without_truncation();
        Ok(Self {
            inner,
            options,
            piece_lengths: OnceBox::new(),
        })
    }

    /// Appends the ids of `text` to `ids`.
    pub fn encode(&self, text: &str, ids: &mut Vec<u32>) -> Result<()> {
        thread_local!(static TOKENS: RefCell<Vec<Token>> = RefCell::default());
        TOKENS.with_borrow_mut(|tokens| {
            let outcome = self.inner.encode_into(text, &self.options, tokens);
            ids.extend(tokens.drain(..).map(Token::id));
            tokens.shrink_to(1 << 20);
            outcome.map_err(|cause| Error::Tokenizer(format!("the tokenizer failed: {cause}")))
        })
    }

    /// The id of a token, spelt as in the vocabulary.
    pub fn token_to_id(&self, token: &str) -> Option<u32> {
        self.inner.token_to_id(token)
    }

    /// The number of tokens, added ones included.
    pub fn token_count(&self) -> usize {
        self.inner.get_vocab_size(true)
    }

    /// One more than the largest id.
    pub(crate) fn id_bound(&self) -> u32 {
        self.inner
            .get_vocab(true)
            .map(|(_, id)| id.saturating_add(1))
            .max()
            .unwrap_or(0)
    }

    /// The special tokens, and the added ones that a model of `vocab_size` ids cannot write.
    pub(crate) fn special_ids(&self, vocab_size: u32) -> Result<Vec<u32>> {
        let added = self.inner.get_added_vocabulary().get_added_tokens_decoder();
        let special: Vec<u32> = added
            .filter(|(id, token)| token.special || *id >= vocab_size)
            .map(|(id, _)| id)
            .collect();
        let mut ids = self.inner.get_vocab(false).map(|(_, id)| id);
        if ids.any(|id| id >= vocab_size && !special.contains(&id)) {
            return Err(Error::Tokenizer(format!(
                "the tokenizer has {} tokens but `vocab_size` is {vocab_size}: one of the two \
                 belongs to another model",
                self.token_count()
            )));
        }
        Ok(special)
    }
}
