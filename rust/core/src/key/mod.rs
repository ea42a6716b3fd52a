//! Keys: the secret, and every setting that marking and detection must agree on.

mod attachment;
mod banding;
mod engines;
mod fields;
mod file;
mod keying;
mod tokens;
mod vocabulary;
mod wording;

use std::path::Path;
use std::sync::Arc;

use sha2::{Digest, Sha256};
use toml::Table;

use self::attachment::{Attachment, Source};
use self::fields::{Fields, invalid};
pub(crate) use self::keying::Keying;
pub use self::keying::SchemeName;
use self::keying::{choice, native_secret, random_hex};
use self::tokens::TokenFields;
pub(crate) use self::vocabulary::Vocabulary;
use crate::bands::BandTable;
use crate::lexical::Lexical;
use crate::limits::{MAX_LAYERS, MAX_VOCAB_SIZE};
use crate::text::{Normalizer, Tokenizer, TokenizerFile};
use crate::{Error, Result};

const FORMAT: u32 = 1;
const SECRET_FIELDS: [&str; 3] = ["secret", "secret_b", "secrets"];
const DEFAULT_LAYERS: i64 = 30;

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
    tokens: TokenFields,
    normalizer: Normalizer,
    calibration: Option<Calibration>,

    tokenizer: Option<Arc<TokenizerFile>>,
    attachment: Option<Attachment>,
}

/// TOML's integers are too narrow for some secrets, so all are kept as text.
fn quote_integers(value: &mut toml::Value) {
    match value {
        toml::Value::Integer(number) => *value = number.to_string().into(),
        toml::Value::Array(values) => values.iter_mut().for_each(quote_integers),
        _ => {}
    }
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
        if let Some(name) = SECRET_FIELDS
            .iter()
            .find(|name| fields.contains_key(**name))
        {
            return Err(invalid(name, "left out when generating a key"));
        }
        if scheme.is_synthid() {
            let layers = fields.remove("layers").unwrap_or(DEFAULT_LAYERS.into());
            let layers = layers
                .as_integer()
                .filter(|it| (1..=MAX_LAYERS as i64).contains(it));
            let layers =
                layers.ok_or_else(|| invalid("layers", format_args!("from 1 to {MAX_LAYERS}")))?;
            let secrets: Result<Vec<_>> = (0..layers).map(|_| scheme.random_secret()).collect();
            fields.insert("secrets".into(), secrets?.into());
        } else {
            fields.insert("secret".into(), scheme.random_secret()?.into());
        }
        let key = Self::from_fields(fields.clone())?;
        match &key.keying {
            Keying::Peer(peer) if peer.loses_lists() => {
                fields.remove("secret");
                Self::generate(fields)
            }
            _ => Ok(key),
        }
    }

    /// The key with these fields. It reads any band table or lexicon that they name, but has no tokenizer
    /// until [`Key::with_tokenizer`].
    pub fn from_fields(fields: Table) -> Result<Self> {
        Self::read(fields, Source::Folder(Path::new("")))
    }

    /// The key with these fields and this [`attachment`](Self::attachment). No file is read.
    pub fn from_parts(fields: Table, attachment: &[u8]) -> Result<Self> {
        Self::read(fields, Source::Memory(attachment))
    }

    fn read(mut table: Table, source: Source<'_>) -> Result<Self> {
        for name in SECRET_FIELDS.into_iter().chain(["table_seed"]) {
            table.get_mut(name).map(quote_integers);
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
        let secret = match scheme.is_synthid() {
            true => String::new(),
            false => fields.required("secret", "there is no default; `wmrs keygen` makes one")?,
        };

        let (attachment, keying, tokens) = match scheme {
            SchemeName::Lexical => {
                let secret = native_secret(secret.trim())?;
                let (attachment, lexical) = wording::read(&mut fields, source, &secret)?;
                (
                    Some(attachment),
                    Keying::Lexical(lexical.into()),
                    TokenFields::default(),
                )
            }
            _ => TokenFields::read(&mut fields, source, scheme, secret.trim())?,
        };
        let normalizer = fields
            .or("normalizer", scheme.default_normalizer().to_owned())?
            .parse();
        let normalizer = normalizer.map_err(|_| invalid("normalizer", Normalizer::SYNTAX))?;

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
            tokens,
            normalizer,
            tokenizer: None,
            attachment,
        })
    }

    /// This key, able to read text through `file`.
    ///
    /// A key with no fingerprint yet records the file's, along with its special tokens and size.
    /// Otherwise the file is only parsed, and compared with the fingerprint, once text needs it.
    pub fn with_tokenizer(self, file: Arc<TokenizerFile>) -> Result<Self> {
        let file = file.shared();
        let key = match self.tokens.tokenizer_fingerprint {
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
        let size = self.tokens.vocabulary.size.unwrap_or(tokenizer.id_bound());
        let mut special_ids = tokenizer.special_ids(size)?;
        special_ids.extend((0..MAX_VOCAB_SIZE).filter(|&id| self.tokens.vocabulary.is_special(id)));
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
            return Err(Error::Tokenizer(match &self.tokens.tokenizer_name {
                Some(name) => {
                    format!("the key's tokenizer `{name}` is missing; put it beside the key file")
                }
                None => {
                    "this key has no tokenizer, so it only reads token ids; make it with one".into()
                }
            }));
        };
        if self.tokens.tokenizer_fingerprint.as_deref() != Some(file.fingerprint()) {
            return Err(Error::Tokenizer(format!(
                "`{}` is not the tokenizer that this key was made for: its fingerprint differs. \
                 Restore the tokenizer.json that was saved with the key",
                self.tokens.tokenizer_name.as_deref().unwrap_or("this")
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
        self.tokens
            .tokenizer_name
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
        fields.retain(|name, _| !SECRET_FIELDS.contains(&name));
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

    /// The green share of the vocabulary; 0 for a scheme with no green list.
    pub fn gamma(&self) -> f64 {
        self.tokens.gamma
    }

    /// What marking adds to green logits.
    pub fn delta(&self) -> f64 {
        self.tokens.delta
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
        self.tokens.tokenizer_fingerprint == other.tokens.tokenizer_fingerprint
    }

    pub(crate) fn require_lexical(&self) -> Result<&Arc<Lexical>> {
        match &self.keying {
            Keying::Lexical(lexical) => Ok(lexical),
            _ => Err(self.not_lexical()),
        }
    }

    pub(crate) fn not_lexical(&self) -> Error {
        Error::Invalid(format!(
            "this needs a key made with `--scheme lexical`, and not a {} key",
            self.scheme
        ))
    }

    pub(crate) fn calibration(&self) -> Option<Calibration> {
        self.calibration
    }

    pub(crate) fn keying(&self) -> &Keying {
        &self.keying
    }

    pub(crate) fn vocabulary(&self) -> &Vocabulary {
        &self.tokens.vocabulary
    }

    pub(crate) fn bos_id(&self) -> Option<u32> {
        self.tokens.bos_id
    }
}
