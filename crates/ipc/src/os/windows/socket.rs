//! A stream of bytes between two processes, which can also carry a slot. It is a named pipe, since an anonymous one
//! cannot be read with a time limit.

use std::fs::OpenOptions;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, ErrorKind};
use std::os::windows::fs::OpenOptionsExt;
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::ptr::{self, null, null_mut};
use std::time::Instant;

use windows_sys::Win32::Foundation::{DUPLICATE_SAME_ACCESS, DuplicateHandle, ERROR_IO_PENDING, HANDLE};
use windows_sys::Win32::Foundation::{WAIT_OBJECT_0, WAIT_TIMEOUT};
use windows_sys::Win32::Storage::FileSystem::{
    FILE_FLAG_FIRST_PIPE_INSTANCE, FILE_FLAG_OVERLAPPED, PIPE_ACCESS_DUPLEX,
};
use windows_sys::Win32::Storage::FileSystem::{ReadFile, WriteFile};
use windows_sys::Win32::System::IO::{CancelIoEx, GetOverlappedResult, OVERLAPPED};
use windows_sys::Win32::System::Pipes::{CreateNamedPipeW, PIPE_REJECT_REMOTE_CLIENTS};
use windows_sys::Win32::System::Threading::{CreateEventW, GetCurrentProcess, INFINITE, WaitForMultipleObjects};
use windows_sys::core::BOOL;

use super::handles::{check, own, wide};
use super::memory::{Section, SharedMemory};

/// The pipe's buffer in each direction, and the most that one call moves.
const BUFFER_BYTES: usize = 64 << 10;

/// One end of a stream. It never blocks past a deadline.
pub struct Socket {
    pub(super) pipe: OwnedHandle,
    /// The worker's process, on the host's end of a control socket.
    pub(super) peer: Option<OwnedHandle>,
}

impl Socket {
    /// Two connected ends.
    pub fn pair() -> io::Result<(Self, Self)> {
        let host = std::process::id();
        let name = format!(r"\\.\pipe\ufsecp-{host}-{:016x}", RandomState::new().hash_one(host));
        let (mode, size) =
            (PIPE_ACCESS_DUPLEX | FILE_FLAG_OVERLAPPED | FILE_FLAG_FIRST_PIPE_INSTANCE, BUFFER_BYTES as u32);
        // SAFETY: the name ends in a NUL, and the handle is new.
        let near = unsafe {
            own(CreateNamedPipeW(wide(&name).as_ptr(), mode, PIPE_REJECT_REMOTE_CLIENTS, 1, size, size, 0, null()))
        }?;
        // The pipe takes one client, so this fails if anyone else connected first, and nobody can connect later.
        let far = OpenOptions::new().read(true).write(true).custom_flags(FILE_FLAG_OVERLAPPED).open(name)?;
        Ok((Self { pipe: near, peer: None }, Self { pipe: far.into(), peer: None }))
    }

    pub(crate) fn write_all(&self, mut bytes: &[u8], deadline: Option<Instant>) -> io::Result<()> {
        while !bytes.is_empty() {
            let (from, length) = (bytes.as_ptr(), bytes.len().min(BUFFER_BYTES) as u32);
            // SAFETY: the bytes outlive `transfer`, which returns only when the write is over.
            let write = |pipe, state| unsafe { WriteFile(pipe, from, length, null_mut(), state) };
            bytes = &bytes[self.transfer(write, deadline)?..];
        }
        Ok(())
    }

    pub(crate) fn read_exact(&self, mut bytes: &mut [u8], deadline: Option<Instant>) -> io::Result<()> {
        while !bytes.is_empty() {
            let (to, length) = (bytes.as_mut_ptr(), bytes.len().min(BUFFER_BYTES) as u32);
            // SAFETY: the bytes outlive `transfer`, which returns only when the read is over.
            let read = |pipe, state| unsafe { ReadFile(pipe, to, length, null_mut(), state) };
            bytes = &mut bytes[self.transfer(read, deadline)?..];
        }
        Ok(())
    }

    /// Hands a slot's socket and memory to the worker at the other end.
    pub fn send_slot(&self, socket: &Socket, memory: Section, deadline: Option<Instant>) -> io::Result<()> {
        let worker = self.peer.as_ref().ok_or(ErrorKind::NotConnected)?.as_raw_handle();
        let copy = |handle: &OwnedHandle| {
            let (handle, mut copy) = (handle.as_raw_handle(), null_mut());
            // SAFETY: both handles are open, and the copy means nothing in this process.
            check(unsafe {
                DuplicateHandle(GetCurrentProcess(), handle, worker, &mut copy, 0, 0, DUPLICATE_SAME_ACCESS)
            })
            .map(|()| copy.addr())
        };
        self.write_all(&borsh::to_vec(&[copy(&socket.pipe)?, copy(&memory.handle)?, memory.words])?, deadline)
    }

    /// Takes what [`Self::send_slot`] sent.
    pub fn receive_slot(&self) -> io::Result<(Socket, SharedMemory)> {
        let mut bytes = [0; size_of::<[u64; 3]>()];
        self.read_exact(&mut bytes, None)?;
        let [pipe, section, words]: [usize; 3] = borsh::from_slice(&bytes)?;
        // SAFETY: the host has just made these handles in this process, for this call alone.
        let [pipe, section] = [pipe, section].map(|handle| unsafe { own(ptr::without_provenance_mut(handle)) });
        Ok((Self { pipe: pipe?, peer: None }, SharedMemory::map(&Section { handle: section?, words })?))
    }

    /// Starts a read or a write, and returns how many bytes it moved. It is cancelled at the deadline, or when the
    /// worker ends: a process that the host starts at the same moment as the worker can inherit the pipe's other end.
    fn transfer(
        &self,
        start: impl FnOnce(HANDLE, *mut OVERLAPPED) -> BOOL,
        deadline: Option<Instant>,
    ) -> io::Result<usize> {
        let pipe = self.pipe.as_raw_handle();
        // SAFETY: an event with no name is always a new one.
        let done = unsafe { own(CreateEventW(null(), 1, 0, null())) }?;
        let mut state = OVERLAPPED { hEvent: done.as_raw_handle(), ..OVERLAPPED::default() };
        match check(start(pipe, &raw mut state)) {
            Err(error) if error.raw_os_error() != Some(ERROR_IO_PENDING as i32) => return Err(error),
            _ => {}
        }
        let awaited: Vec<_> = [&done].into_iter().chain(&self.peer).map(AsRawHandle::as_raw_handle).collect();
        let left = |at: Instant| at.saturating_duration_since(Instant::now()).as_micros().div_ceil(1000);
        let milliseconds = deadline.and_then(|at| left(at).try_into().ok()).unwrap_or(INFINITE);
        let mut moved = 0;
        // SAFETY: the handles are open, and the last call waits until the system no longer uses `state`.
        let (woken, result) = unsafe {
            let woken = WaitForMultipleObjects(awaited.len() as u32, awaited.as_ptr(), 0, milliseconds);
            if woken != WAIT_OBJECT_0 {
                CancelIoEx(pipe, &raw const state);
            }
            (woken, check(GetOverlappedResult(pipe, &raw const state, &mut moved, 1)))
        };
        match result {
            Ok(()) => Ok(moved as usize),
            Err(_) if woken == WAIT_TIMEOUT => Err(ErrorKind::TimedOut.into()),
            // The worker has ended. The error of the cancelled call would pass for a timeout.
            Err(_) if woken == WAIT_OBJECT_0 + 1 => Err(ErrorKind::BrokenPipe.into()),
            Err(error) => Err(error),
        }
    }
}
