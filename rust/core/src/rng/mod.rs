//! PyTorch's seeded `randperm`, rebuilt bit for bit for both of its generators.
//!
//! A peer's green list is the start of such a permutation. Beside whole permutations, each module
//! answers "is this token among the first k?" far faster than by shuffling.

pub(crate) mod cpu;
pub(crate) mod cuda;
mod mt19937;
mod pcg64;
mod philox;

pub use cuda::{Gpu, TorchEra};
pub(crate) use pcg64::Pcg64;
pub(crate) use philox::{COUNTERS, Counters};

/// Where a torch generator runs. The two give unrelated permutations for one seed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Device {
    /// MT19937 and a Fisher-Yates shuffle.
    Cpu,
    /// Philox and a sort by random keys.
    Cuda(Gpu),
}

impl Device {
    /// `torch.randperm(n)` on this device, just after `manual_seed(seed)`.
    ///
    /// # Panics
    /// If `n` is above [`MAX_VOCAB_SIZE`](crate::limits::MAX_VOCAB_SIZE).
    pub fn permutation(self, seed: u64, n: u32) -> Vec<u32> {
        assert!(n <= crate::limits::MAX_VOCAB_SIZE);
        match self {
            Self::Cpu => cpu::permutation(seed as u32, n),
            Self::Cuda(gpu) => cuda::Shuffle::new(gpu, n).permutation(seed),
        }
    }

    /// `torch.randint(0, 2, (n,))` on this device, just after `manual_seed(seed)`.
    pub(crate) fn coins(self, seed: u64, n: u32) -> Vec<u8> {
        match self {
            Self::Cpu => cpu::coins(seed as u32, n),
            Self::Cuda(gpu) => cuda::coins(gpu, seed, n),
        }
    }
}

#[cfg(test)]
pub(crate) fn bit(bits: &[u8], index: u32) -> bool {
    bits[index as usize / 8] >> (index % 8) & 1 == 1
}
