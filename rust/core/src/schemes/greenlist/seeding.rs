//! How the peers turn a few tokens into a seed for torch's generator. Their overflows are part of
//! the definition: tensors wrap at 64 bits, and Python's integers never do.

use std::borrow::Cow;

use once_cell::race::OnceBox;

use super::PeerSettings;
use crate::limits::MAX_VOCAB_SIZE;
use crate::rng::Device;
use crate::simd::vectorized;

const TABLE_SIZE: u32 = 1_000_003;
const FIXED_TABLE_SEED: u64 = 2_971_215_073;

/// The seed functions. Those that a key can name are spelt as in lm-watermarking.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Prf {
    Additive,
    Multiplicative,
    Minfunc,
    Position,
    Skipgram,
    AnchoredSkipgram,
    SimpleSkip,
    Minhash,
    AnchoredMinhash,
    Minskipgram,
    Noncomm,
}

/// What sets a peer apart from lm-watermarking's extended scheme with the same [`Prf`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Dialect {
    Extended,
    /// The product of secret and token is the seed, unfolded.
    Simple,
    /// Only the last token counts, however wide the context.
    Lefthash,
    /// The hash table is drawn from the secret, on the model's device.
    Selfhash,
    /// The context gives an entry of a permutation of the vocabulary, and seeds lie below its size.
    MarkLlm(FScheme),
}

/// How MarkLLM reduces a context to one entry.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum FScheme {
    Time,
    Additive,
    Skip,
    Min,
}

pub(super) struct Seeder {
    prf: Prf,
    dialect: Dialect,
    secret: i128,
    self_salt: bool,
    table: Cow<'static, [u32]>,
}

/// `value` mod (2^64 - 1).
#[inline(always)]
fn fold(value: i128) -> u64 {
    let size = value.unsigned_abs();
    let (sum, carry) = (size as u64).overflowing_add((size >> 64) as u64);
    let folded = sum + u64::from(carry);
    let folded = if value < 0 { !folded } else { folded };
    if folded == u64::MAX { 0 } else { folded }
}

impl Seeder {
    pub(super) fn new(settings: &PeerSettings) -> Self {
        let &PeerSettings {
            prf,
            dialect,
            secret,
            self_salt,
            device,
            ..
        } = settings;
        static FIXED_TABLE: OnceBox<Vec<u32>> = OnceBox::new();
        let table = match (prf, dialect) {
            (_, Dialect::MarkLlm(_)) => device
                .permutation(secret as u64, settings.vocab_size)
                .into(),
            (Prf::Additive | Prf::Multiplicative | Prf::Minfunc | Prf::Position, _) => {
                Cow::default()
            }
            (_, Dialect::Selfhash) => device.permutation(secret as u64, TABLE_SIZE).into(),
            _ => FIXED_TABLE
                .get_or_init(|| Device::Cpu.permutation(FIXED_TABLE_SEED, TABLE_SIZE).into())
                .into(),
        };
        Self {
            prf,
            dialect,
            secret,
            self_salt,
            table,
        }
    }

    #[inline(always)]
    fn hash(&self, value: i64) -> i64 {
        i64::from(self.table[value.rem_euclid(TABLE_SIZE.into()) as usize]) + 1
    }

    /// Whether the secret only enters through the fixed table, as its product with a token.
    fn hashes_secret(&self) -> bool {
        use Prf::*;
        matches!(
            self.prf,
            Skipgram | AnchoredSkipgram | SimpleSkip | Minhash | Minskipgram
        )
    }

    /// The seed of `width` tokens that no secret can change, other than 0.
    pub(super) fn unkeyed_seed(&self, width: usize) -> Option<u64> {
        // The product with token 0 has lost the secret.
        self.hashes_secret().then(|| self.seed(&vec![0; width]))
    }

    /// Among how many seeds, in effect, a text can confine all keys, if that is a table's worth.
    pub(super) fn public_seeds(&self, width: usize) -> Option<u32> {
        match self.dialect {
            Dialect::MarkLlm(_) => Some(self.table.len() as u32),
            // The least of several entries lies at the table's low end.
            _ => self.hashes_secret().then_some(TABLE_SIZE / width as u32),
        }
    }

