//! The green lists of lm-watermarking, transformers, TGI and MarkLLM: one end of a seeded `randperm`.

use super::cpu_lists::CpuLists;
use super::cuda_lists::CudaLists;
use super::seeding::{Dialect, Prf, Seeder};
use crate::rng::Device;
use crate::schemes::{GreenList, Windows};
use crate::simd::vectorized;

/// With this many, a text built for one guess at a seed meets it under fewer than 1 in 10^5 keys.
const FEWEST_SECRET_BITS: u32 = 18;

const FEW_LISTS: u32 = 4096;

/// The number of multiples of `secret` modulo `vocab_size`.
fn lists_of(secret: i128, vocab_size: u32) -> u32 {
    let (mut divisor, mut rest) = (vocab_size, secret.rem_euclid(vocab_size.into()) as u32);
    while rest > 0 {
        (divisor, rest) = (rest, divisor % rest);
    }
    vocab_size / divisor
}

/// The most pairs that the lists are asked about at once.
pub(super) const BATCH: usize = crate::rng::cuda::CHUNK;

#[derive(Clone, PartialEq)]
pub(crate) struct PeerSettings {
    pub(crate) secret: i128,
    pub(crate) prf: Prf,
    pub(crate) dialect: Dialect,
    pub(crate) context_width: usize,
    /// Whether a token is the last of the tokens that seed its own list.
    pub(crate) self_salt: bool,
    pub(crate) device: Device,
    pub(crate) vocab_size: u32,
    pub(crate) green_size: u32,
    /// Whether the list is the permutation's start, and not its end.
    pub(crate) select_green_tokens: bool,
}

impl PeerSettings {
    /// Whether a secret that is prime to the vocabulary's size would have more lists.
    pub(crate) fn loses_lists(&self) -> bool {
        self.seeds_with_secret_mod_size()
            && lists_of(self.secret, self.vocab_size) < self.vocab_size
    }

    fn seeds_with_secret_mod_size(&self) -> bool {
        matches!(self.dialect, Dialect::MarkLlm(_)) && !self.self_salt
    }
}

/// Membership in the first k entries of each seed's permutation.
enum Prefixes {
    Cpu(CpuLists),
    Cuda(CudaLists),
}

pub(crate) struct Peer {
    settings: PeerSettings,
    seeder: Seeder,
    /// The bits of a seed that the generator reads.
    seed_mask: u64,
    /// A seed with none of these bits set has too few values over all keys.
    keyed_bits: u64,
    unkeyed_seed: u64,
    prefixes: Prefixes,
}

impl Peer {
    pub(crate) fn new(settings: &PeerSettings, cache_bytes: usize) -> Self {
        let &PeerSettings {
            vocab_size: n,
            green_size,
            device,
            ..
        } = settings;
        let k = if settings.select_green_tokens {
            green_size
        } else {
            n - green_size
        };
        let one_token_seeds = settings.context_width == 1
            || settings.dialect == Dialect::Lefthash
            || settings.seeds_with_secret_mod_size();
        let (prefixes, seed_mask) = match device {
            Device::Cpu => (
                Prefixes::Cpu(CpuLists::new(n, k, one_token_seeds, cache_bytes)),
                u32::MAX.into(),
            ),
            Device::Cuda(gpu) => (
                Prefixes::Cuda(CudaLists::new(gpu, n, k, one_token_seeds, cache_bytes)),
                u64::MAX,
            ),
        };
        let seeder = Seeder::new(settings);
        // Seeds are products with the secret, and each factor of two pushes one of its bits out.
        let seed_bits = if settings.prf == Prf::Noncomm {
            32
        } else {
            seed_mask.count_ones()
        };
        let unkeyed_seed = seeder.unkeyed_seed(settings.context_width).unwrap_or(0) & seed_mask;
        let most_zeros = seed_bits - FEWEST_SECRET_BITS + settings.secret.trailing_zeros();
        Self {
            settings: settings.clone(),
            seeder,
            seed_mask,
            keyed_bits: u64::MAX >> (63 - most_zeros.min(63)),
            unkeyed_seed,
            prefixes,
        }
    }
}

impl Windows for Peer {
    fn context(&self) -> usize {
        self.settings.context_width - usize::from(self.settings.self_salt)
    }

