//! Sockets and memory that two processes share.

use std::fs::File;
use std::io::{self, ErrorKind, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::time::Instant;

use memmap2::MmapRaw;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, FdFlags};
use rustix::net::{self, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags};
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags};

/// Writing to a dead worker must not raise SIGPIPE in the host. On macOS a socket option does this.
#[cfg(not(target_os = "macos"))]
const NO_SIGNAL: SendFlags = SendFlags::NOSIGNAL;
#[cfg(target_os = "macos")]
const NO_SIGNAL: SendFlags = SendFlags::empty();

pub struct Socket(pub(super) OwnedFd);

impl Socket {
    pub fn pair() -> io::Result<(Self, Self)> {
        let (near, far) = UnixStream::pair()?;
        #[cfg(target_os = "macos")]
        net::sockopt::set_socket_nosigpipe(&near, true)?;
        Ok((Self(near.into()), Self(far.into())))
    }

    pub fn write_all(&self, mut bytes: &[u8], deadline: Option<Instant>) -> io::Result<()> {
        while !bytes.is_empty() {
            match net::send(&self.0, bytes, NO_SIGNAL | SendFlags::DONTWAIT) {
                Ok(sent) => bytes = &bytes[sent..],
                Err(Errno::AGAIN | Errno::INTR) => wait(&self.0, PollFlags::OUT, deadline)?,
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }

    pub fn read_exact(&self, mut bytes: &mut [u8], deadline: Option<Instant>) -> io::Result<()> {
        while !bytes.is_empty() {
            match net::recv(&self.0, &mut *bytes, RecvFlags::DONTWAIT) {
                Ok((0, _)) => return Err(ErrorKind::UnexpectedEof.into()),
                Ok((received, _)) => bytes = &mut bytes[received..],
                Err(Errno::AGAIN | Errno::INTR) => wait(&self.0, PollFlags::IN, deadline)?,
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }

    /// Hands a slot's socket and memory to the other end.
    pub fn send_slot(&self, socket: &Socket, memory: File) -> io::Result<()> {
        let descriptors = [socket.0.as_fd(), memory.as_fd()];
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        control.push(SendAncillaryMessage::ScmRights(&descriptors));
        rustix::io::retry_on_intr(|| net::sendmsg(&self.0, &[IoSlice::new(&[0])], &mut control, NO_SIGNAL))?;
        Ok(())
    }

    pub fn receive_slot(&self) -> io::Result<(Socket, SharedMemory)> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        rustix::io::retry_on_intr(|| {
            net::recvmsg(&self.0, &mut [IoSliceMut::new(&mut [0])], &mut control, RecvFlags::empty())
        })?;
        if let Some(RecvAncillaryMessage::ScmRights(mut descriptors)) = control.drain().next()
            && let (Some(socket), Some(memory)) = (descriptors.next(), descriptors.next())
        {
            for descriptor in [&socket, &memory] {
                rustix::io::fcntl_setfd(descriptor, FdFlags::CLOEXEC)?;
            }
            return Ok((Socket(socket), SharedMemory::map(&memory.into())?));
        }
        Err(io::Error::other("a slot came without its descriptors"))
    }
}

/// Returns when `descriptor` may be ready, or fails at the deadline.
pub(super) fn wait(descriptor: &impl AsFd, event: PollFlags, deadline: Option<Instant>) -> io::Result<()> {
    let timeout = deadline.and_then(|at| Timespec::try_from(at.saturating_duration_since(Instant::now())).ok());
    match poll(&mut [PollFd::new(descriptor, event)], timeout.as_ref()) {
        Ok(0) => Err(ErrorKind::TimedOut.into()),
        Ok(_) | Err(Errno::INTR) => Ok(()),
        Err(error) => Err(error.into()),
    }
}

/// Zeroed words with no name in any file system.
pub struct SharedMemory {
    mapping: MmapRaw,
}

impl SharedMemory {
    /// Also returns the file for [`Socket::send_slot`]. It is not kept, since a forked child could read keys from it.
    pub fn new(words: usize) -> io::Result<(Self, File)> {
        let file = anonymous_file(words as u64 * 4)?;
        Ok((Self::map(&file)?, file))
    }

    fn map(file: &File) -> io::Result<Self> {
        let mapping = MmapRaw::map_raw(file)?;
        // It holds keys. A kernel that refuses the advice still gives working memory.
        #[cfg(target_os = "linux")]
        for advice in [memmap2::Advice::DontDump, memmap2::Advice::DontFork] {
            mapping.advise(advice).ok();
        }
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
fn anonymous_file(bytes: u64) -> io::Result<File> {
    use rustix::fs::{MemfdFlags, SealFlags, fcntl_add_seals, memfd_create};
    let file = File::from(memfd_create("ufsecp-slot", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?);
    file.set_len(bytes)?;
    // A worker that shrank the file would end the host with SIGBUS.
    fcntl_add_seals(&file, SealFlags::SHRINK)?;
    Ok(file)
}

#[cfg(not(target_os = "linux"))]
fn anonymous_file(bytes: u64) -> io::Result<File> {
    use rustix::shm::{self, Mode, OFlags};
    use std::hash::{BuildHasher, RandomState};
    let name = format!("/ufsecp-{:016x}", RandomState::new().hash_one(bytes));
    let file = File::from(shm::open(&name, OFlags::CREATE | OFlags::EXCL | OFlags::RDWR, Mode::RUSR | Mode::WUSR)?);
    shm::unlink(&name)?;
    file.set_len(bytes)?;
    Ok(file)
}