    /// Appends the seed of each run of `width` tokens.
    pub(super) fn extend(&self, ids: &[u32], width: usize, seeds: &mut Vec<u64>) {
        let last_tokens = ids[width - 1..].iter();
        let unsigned = self.secret as u64;
        let never_folds = self.secret > 0 && unsigned < u64::MAX / u64::from(MAX_VOCAB_SIZE);
        match self.dialect {
            Dialect::Simple | Dialect::Lefthash
                if self.dialect == Dialect::Simple || never_folds =>
            {
                vectorized!(_ => seeds.extend(last_tokens.map(|&id| unsigned.wrapping_mul(id.into()))));
            }
            Dialect::Lefthash if self.secret > 0 => {
                seeds.extend(last_tokens.map(|&id| fold(i128::from(unsigned) * i128::from(id))));
            }
            Dialect::Lefthash => {
                seeds.extend(last_tokens.map(|&id| fold(self.secret * i128::from(id))));
            }
            Dialect::MarkLlm(f) => {
                let factor = self.secret.rem_euclid(self.table.len() as i128) as u64;
                seeds.extend(
                    ids.windows(width)
                        .map(|tokens| self.markllm_seed(f, factor, tokens)),
                );
            }
            _ => seeds.extend(ids.windows(width).map(|tokens| self.seed(tokens))),
        }
    }

    fn markllm_seed(&self, f: FScheme, secret: u64, tokens: &[u32]) -> u64 {
        let size = self.table.len() as u64;
        let entry = |index: u64| u64::from(self.table[(index % size) as usize]);
        let (context, own) = tokens.split_at(tokens.len() - usize::from(self.self_salt));
        let ids = context.iter().map(|&id| u64::from(id));
        let reduced = match f {
            FScheme::Time => entry(ids.fold(1, |product, id| product * id % size)),
            FScheme::Additive => entry(ids.sum()),
            FScheme::Skip => entry(context[0].into()),
            FScheme::Min => ids.map(entry).fold(u64::MAX, u64::min),
        };
        reduced * own.first().map_or(secret, |&id| entry(id.into())) % size
    }

    #[inline(always)]
    fn seed(&self, tokens: &[u32]) -> u64 {
        let wrapped_secret = self.secret as i64;
        let times_secret = |value: i64| self.secret * i128::from(value);
        let salted = |token: i64| self.hash(wrapped_secret.wrapping_mul(token));
        let (first, last) = (i64::from(tokens[0]), i64::from(tokens[tokens.len() - 1]));
        let tokens = tokens.iter().map(|&token| i64::from(token));
        fold(match self.prf {
            Prf::Additive => times_secret(tokens.sum()),
            Prf::Multiplicative => times_secret(tokens.fold(1, i64::wrapping_mul)),
            Prf::Minfunc => times_secret(tokens.fold(first, i64::min)),
            Prf::Position => {
                let weighted = tokens.zip(1..).map(|(token, place)| token * place);
                wrapped_secret.wrapping_mul(weighted.sum()).into()
            }
            Prf::Skipgram => salted(first).into(),
            Prf::AnchoredSkipgram => (salted(first) * salted(last)).into(),
            Prf::SimpleSkip => tokens
                .step_by(2)
                .map(salted)
                .fold(1, i64::wrapping_mul)
                .into(),
            Prf::Minhash => tokens.map(salted).fold(i64::MAX, i64::min).into(),
            Prf::AnchoredMinhash => {
                let anchor = wrapped_secret.wrapping_mul(self.hash(last));
                let products = tokens.map(|token| anchor.wrapping_mul(self.hash(token)));
                products.fold(i64::MAX, i64::min).into()
            }
            Prf::Minskipgram => {
                // Hashes are positive, so the least product is that of the two least.
                let keep_two = |(least, next): (i64, i64), hash: i64| {
                    (least.min(hash), next.min(least.max(hash)))
                };
                let (least, next) = tokens.map(salted).fold((i64::MAX, i64::MAX), keep_two);
                i128::from(least) * i128::from(next)
            }
            Prf::Noncomm => {
                let step = |key: i64, token| {
                    key.wrapping_mul(self.hash(key.wrapping_mul(token))) & 0xffff_ffff
                };
                tokens.fold(wrapped_secret, step).into()
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::fold;

    #[test]
    fn fold_is_the_non_negative_remainder() {
        let modulus = i128::from(u64::MAX);
        let mut random = fastrand::Rng::with_seed(3);
        let edges = [
            0,
            1,
            modulus - 1,
            modulus,
            modulus + 1,
            2 * modulus,
            i128::MAX,
        ];
        let values = (0..2000).map(|_| random.i128(0..) >> random.u32(..127));
        for value in values.chain(edges).flat_map(|value| [value, -value]) {
            assert_eq!(
                i128::from(fold(value)),
                value.rem_euclid(modulus),
                "{value}"
            );
        }
    }
}
