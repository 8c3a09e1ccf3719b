//! Zeroed buffers of hundreds of megabytes.

use memmap2::MmapMut;
use std::io;

/// `bytes` of zeros, aligned for any number type, in huge pages where the system offers them.
/// Touching that much memory in ordinary pages takes longer than parsing a table into it.
pub(crate) fn zeroed(bytes: usize) -> io::Result<MmapMut> {
    let pages = MmapMut::map_anon(bytes)?;
    #[cfg(target_os = "linux")]
    if bytes > 1 << 23 {
        // Only advice: ordinary pages serve if it is refused.
        let _ = pages.advise(memmap2::Advice::HugePage);
    }
    Ok(pages)
}
