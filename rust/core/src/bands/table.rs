//! The band table and its file, as specified in `docs/diffusion.md`.

use std::collections::HashMap;

use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use sha2::{Digest, Sha256};

use super::{PAD, checked_count};
use crate::{Error, Result};

const KIND: &str = "wmrs bands";
const FORMAT: &str = "1";

/// The band of each token of one tokenizer.
#[derive(Clone, PartialEq)]
pub struct BandTable {
    bands: Vec<u8>,
    count: usize,
    tokenizer_fingerprint: Option<String>,
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::Invalid(format!("the band table is damaged: {cause}"))
}

impl BandTable {
    /// A table of `count` bands. With no fingerprint it fits any tokenizer of its size.
    pub fn new(bands: Vec<u8>, count: u32, tokenizer_fingerprint: Option<String>) -> Result<Self> {
        let count = checked_count(count)?;
        if !(2..=PAD as usize).contains(&bands.len()) {
            return Err(damaged(format_args!("it needs 2 to {PAD} tokens")));
        }
        if bands.iter().any(|&band| usize::from(band) >= count) {
            return Err(damaged(format_args!("it has bands past its {count}")));
        }
        Ok(Self {
            bands,
            count,
            tokenizer_fingerprint,
        })
    }

    /// Reads a file's content.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let unreadable = |_| damaged("it is not a whole safetensors file");
        let file = SafeTensors::deserialize(bytes).map_err(unreadable)?;
        let (_, header) = SafeTensors::read_metadata(bytes).map_err(unreadable)?;
        let field = |name: &str| header.metadata().as_ref()?.get(name).map(String::as_str);
        if field("kind") != Some(KIND) {
            return Err(Error::Invalid(
                "this is not a band table; `wmrs train bands` makes one".into(),
            ));
        }
        if field("format") != Some(FORMAT) {
            return Err(Error::Invalid(
                "the band table is not of format 1; a newer table needs a newer wmrs".into(),
            ));
        }
        let number = |name: &str| {
            let number = field(name).and_then(|digits| digits.parse::<u32>().ok());
            number.ok_or_else(|| damaged(format_args!("it has no `{name}`")))
        };
        let size = number("vocab_size")? as usize;
        let bands = file.tensor("band").ok();
        let bands = bands
            .filter(|bands| bands.dtype() == Dtype::U8 && bands.shape() == [size])
            .ok_or_else(|| damaged("it does not have one byte for each token"))?;
        let fingerprint = field("tokenizer_fingerprint").map(str::to_owned);
        let table = Self::new(bands.data().to_vec(), number("band_count")?, fingerprint)?;
        match field("digest") == Some(&table.digest()) {
            true => Ok(table),
            false => Err(damaged("its content does not match its digest")),
        }
    }

    /// A file's content, with `notes` on its training in the metadata.
    pub fn to_bytes(&self, mut notes: HashMap<String, String>) -> Result<Vec<u8>> {
        let fields = [
            ("kind", Some(KIND.into())),
            ("format", Some(FORMAT.into())),
            ("band_count", Some(self.count.to_string())),
            ("vocab_size", Some(self.bands.len().to_string())),
            ("tokenizer_fingerprint", self.tokenizer_fingerprint.clone()),
            ("digest", Some(self.digest())),
        ];
        let known = |(name, value): (&str, Option<String>)| Some((name.to_owned(), value?));
        notes.extend(fields.into_iter().filter_map(known));
        TensorView::new(Dtype::U8, vec![self.bands.len()], &self.bands)
            .and_then(|bands| safetensors::serialize([("band", bands)], Some(notes)))
            .map_err(damaged)
    }

    fn digest(&self) -> String {
        let hash = Sha256::new().chain_update([self.count as u8]);
        hex::encode(hash.chain_update(&self.bands).finalize())
    }

    /// The band of each token.
    pub fn bands(&self) -> &[u8] {
        &self.bands
    }

    /// The number of bands.
    pub fn count(&self) -> usize {
        self.count
    }

    /// The fingerprint of the tokenizer that it was trained for.
    pub fn tokenizer_fingerprint(&self) -> Option<&str> {
        self.tokenizer_fingerprint.as_deref()
    }

    /// The band of `token`. Only special tokens lie past the table, and they are never evidence.
    #[inline(always)]
    pub(crate) fn band(&self, token: u32) -> u8 {
        self.bands.get(token as usize).copied().unwrap_or(0)
    }
}