    fn seeds(&self, ids: &[u32], seeds: &mut Vec<u64>) {
        seeds.clear();
        if ids.len() > self.context() {
            let seeding = &ids[..ids.len() - usize::from(!self.settings.self_salt)];
            self.seeder
                .extend(seeding, self.settings.context_width, seeds);
            vectorized!(_ => seeds.iter_mut().for_each(|seed| *seed &= self.seed_mask));
        }
    }

    fn keep_keyed(&self, seeds: &[u64], flags: &mut [u8]) {
        vectorized!(_ => for (flag, &seed) in flags.iter_mut().zip(seeds) {
            *flag &= u8::from((seed & self.keyed_bits != 0) & (seed != self.unkeyed_seed));
        });
    }
}

impl GreenList for Peer {
    fn keep_green(&self, seeds: &[u64], tokens: &[u32], green: &mut [u8]) {
        let (flip, n) = (
            u8::from(!self.settings.select_green_tokens),
            self.settings.vocab_size,
        );
        let batches = seeds.chunks(BATCH).zip(tokens.chunks(BATCH));
        for ((seeds, tokens), green) in batches.zip(green.chunks_mut(BATCH)) {
            // A special token may lie past the vocabulary, and is then on no list.
            vectorized!(_ => green.iter_mut().zip(tokens).for_each(|(green, &token)| *green &= u8::from(token < n)));
            let found = match &self.prefixes {
                Prefixes::Cpu(lists) => lists.contain(seeds, tokens, green),
                Prefixes::Cuda(lists) => lists.contain(seeds, tokens, green),
            };
            green
                .iter_mut()
                .zip(found)
                .for_each(|(green, found)| *green &= found ^ flip);
        }
    }

    fn has_few_lists(&self) -> bool {
        // MarkLLM's seeds are multiples of the secret, and those may soon wrap around to 0.
        let PeerSettings {
            secret, vocab_size, ..
        } = self.settings;
        let wraps = || lists_of(secret, vocab_size) <= FEW_LISTS;
        self.context() == 0 || (self.settings.seeds_with_secret_mod_size() && wraps())
    }

    fn public_lists(&self) -> Option<u32> {
        self.seeder.public_seeds(self.settings.context_width)
    }

    fn mask(&self, seed: u64, bits: &mut [u8]) {
        match &self.prefixes {
            Prefixes::Cpu(lists) => lists.bits(seed, bits),
            Prefixes::Cuda(lists) => lists.bits(seed, bits),
        }
        if !self.settings.select_green_tokens {
            bits.iter_mut().for_each(|byte| *byte = !*byte);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rng::{Gpu, TorchEra, bit};

    /// Two threads share each cache, which ranges from absent through too small to ample.
    #[test]
    fn caches_never_change_an_answer() {
        let gpu = Gpu {
            threads: 512,
            torch: TorchEra::Current,
        };
        let devices = [Device::Cpu, Device::Cuda(gpu)];
        for (device, context_width) in devices
            .into_iter()
            .flat_map(|device| [(device, 1), (device, 2)])
        {
            let settings = PeerSettings {
                secret: 15485863,
                prf: Prf::Additive,
                dialect: Dialect::Extended,
                context_width,
                self_salt: false,
                device,
                vocab_size: 1001,
                green_size: 250,
                select_green_tokens: false,
            };
            let lists: Vec<_> = (0..300)
                .map(|seed| device.permutation(seed, 1001))
                .collect();
            for cache_bytes in [0, 1000, 20_000, (12 << 20) + 20_000, 1 << 30] {
                let scheme = Peer::new(&settings, cache_bytes);
                let check = |random_seed| {
                    let mut random = fastrand::Rng::with_seed(random_seed);
                    for _ in 0..20 {
                        let seeds: Vec<u64> = (0..500).map(|_| random.u64(..300)).collect();
                        let tokens: Vec<u32> = (0..500).map(|_| random.u32(..1100)).collect();
                        let (mut green, mut bits) = ([1; 500], [0; 126]);
                        scheme.keep_green(&seeds, &tokens, &mut green);
                        let expected = |seed, token| lists[seed as usize][751..].contains(&token);
                        for at in 0..500 {
                            assert_eq!(green[at], u8::from(expected(seeds[at], tokens[at])));
                        }
                        scheme.mask(seeds[0], &mut bits);
                        assert!((0..1001).all(|t| bit(&bits, t) == expected(seeds[0], t)));
                    }
                };
                std::thread::scope(|scope| {
                    scope.spawn(|| check(1));
                    check(2);
                });
            }
        }
    }
}
