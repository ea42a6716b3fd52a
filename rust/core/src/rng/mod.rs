//! PyTorch's seeded `randperm`, rebuilt bit for bit for both of its generators.
//!
//! A peer's green list is the start of such a permutation. Beside whole permutations, each module
//! answers "is this token among the first k?" far faster than by shuffling.

pub(crate) mod cpu;
pub(crate) mod cuda;
mod mt19937;
mod philox;

pub use cuda::{Gpu, TorchEra};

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
}

#[cfg(test)]
pub(crate) fn bit(bits: &[u8], index: u32) -> bool {
    bits[index as usize / 8] >> (index % 8) & 1 == 1
}
