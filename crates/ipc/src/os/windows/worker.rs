//! The worker's side of its start.

use std::io;
use std::ptr;

use windows_sys::Win32::Foundation::{HANDLE_FLAG_INHERIT, SetHandleInformation};
use windows_sys::Win32::System::Diagnostics::Debug::{
    SEM_FAILCRITICALERRORS, SEM_NOGPFAULTERRORBOX, SEM_NOOPENFILEERRORBOX, SetErrorMode,
};

use super::handles::{check, own};
use super::socket::Socket;

/// The first act of a worker: takes the control socket, whose handle is its argument.
pub fn become_worker() -> io::Result<Socket> {
    let control = std::env::args().nth(1).and_then(|handle| handle.parse().ok()).map(ptr::without_provenance_mut);
    let control = control.ok_or_else(|| io::Error::other("this program is started by the ufsecp extension"))?;
    // SAFETY: the handle was inherited, so nothing else here owns it, and the call fails if it is no handle.
    let pipe = unsafe {
        // A library that is missing, or a crash, must not open a dialog, nor make a dump that holds keys.
        SetErrorMode(SEM_FAILCRITICALERRORS | SEM_NOGPFAULTERRORBOX | SEM_NOOPENFILEERRORBOX);
        // The programs that a driver starts must not get the socket.
        check(SetHandleInformation(control, HANDLE_FLAG_INHERIT, 0))?;
        own(control)?
    };
    Ok(Socket { pipe, peer: None })
}
