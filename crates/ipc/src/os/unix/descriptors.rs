//! Rules for every descriptor that is opened in the host.

use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::process::{Resource, getrlimit};

/// macOS takes a wait as 32 bits of milliseconds.
const LONGEST_POLL: Duration = Duration::from_secs(3600);

/// Moves a new descriptor off 0, 1 and 2. A host may have closed those, and still write its messages to them.
pub fn above_standard(descriptor: impl Into<OwnedFd>) -> io::Result<OwnedFd> {
    let descriptor = descriptor.into();
    if descriptor.as_raw_fd() > 2 { Ok(descriptor) } else { Ok(rustix::io::fcntl_dupfd_cloexec(descriptor, 3)?) }
}

/// Must pass before any file grows to `bytes`, even one in memory: past the limit, SIGXFSZ would end the host.
pub fn check_file_size(bytes: u64) -> io::Result<()> {
    match getrlimit(Resource::Fsize).current {
        Some(limit) if bytes > limit => Err(io::Error::new(
            ErrorKind::FileTooLarge,
            format!("{bytes} bytes are more than the file size limit (ulimit -f) of {limit}"),
        )),
        _ => Ok(()),
    }
}

/// Returns when `descriptor` may be ready, or fails at the deadline.
pub fn wait(descriptor: &impl AsFd, event: PollFlags, deadline: Option<Instant>) -> io::Result<()> {
    let left = deadline.map(|at| at.saturating_duration_since(Instant::now()));
    let timeout = left.and_then(|left| Timespec::try_from(left.min(LONGEST_POLL)).ok());
    match poll(&mut [PollFd::new(descriptor, event)], timeout.as_ref()) {
        Ok(0) if left <= Some(LONGEST_POLL) => Err(ErrorKind::TimedOut.into()),
        Ok(_) | Err(Errno::INTR) => Ok(()),
        Err(error) => Err(error.into()),
    }
}
