//! Descriptor 2, for as long as it is the standard error.
//!
//! Once a host has closed it, the next file that is opened gets that number, and it may be the database.

use std::io::{self, Write};
use std::os::fd::{AsFd, BorrowedFd};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{FileType, OFlags, fcntl_getfl, fstat, tell};
use rustix::io::{FdFlags, fcntl_getfd};
use rustix::process::{Resource, getrlimit};

/// Drops what cannot be written safely. It takes no lock, which a fork could leave held.
pub struct Stderr {
    /// If there was no standard error at the start, whatever has the number later is the host's own file.
    existed: bool,
}

impl Stderr {
    pub fn find() -> Self {
        Self { existed: is_inheritable(io::stderr().as_fd()) }
    }
}

impl Write for &Stderr {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        // A private copy would close the gap between the checks and the write. But closing a copy of the database's
        // descriptor would release the process's lock on that file.
        let stderr = io::stderr();
        if self.existed && is_inheritable(stderr.as_fd()) && can_take(stderr.as_fd(), bytes.len() as u64)? {
            return Ok(rustix::io::write(stderr, bytes)?);
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A standard error came through `exec` or `dup2`, so it lacks close-on-exec. DuckDB, Python and Rust open files with it.
fn is_inheritable(descriptor: BorrowedFd) -> bool {
    fcntl_getfd(descriptor).is_ok_and(|flags| !flags.contains(FdFlags::CLOEXEC))
}

/// Whether a write would overwrite no data, and would not end the host with SIGXFSZ or SIGPIPE.
fn can_take(descriptor: BorrowedFd, bytes: u64) -> io::Result<bool> {
    let file = fstat(descriptor)?;
    if FileType::from_raw_mode(file.st_mode) != FileType::RegularFile {
        let mut polled = [PollFd::new(&descriptor, PollFlags::OUT)];
        poll(&mut polled, Some(&Timespec::default()))?;
        return Ok(!polled[0].revents().intersects(PollFlags::ERR | PollFlags::HUP));
    }
    let (flags, size) = (fcntl_getfl(descriptor)?, file.st_size as u64);
    let position = if flags.contains(OFlags::APPEND) { size } else { tell(descriptor)? };
    let overwrites_data = flags.contains(OFlags::RDWR) && position < size;
    Ok(!overwrites_data && getrlimit(Resource::Fsize).current.is_none_or(|limit| position + bytes <= limit))
}
