//! Memory for the caches. They hold no lock, which a forked child could inherit closed.

use std::ops::Deref;
use std::sync::atomic::AtomicU64;

use memmap2::{MmapOptions, MmapRaw};

/// Zeroed atomic words that take up no memory until they are written.
pub(super) struct Words(MmapRaw);

impl Words {
    /// `None` if the system has no room, in which case callers do without the cache.
    pub(super) fn zeroed(count: usize) -> Option<Self> {
        let map = MmapOptions::new().len(count.max(1) * 8).map_anon().ok()?;
        Some(Self(map.into()))
    }

    /// Asks for huge pages: reading bits at random is otherwise bound by page-table walks.
    pub(super) fn prefer_huge_pages(&self) {
        #[cfg(target_os = "linux")]
        let _ = self.0.advise(memmap2::Advice::HugePage);
    }
}

impl Deref for Words {
    type Target = [AtomicU64];

    #[inline]
    fn deref(&self) -> &[AtomicU64] {
        // SAFETY: the mapping is page-aligned, zeroed, lives as long as `self`, and is only ever
        // reached through these atomics.
        unsafe { std::slice::from_raw_parts(self.0.as_ptr().cast(), self.0.len() / 8) }
    }
}
