//! Keys: the secret, and every setting that marking and detection must agree on.

mod attachment;
mod banding;
mod fields;
mod file;
mod keying;
mod vocabulary;

use std::path::Path;
use std::sync::Arc;

use sha2::{Digest, Sha256};
use toml::Table;

use self::attachment::{Attachment, Source};
use self::fields::{Fields, invalid, within};
pub(crate) use self::keying::Keying;
pub use self::keying::SchemeName;
use self::keying::{choice, random_hex};
pub(crate) use self::vocabulary::Vocabulary;
use crate::bands::BandTable;
use crate::limits::MAX_VOCAB_SIZE;
use crate::text::{Normalizer, Tokenizer, TokenizerFile};
use crate::{Error, Result};

const FORMAT: u32 = 1;

/// A p-value cut-off that was measured to give a wanted false-positive rate under one key.
#[derive(Clone, Copy)]
pub(crate) struct Calibration {
    pub(crate) fpr: f64,
    pub(crate) p_threshold: f64,
}

/// A watermark key. `docs/keys.md` lists its fields.
#[derive(Clone)]
pub struct Key {
    fields: Table,
    id: String,
    scheme: SchemeName,
    keying: Keying,
    gamma: f64,
    delta: f64,
    vocabulary: Vocabulary,
    bos_id: Option<u32>,
    normalizer: Normalizer,
    calibration: Option<Calibration>,
    tokenizer_name: Option<String>,
    tokenizer_fingerprint: Option<String>,
    tokenizer: Option<Arc<TokenizerFile>>,
    attachment: Option<Attachment>,
}

impl std::fmt::Debug for Key {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.debug_tuple("Key").field(&self.public_fields()).finish()
    }
}

impl Key {
    /// A key with these fields and a fresh secret. The scheme defaults to `greenlist`.
    pub fn generate(mut fields: Table) -> Result<Self> {
        let scheme = fields.entry("scheme").or_insert("greenlist".into());
        let scheme: SchemeName = choice("scheme", scheme.as_str().unwrap_or_default())?;
        if fields
            .insert("secret".into(), scheme.random_secret()?.into())
            .is_some()
        {
            return Err(invalid("secret", "left out when generating a key"));
        }
        Self::from_fields(fields)
    }

    /// The key with these fields. It reads any band table that they name, but has no tokenizer
    /// until [`Key::with_tokenizer`].
    pub fn from_fields(fields: Table) -> Result<Self> {
        Self::read(fields, Source::Folder(Path::new("")))
    }

    /// The key with these fields and this [`attachment`](Self::attachment). No file is read.
    pub fn from_parts(fields: Table, attachment: &[u8]) -> Result<Self> {
        Self::read(fields, Source::Memory(attachment))
    }

    fn read(mut table: Table, source: Source<'_>) -> Result<Self> {
        if let Some(number) = table.get("secret").and_then(toml::Value::as_integer) {
            table.insert("secret".into(), number.to_string().into());
        }
        let mut fields = Fields::new(table);
        if fields.or("format", FORMAT)? != FORMAT {
            return Err(invalid(
                "format",
                "1 for this release; a newer key needs a newer wmrs",
            ));
        }
        let scheme =
            fields.required::<String>("scheme", "name the watermark, such as \"greenlist\"")?;
        let scheme: SchemeName = choice("scheme", &scheme)?;
        fields.restate("scheme", scheme.to_string());
        let id = fields.or("id", random_hex::<8>()?)?;
        let secret: String =
            fields.required("secret", "there is no default; `wmrs keygen` makes one")?;

        let (attachment, table) = match scheme {
            SchemeName::Bands => banding::read(&mut fields, source)?.unzip(),
            _ => (None, None),
        };
        let gamma = fields.or("gamma", scheme.default_gamma())?;
        if !(gamma > 0.0 && gamma < 1.0) {
            return Err(invalid("gamma", "between 0 and 1"));
        }
        let delta = fields.or("delta", scheme.default_delta())?;
        if !(0.0..=1e4).contains(&delta) {
            return Err(invalid("delta", "from 0 to 10000"));
        }
        let vocab_size = fields.optional("vocab_size")?;
        let vocab_size = vocab_size
            .map(|size| within("vocab_size", size, 2..=MAX_VOCAB_SIZE))
            .transpose()?;
        let keying = Keying::read(
            &mut fields,
            scheme,
            secret.trim(),
            gamma,
            vocab_size,
            table.clone(),
        )?;

        let normalizer = fields
            .or("normalizer", scheme.default_normalizer().to_owned())?
            .parse();
        let normalizer = normalizer.map_err(|_| invalid("normalizer", Normalizer::SYNTAX))?;
        let tokenizer_name = fields.optional("tokenizer")?;
        let tokenizer_fingerprint: Option<String> = fields.optional("tokenizer_fingerprint")?;
        if let Some(fingerprint) = &tokenizer_fingerprint {
            banding::check_tokenizer(table.as_deref(), fingerprint)?;
        }
        let bos_id = fields.optional("bos_id")?;
        let mut special_ids: Vec<u32> = fields.optional("special_ids")?.unwrap_or_default();
        special_ids.extend(bos_id);
        if special_ids.iter().any(|&id| id >= MAX_VOCAB_SIZE) {
            return Err(invalid(
                "special_ids` and `bos_id",
                format_args!("below {MAX_VOCAB_SIZE}"),
            ));
        }

        let calibration = match (fields.optional("fpr")?, fields.optional("p_threshold")?) {
            (None, None) => None,
            (Some(fpr), Some(p_threshold))
                if 0.0 < p_threshold && p_threshold <= fpr && fpr < 1.0 =>
            {
                Some(Calibration { fpr, p_threshold })
            }
            _ => {
                return Err(invalid(
                    "p_threshold",
                    "given with `fpr`, above 0 and at most that",
                ));
            }
        };

        Ok(Self {
            fields: fields.finish()?,
            calibration,
            id,
            scheme,
            keying,
            gamma,
            delta,
            vocabulary: Vocabulary::new(vocab_size, &special_ids),
            bos_id,
            normalizer,
            tokenizer_name,
            tokenizer_fingerprint,
            tokenizer: None,
            attachment,
        })
    }

