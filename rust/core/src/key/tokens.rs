//! The fields of every scheme that scores tokens.

use super::attachment::{Attachment, Source};
use super::fields::{Fields, invalid, within};
use super::{Keying, SchemeName, Vocabulary, banding};
use crate::Result;
use crate::limits::MAX_VOCAB_SIZE;

#[derive(Clone, Default)]
pub(super) struct TokenFields {
    pub(super) gamma: f64,
    pub(super) delta: f64,
    pub(super) vocabulary: Vocabulary,
    pub(super) bos_id: Option<u32>,
    pub(super) tokenizer_name: Option<String>,
    pub(super) tokenizer_fingerprint: Option<String>,
}

fn gamma_and_delta(fields: &mut Fields, scheme: SchemeName) -> Result<(f64, f64)> {
    let gamma = fields.or("gamma", scheme.default_gamma())?;
    if !(gamma > 0.0 && gamma < 1.0) {
        return Err(invalid("gamma", "between 0 and 1"));
    }
    let delta = fields.or("delta", scheme.default_delta())?;
    if !(0.0..=1e4).contains(&delta) {
        return Err(invalid("delta", "from 0 to 10000"));
    }
    Ok((gamma, delta))
}

impl TokenFields {
    pub(super) fn read(
        fields: &mut Fields,
        source: Source<'_>,
        scheme: SchemeName,
        secret: &str,
    ) -> Result<(Option<Attachment>, Keying, Self)> {
        let (attachment, table) = match scheme {
            SchemeName::Bands => banding::read(fields, source)?.unzip(),
            _ => (None, None),
        };
        let (gamma, delta) = match scheme.is_synthid() || scheme.is_gumbel() {
            true => (0.0, 0.0),
            false => gamma_and_delta(fields, scheme)?,
        };
        let vocab_size = fields.optional("vocab_size")?;
        let vocab_size = vocab_size
            .map(|size| within("vocab_size", size, 2..=MAX_VOCAB_SIZE))
            .transpose()?;
        let keying = Keying::read(fields, scheme, secret, gamma, vocab_size, table.clone())?;

        let tokenizer_name = fields.optional("tokenizer")?;
        let tokenizer_fingerprint: Option<String> = fields.optional("tokenizer_fingerprint")?;
        if let Some(fingerprint) = &tokenizer_fingerprint {
            banding::check_tokenizer(table.as_deref(), fingerprint)?;
        }
        let bos_id = fields.optional("bos_id")?;
        let mut special_ids: Vec<u32> = fields.optional("special_ids")?.unwrap_or_default();
        special_ids.extend(bos_id);
        if scheme.is_synthid() {
            special_ids.extend(fields.optional::<u32>("eos_id")?);
        }
        if special_ids.iter().any(|&id| id >= MAX_VOCAB_SIZE) {
            return Err(invalid(
                "special_ids`, `bos_id` and `eos_id",
                format_args!("below {MAX_VOCAB_SIZE}"),
            ));
        }
        let vocabulary = Vocabulary::new(vocab_size, &special_ids);
        Ok((
            attachment,
            keying,
            Self {
                gamma,
                delta,
                vocabulary,
                bos_id,
                tokenizer_name,
                tokenizer_fingerprint,
            },
        ))
    }
}
