//! Memory that two processes share.

use std::fs::File;
use std::io;
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::path::PathBuf;
use std::ptr::{NonNull, null};

use windows_sys::Win32::Foundation::INVALID_HANDLE_VALUE;
use windows_sys::Win32::System::Memory::{
    CreateFileMappingW, FILE_MAP_WRITE, MEMORY_MAPPED_VIEW_ADDRESS, MapViewOfFile, PAGE_READWRITE, UnmapViewOfFile,
};

use super::handles::own;

/// Always fails, since Windows starts a program only from a file.
pub fn memory_executable(_image: &[u8]) -> io::Result<(File, PathBuf)> {
    Err(io::ErrorKind::Unsupported.into())
}

/// What another process needs to map a [`SharedMemory`].
pub struct Section {
    pub(super) handle: OwnedHandle,
    pub(super) words: usize,
}

/// Zeroed words with no name.
pub struct SharedMemory {
    view: NonNull<u32>,
    words: usize,
}

// SAFETY: a view belongs to no thread.
unsafe impl Send for SharedMemory {}
// SAFETY: the words are reached only through `&mut self`.
unsafe impl Sync for SharedMemory {}

impl SharedMemory {
    /// Also returns the section for [`Socket::send_slot`](super::Socket::send_slot).
    pub fn new(words: usize) -> io::Result<(Self, Section)> {
        let bytes = words as u64 * 4;
        let (high, low) = ((bytes >> 32) as u32, bytes as u32);
        // SAFETY: a mapping with no file and no name is always a new one.
        let handle =
            unsafe { own(CreateFileMappingW(INVALID_HANDLE_VALUE, null(), PAGE_READWRITE, high, low, null())) }?;
        let section = Section { handle, words };
        Ok((Self::map(&section)?, section))
    }

    pub(super) fn map(section: &Section) -> io::Result<Self> {
        // SAFETY: the handle is open. The call fails if the section is shorter than the view.
        let view = unsafe { MapViewOfFile(section.handle.as_raw_handle(), FILE_MAP_WRITE, 0, 0, section.words * 4) };
        Ok(Self { view: NonNull::new(view.Value.cast()).ok_or_else(io::Error::last_os_error)?, words: section.words })
    }

    /// The two processes take turns: each touches the words only between receiving a message and sending the next.
    pub fn words(&mut self) -> &mut [u32] {
        // SAFETY: the view is page-aligned and lives as long as `self`. Every bit pattern is a valid u32, so a driver
        // that writes out of turn yields wrong words, which the launch's checks reject.
        unsafe { std::slice::from_raw_parts_mut(self.view.as_ptr(), self.words) }
    }
}

impl Drop for SharedMemory {
    fn drop(&mut self) {
        // SAFETY: nothing borrows the view any more.
        unsafe { UnmapViewOfFile(MEMORY_MAPPED_VIEW_ADDRESS { Value: self.view.as_ptr().cast() }) };
    }
}