    /// This key, able to read text through `file`.
    ///
    /// A key with no fingerprint yet records the file's, along with its special tokens and size.
    /// Otherwise the file is only parsed, and compared with the fingerprint, once text needs it.
    pub fn with_tokenizer(self, file: Arc<TokenizerFile>) -> Result<Self> {
        let key = match self.tokenizer_fingerprint {
            Some(_) => self,
            None => self.pinned_to(&file)?,
        };
        Ok(Self {
            tokenizer: Some(file),
            ..key
        })
    }

    fn pinned_to(self, file: &TokenizerFile) -> Result<Self> {
        banding::check_tokenizer(self.band_table(), file.fingerprint())?;
        let tokenizer = file.tokenizer()?;
        let size = self.vocabulary.size.unwrap_or(tokenizer.id_bound());
        let mut special_ids = tokenizer.special_ids(size)?;
        special_ids.extend((0..MAX_VOCAB_SIZE).filter(|&id| self.vocabulary.is_special(id)));
        special_ids.sort_unstable();
        special_ids.dedup();

        let mut fields = self.fields.clone();
        fields.insert("vocab_size".into(), size.into());
        fields.insert("tokenizer_fingerprint".into(), file.fingerprint().into());
        fields.insert("special_ids".into(), special_ids.into());
        Self::from_parts(fields, self.attachment())
    }

    /// The tokenizer file, if the key has the one that it was made for.
    pub fn tokenizer_file(&self) -> Result<&TokenizerFile> {
        let Some(file) = &self.tokenizer else {
            return Err(Error::Tokenizer(match &self.tokenizer_name {
                Some(name) => {
                    format!("the key's tokenizer `{name}` is missing; put it beside the key file")
                }
                None => {
                    "this key has no tokenizer, so it only reads token ids; make it with one".into()
                }
            }));
        };
        if self.tokenizer_fingerprint.as_deref() != Some(file.fingerprint()) {
            return Err(Error::Tokenizer(format!(
                "`{}` is not the tokenizer that this key was made for: its fingerprint differs. \
                 Restore the tokenizer.json that was saved with the key",
                self.tokenizer_name.as_deref().unwrap_or("this")
            )));
        }
        Ok(file)
    }

    /// The key's tokenizer, which is parsed on first use.
    pub fn tokenizer(&self) -> Result<&Tokenizer> {
        self.tokenizer_file()?.tokenizer()
    }

    /// The name of a tokenizer that the key refers to but does not hold, such as a hub model's.
    pub fn unresolved_tokenizer(&self) -> Option<&str> {
        self.tokenizer_name
            .as_deref()
            .filter(|_| self.tokenizer.is_none())
    }

    /// The content of the file that the key pins, such as a band table; empty if there is none.
    pub fn attachment(&self) -> &[u8] {
        self.attachment.as_ref().map_or(&[], |it| &it.bytes)
    }

    /// The key's band table, if it has one.
    pub fn band_table(&self) -> Option<&BandTable> {
        match &self.keying {
            Keying::Bands(_, table) => table.as_deref(),
            _ => None,
        }
    }

    /// Every field but the secret.
    pub fn public_fields(&self) -> Table {
        let mut fields = self.fields.clone();
        fields.remove("secret");
        fields
    }

    /// Every field, **with the secret**.
    pub fn secret_fields(&self) -> &Table {
        &self.fields
    }

    /// A random name that is safe to show. A hash would give a short secret away.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The key's scheme.
    pub fn scheme(&self) -> SchemeName {
        self.scheme
    }

    /// The green share of the vocabulary.
    pub fn gamma(&self) -> f64 {
        self.gamma
    }

    /// What marking adds to green logits.
    pub fn delta(&self) -> f64 {
        self.delta
    }

    /// What is done to text before it is tokenized.
    pub fn normalizer(&self) -> &Normalizer {
        &self.normalizer
    }

    /// Bytes that depend on the secret and on all that decides a colour. A peer's short secret can
    /// be searched for in them, as it can in any marked text.
    pub(crate) fn digest(&self) -> [u8; 32] {
        let path_field = self.attachment.as_ref().map_or("", |it| it.kind.path_field);
        let mut fields: Vec<_> = self
            .fields
            .iter()
            .filter(|(name, _)| !["id", "tokenizer", path_field].contains(&name.as_str()))
            .map(|(name, value)| format!("{name}={value}"))
            .collect();
        fields.sort_unstable();
        Sha256::digest(format!("wmrs key digest {fields:?}")).into()
    }

    /// Whether the two keys read the same ids in every text.
    pub(crate) fn shares_tokenizer(&self, other: &Self) -> bool {
        self.tokenizer_fingerprint == other.tokenizer_fingerprint
    }

    pub(crate) fn calibration(&self) -> Option<Calibration> {
        self.calibration
    }

    pub(crate) fn keying(&self) -> &Keying {
        &self.keying
    }

    pub(crate) fn vocabulary(&self) -> &Vocabulary {
        &self.vocabulary
    }

    pub(crate) fn bos_id(&self) -> Option<u32> {
        self.bos_id
    }
}
