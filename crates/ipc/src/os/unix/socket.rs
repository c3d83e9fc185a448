//! A stream of bytes between two processes, which can also carry a slot.

use std::fs::File;
use std::io::{self, ErrorKind, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::time::Instant;

use rustix::event::PollFlags;
use rustix::io::{Errno, FdFlags};
use rustix::net::{self, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags};
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags};

use super::descriptors::{above_standard, wait};
use super::memory::SharedMemory;

/// Writing to a dead worker must not raise SIGPIPE in the host. On macOS a socket option does this.
#[cfg(not(target_os = "macos"))]
const NO_SIGNAL: SendFlags = SendFlags::NOSIGNAL;
#[cfg(target_os = "macos")]
const NO_SIGNAL: SendFlags = SendFlags::empty();

/// One end of a stream. It never blocks past a deadline.
pub struct Socket(pub(super) OwnedFd);

impl Socket {
    /// Two connected ends.
    pub fn pair() -> io::Result<(Self, Self)> {
        let prepare = |end: UnixStream| {
            end.set_nonblocking(true)?;
            #[cfg(target_os = "macos")]
            net::sockopt::set_socket_nosigpipe(&end, true)?;
            above_standard(end).map(Self)
        };
        let (near, far) = UnixStream::pair()?;
        Ok((prepare(near)?, prepare(far)?))
    }

    pub(crate) fn write_all(&self, mut bytes: &[u8], deadline: Option<Instant>) -> io::Result<()> {
        while !bytes.is_empty() {
            bytes = &bytes[self.when_ready(PollFlags::OUT, deadline, || net::send(&self.0, bytes, NO_SIGNAL))?..];
        }
        Ok(())
    }

    pub(crate) fn read_exact(&self, mut bytes: &mut [u8], deadline: Option<Instant>) -> io::Result<()> {
        while !bytes.is_empty() {
            match self.when_ready(PollFlags::IN, deadline, || net::recv(&self.0, &mut *bytes, RecvFlags::empty()))? {
                (0, _) => return Err(ErrorKind::UnexpectedEof.into()),
                (received, _) => bytes = &mut bytes[received..],
            }
        }
        Ok(())
    }

    /// Hands a slot's socket and memory to the worker at the other end.
    pub fn send_slot(&self, socket: &Socket, memory: File, deadline: Option<Instant>) -> io::Result<()> {
        let descriptors = [socket.0.as_fd(), memory.as_fd()];
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        control.push(SendAncillaryMessage::ScmRights(&descriptors));
        let send = || net::sendmsg(&self.0, &[IoSlice::new(&[0])], &mut control, NO_SIGNAL);
        self.when_ready(PollFlags::OUT, deadline, send).map(drop)
    }

    /// Takes what [`Self::send_slot`] sent.
    pub fn receive_slot(&self) -> io::Result<(Socket, SharedMemory)> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let receive = || net::recvmsg(&self.0, &mut [IoSliceMut::new(&mut [0])], &mut control, RecvFlags::empty());
        self.when_ready(PollFlags::IN, None, receive)?;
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

    fn when_ready<T>(
        &self,
        event: PollFlags,
        deadline: Option<Instant>,
        mut attempt: impl FnMut() -> rustix::io::Result<T>,
    ) -> io::Result<T> {
        loop {
            match attempt() {
                Err(Errno::AGAIN | Errno::INTR) => wait(&self.0, event, deadline)?,
                result => return Ok(result?),
            }
        }
    }
}
