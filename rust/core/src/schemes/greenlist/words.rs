//! Memory for the caches. They hold no lock, which a forked child could inherit closed.

use std::ops::Deref;
use std::sync::atomic::AtomicU64;

use memmap2::{MmapOptions, MmapRaw};

const HUGE_PAGE: usize = 2 << 20;

/// Zeroed atomic words that take up no memory until they are written.
pub(super) struct Words {
    map: MmapRaw,
    count: usize,
}

impl Words {
    /// `None` if the system has no room, in which case callers do without the cache.
    pub(super) fn zeroed(count: usize) -> Option<Self> {
        let bytes = 8 * count;
        // Random reads are bound by page-table walks, and first writes by page faults, unless the
        // pages are huge. Linux aligns a mapping for them if its length is a multiple of theirs.
        let map = MmapOptions::new()
            .len((bytes + 1).next_multiple_of(HUGE_PAGE))
            .map_anon()
            .ok()?;
        #[cfg(target_os = "linux")]
        let _ = map.advise_range(memmap2::Advice::HugePage, 0, bytes / HUGE_PAGE * HUGE_PAGE);
        Some(Self {
            map: map.into(),
            count,
        })
    }
}

impl Deref for Words {
    type Target = [AtomicU64];

    #[inline]
    fn deref(&self) -> &[AtomicU64] {
        // SAFETY: the mapping is aligned, zeroed, long enough, lives as long as `self`, and is only ever
        // reached through these atomics.
        unsafe { std::slice::from_raw_parts(self.map.as_ptr().cast(), self.count) }
    }
}
