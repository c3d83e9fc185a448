//! Fetches the memory that a `Vec` is about to grow into.

/// Far enough to hide a read from main memory.
const AHEAD: usize = 1024;

/// A batch's memory was last used long ago or by another core, so filling it is mostly waiting for it.
pub struct Prefetcher(*const u8);

impl Prefetcher {
    /// For what follows these elements.
    #[inline]
    pub fn after<T>(filled: &[T]) -> Self {
        Self(filled.as_ptr_range().end.cast::<u8>().wrapping_add(AHEAD))
    }

    /// Call it before adding this many bytes, 64 at most.
    #[inline]
    pub fn advance(&mut self, bytes: usize) {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: a prefetch accepts any address, and every x86-64 processor has it.
        unsafe {
            std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(self.0.cast());
        }
        self.0 = self.0.wrapping_add(bytes);
    }
}
