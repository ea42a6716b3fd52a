//! The fields that each scheme adds to a key, with the defaults of the tool that it comes from.

use std::sync::Arc;

use strum::VariantNames;

use super::engines;
use super::fields::{Fields, invalid, within};
use crate::bands::BandTable;
use crate::lexical::Lexical;
use crate::limits::MAX_CONTEXT_WIDTH;
use crate::rng::{Device, Gpu, TorchEra};
use crate::schemes::greenlist::{Dialect, NativeSettings, PeerSettings, Prf};
use crate::schemes::{DlmKgw, Graded, Unigram};
use crate::{Error, Result};

/// The schemes, which display and parse as the names in key files.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, strum::Display, strum::EnumString, strum::VariantNames,
)]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum SchemeName {
    /// wmrs's own green list, on AES-256.
    Greenlist,
    /// wmrs's scheme for diffusion models.
    Bands,
    /// A choice among synonyms, for text that is already written.
    Lexical,
    /// lm-watermarking's first scheme, and TGI's.
    KgwSimple,
    /// lm-watermarking's extended scheme.
    KgwExtended,
    /// transformers' `lefthash`.
    HfLefthash,
    /// transformers' `selfhash`.
    HfSelfhash,
    /// The published green list for diffusion models.
    DlmKgw,
    /// MarkLLM's KGW.
    MarkllmKgw,
    /// MarkLLM's Unigram.
    MarkllmUnigram,
    /// SynthID-Text as transformers has it, with a table.
    SynthidHf,
    /// SynthID-Text as DeepMind and SGLang have it.
    SynthidDeepmind,
    /// vLLM's Gumbel-max.
    VllmGumbel,
    /// SGLang's Gumbel-max.
    SglangGumbel,
}

/// The secret, and all else that decides a token's colour.
#[derive(Clone)]
pub(crate) enum Keying {
    Lexical(Arc<Lexical>),
    Native(NativeSettings),
    Bands(NativeSettings, Option<Arc<BandTable>>),
    DlmKgw(DlmKgw),
    Peer(PeerSettings),
    Unigram(Arc<Unigram>),
    Graded(Arc<dyn Graded>),
}

pub(super) fn choice<T: std::str::FromStr + VariantNames>(name: &str, value: &str) -> Result<T> {
    value
        .trim()
        .to_lowercase()
        .parse()
        .map_err(|_| invalid(name, format_args!("one of {}", T::VARIANTS.join(", "))))
}

pub(super) fn random_hex<const BYTES: usize>() -> Result<String> {
    let mut bytes = [0; BYTES];
    getrandom::fill(&mut bytes).map_err(std::io::Error::other)?;
    Ok(hex::encode(bytes))
}

impl SchemeName {
    pub(super) fn default_gamma(self) -> f64 {
        match self {
            Self::KgwSimple | Self::MarkllmKgw | Self::MarkllmUnigram => 0.5,
            _ => 0.25,
        }
    }

    /// Whether it has one secret for each layer.
    pub(super) fn is_synthid(self) -> bool {
        matches!(self, Self::SynthidHf | Self::SynthidDeepmind)
    }

    /// Whether a token's score is any number, and not a whole one.
    pub fn is_gumbel(self) -> bool {
        matches!(self, Self::VllmGumbel | Self::SglangGumbel)
    }

    pub(super) fn default_delta(self) -> f64 {
        match self {
            Self::Greenlist | Self::Bands | Self::DlmKgw => 4.0,
            _ => 2.0,
        }
    }

    /// A peer key leaves lines as they are, so that its figures match the peer's own.
    pub(super) fn default_normalizer(self) -> &'static str {
        match self {
            Self::Greenlist | Self::Bands => "default,unwrap",
            _ => "default",
        }
    }

    pub(super) fn random_secret(self) -> Result<String> {
        // `kgw_simple` needs secret times token to fit 64 bits, and the others a signed tensor.
        let bits = match self {
            Self::Greenlist | Self::Bands | Self::Lexical => return random_hex::<32>(),
            Self::KgwSimple => 43,
            _ => 63,
        };
        // An even secret would give several tokens the same 32-bit seed.
        let random = getrandom::u64().map_err(std::io::Error::other)?;
        Ok((random >> (64 - bits) | 1).to_string())
    }
}

/// A decimal 64-bit integer, signed or not.
pub(super) fn integer(name: &str, digits: &str) -> Result<u64> {
    let signed = digits.trim().parse::<i64>().map(|value| value as u64);
    signed
        .or(digits.trim().parse())
        .map_err(|_| invalid(name, "a decimal 64-bit integer"))
}

fn green_size(vocab_size: u32, gamma: f64) -> Result<u32> {
    Some((f64::from(vocab_size) * gamma) as u32)
        .filter(|size| (1..vocab_size).contains(size))
        .ok_or_else(|| invalid("gamma", "large enough for at least one green token"))
}

pub(super) fn context_width(fields: &mut Fields, default: u32) -> Result<usize> {
    let width = fields.or("context_width", default)?;
    Ok(within("context_width", width, 1..=MAX_CONTEXT_WIDTH as u32)? as usize)
}

