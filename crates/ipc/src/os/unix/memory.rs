//! Files that exist only in memory: a slot's shared words, and the worker's program.

use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::path::PathBuf;

use memmap2::MmapRaw;
use rustix::shm::{self, Mode, OFlags};

use super::descriptors::{above_standard, check_file_size};

/// An executable that exists only in memory, and the path that runs it while the file is open. Linux only.
pub fn memory_executable(image: &[u8]) -> io::Result<(File, PathBuf)> {
    let mut file = anonymous_file("ufsecp-worker", image.len() as u64)?;
    file.write_all(image)?;
    let path = format!("/proc/self/fd/{}", file.as_raw_fd());
    Ok((file, path.into()))
}

/// Zeroed words with no name in any file system.
pub struct SharedMemory {
    mapping: MmapRaw,
}

impl SharedMemory {
    /// Also returns the file for [`Socket::send_slot`](super::Socket::send_slot). It is not kept, since a forked child
    /// could read keys from it.
    pub fn new(words: usize) -> io::Result<(Self, File)> {
        let bytes = words as u64 * 4;
        let file = anonymous_file("ufsecp-slot", bytes).or_else(|_| unlinked_file(bytes))?;
        Ok((Self::map(&file)?, file))
    }

    pub(super) fn map(file: &File) -> io::Result<Self> {
        let mapping = MmapRaw::map_raw(file)?;
        conceal(&mapping);
        Ok(Self { mapping })
    }

    /// The two processes take turns: each touches the words only between receiving a message and sending the next.
    pub fn words(&mut self) -> &mut [u32] {
        // SAFETY: the mapping is page-aligned and lives as long as `self`. Every bit pattern is a valid u32, so a
        // driver that writes out of turn yields wrong words, which the launch's checks reject.
        unsafe { std::slice::from_raw_parts_mut(self.mapping.as_mut_ptr().cast(), self.mapping.len() / 4) }
    }
}

#[cfg(target_os = "linux")]
fn anonymous_file(name: &str, bytes: u64) -> io::Result<File> {
    use rustix::fs::{MemfdFlags, SealFlags, fcntl_add_seals, memfd_create};
    check_file_size(bytes)?;
    let file = File::from(above_standard(memfd_create(name, MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?)?);
    file.set_len(bytes)?;
    // A worker that shrank the file would end the host with SIGBUS.
    fcntl_add_seals(&file, SealFlags::SHRINK)?;
    Ok(file)
}

#[cfg(not(target_os = "linux"))]
fn anonymous_file(_name: &str, _bytes: u64) -> io::Result<File> {
    Err(io::ErrorKind::Unsupported.into())
}

/// POSIX shared memory, whose name is removed at once. macOS allows a name of 31 bytes.
fn unlinked_file(bytes: u64) -> io::Result<File> {
    check_file_size(bytes)?;
    let name = format!("/ufsecp-slot-{:016x}", RandomState::new().hash_one(std::process::id()));
    let descriptor = shm::open(&name, OFlags::CREATE | OFlags::EXCL | OFlags::RDWR, Mode::RUSR | Mode::WUSR)?;
    shm::unlink(&name)?;
    let file = File::from(above_standard(descriptor)?);
    file.set_len(bytes)?;
    // Touching a page for which /dev/shm has no room would end the host with SIGBUS.
    #[cfg(target_os = "linux")]
    rustix::fs::fallocate(&file, rustix::fs::FallocateFlags::empty(), 0, bytes)?;
    Ok(file)
}

/// Keeps the keys out of core dumps and forked children. A kernel that refuses still gives working memory.
#[cfg(target_os = "linux")]
fn conceal(mapping: &MmapRaw) {
    for advice in [memmap2::Advice::DontDump, memmap2::Advice::DontFork] {
        mapping.advise(advice).ok();
    }
}

/// Keeps the keys out of forked children.
#[cfg(not(target_os = "linux"))]
fn conceal(mapping: &MmapRaw) {
    unsafe extern "C" {
        fn minherit(address: *mut u8, bytes: usize, inheritance: libc::c_int) -> libc::c_int;
    }
    // SAFETY: the range is the mapping's own, and nothing changes in this process.
    unsafe { minherit(mapping.as_mut_ptr(), mapping.len(), libc::VM_INHERIT_NONE) };
}