pub(super) fn device(fields: &mut Fields) -> Result<Device> {
    let cure = "say where the model ran, \"cpu\" or \"cuda\"; their random numbers are unrelated";
    match fields
        .required::<String>("device", cure)?
        .to_lowercase()
        .as_str()
    {
        "cpu" => return Ok(Device::Cpu),
        "cuda" => {}
        _ => return Err(invalid("device", "\"cpu\" or \"cuda\"")),
    }
    let cure = "green lists differ between GPU models; `wmrs keygen --gpu MODEL` sets it";
    let threads: u32 = fields.required("gpu_threads", cure)?;
    if threads == 0 || !threads.is_multiple_of(256) {
        return Err(invalid(
            "gpu_threads",
            "SMs times threads per SM, a multiple of 256",
        ));
    }
    let torch = TorchEra::of(&fields.or("torch_version", "2.7".to_owned())?)
        .ok_or_else(|| invalid("torch_version", "a release from 1.10 on, such as \"2.6\""))?;
    Ok(Device::Cuda(Gpu { threads, torch }))
}

impl Keying {
    pub(super) fn read(
        fields: &mut Fields,
        scheme: SchemeName,
        secret: &str,
        gamma: f64,
        vocab_size: Option<u32>,
        table: Option<Arc<BandTable>>,
    ) -> Result<Self> {
        let vocab_size = vocab_size.ok_or_else(|| {
            Error::Key(format!(
                "`vocab_size` is missing: the green lists of {scheme} depend on it"
            ))
        });
        let (prf, dialect, context_width, self_salt) = match scheme {
            SchemeName::Greenlist => return native(fields, secret, gamma).map(Self::Native),
            SchemeName::Bands => return Ok(Self::Bands(native(fields, secret, gamma)?, table)),
            SchemeName::DlmKgw => {
                let secret = secret
                    .parse()
                    .map_err(|_| invalid("secret", "a signed decimal 64-bit integer"))?;
                return Ok(Self::DlmKgw(DlmKgw {
                    secret,
                    context_width: context_width(fields, 1)?,
                    vocab_size: vocab_size?,
                    gamma,
                }));
            }
            SchemeName::SynthidHf | SchemeName::SynthidDeepmind => {
                return engines::synthid(fields, scheme == SchemeName::SynthidHf).map(Self::Graded);
            }
            SchemeName::VllmGumbel => return engines::vllm(fields, secret).map(Self::Graded),
            SchemeName::SglangGumbel => return engines::sglang(fields, secret).map(Self::Graded),
            SchemeName::MarkllmUnigram => {
                let (secret, size) = (integer("secret", secret)?, vocab_size?);
                let list = Unigram::new(secret, size, green_size(size, gamma)?);
                return Ok(Self::Unigram(list.into()));
            }
            SchemeName::MarkllmKgw => {
                let f = choice("f_scheme", &fields.or("f_scheme", "time".to_owned())?)?;
                let is_self = match fields.or("window_scheme", "left".to_owned())?.as_str() {
                    "left" => false,
                    "self" => true,
                    _ => return Err(invalid("window_scheme", "\"left\" or \"self\"")),
                };
                let width = context_width(fields, 1)? + usize::from(is_self);
                (Prf::Additive, Dialect::MarkLlm(f), width, is_self)
            }
            SchemeName::Lexical => unreachable!("a lexical key has no token fields"),
            SchemeName::KgwSimple => (Prf::Additive, Dialect::Simple, 1, false),
            SchemeName::HfLefthash => (
                Prf::Additive,
                Dialect::Lefthash,
                context_width(fields, 1)?,
                false,
            ),
            SchemeName::HfSelfhash => (
                Prf::AnchoredMinhash,
                Dialect::Selfhash,
                context_width(fields, 1)?,
                true,
            ),
            SchemeName::KgwExtended => {
                let prf = choice("prf", &fields.or("prf", "anchored_minhash".to_owned())?)?;
                let width = context_width(fields, 4)?;
                if prf == Prf::Minskipgram && width < 2 {
                    return Err(invalid("context_width", "at least 2 for minskipgram"));
                }
                let self_salt = fields.or("self_salt", prf == Prf::AnchoredMinhash)?;
                (prf, Dialect::Extended, width, self_salt)
            }
        };
        let select_green_tokens = match dialect {
            Dialect::Simple | Dialect::Extended => fields.or("select_green_tokens", true)?,
            _ => true,
        };

        let vocab_size = vocab_size?;
        let green_size = green_size(vocab_size, gamma)?;
        let seed_range = i128::from(i64::MIN)..=u64::MAX.into();
        let secret = secret
            .parse()
            .ok()
            .filter(|secret| *secret != 0 && seed_range.contains(secret));
        let secret =
            secret.ok_or_else(|| invalid("secret", "a non-zero decimal 64-bit integer"))?;
        if dialect == Dialect::Simple
            && !seed_range.contains(&(secret * i128::from(vocab_size - 1)))
        {
            return Err(invalid(
                "secret",
                "small enough that its product with any id fits 64 bits",
            ));
        }

        Ok(Self::Peer(PeerSettings {
            secret,
            prf,
            dialect,
            context_width,
            self_salt,
            device: device(fields)?,
            vocab_size,
            green_size,
            select_green_tokens,
        }))
    }
}

pub(super) fn native_secret(digits: &str) -> Result<[u8; 32]> {
    let mut secret = [0; 32];
    hex::decode_to_slice(digits, &mut secret)
        .map_err(|_| invalid("secret", "64 hexadecimal digits"))?;
    Ok(secret)
}

fn native(fields: &mut Fields, digits: &str, gamma: f64) -> Result<NativeSettings> {
    let secret = native_secret(digits)?;
    if gamma * 65536.0 < 1.0 {
        return Err(invalid("gamma", "at least 1/65536"));
    }
    Ok(NativeSettings {
        secret,
        context_width: context_width(fields, 2)?,
    })
}
