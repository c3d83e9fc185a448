//! For systems on which no worker can be started. `gpu_info()` says so, and all work runs on the CPU.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};

pub const LOADER: &str = "OpenCL.dll";
pub const VENDORS_FOLDER: Option<&str> = None;

pub enum Socket {}
pub enum SharedMemory {}
pub enum Output {}

fn unsupported<T>() -> io::Result<T> {
    Err(io::Error::new(io::ErrorKind::Unsupported, "ufsecp uses OpenCL devices only on Linux and macOS"))
}

impl Socket {
    pub fn pair() -> io::Result<(Self, Self)> {
        unsupported()
    }

    pub fn write_all(&self, _: &[u8], _: Option<Instant>) -> io::Result<()> {
        match *self {}
    }

    pub fn read_exact(&self, _: &mut [u8], _: Option<Instant>) -> io::Result<()> {
        match *self {}
    }

    pub fn send_slot(&self, _: &Socket, _: File) -> io::Result<()> {
        match *self {}
    }

    pub fn receive_slot(&self) -> io::Result<(Socket, SharedMemory)> {
        match *self {}
    }
}

impl SharedMemory {
    pub fn new(_: usize) -> io::Result<(Self, File)> {
        unsupported()
    }

    pub fn words(&mut self) -> &mut [u32] {
        match *self {}
    }
}

impl Output {
    pub fn wait(&self, _: Duration) {
        match *self {}
    }

    pub fn read(&self, _: &mut [u8]) -> Option<usize> {
        match *self {}
    }
}

pub fn memory_executable(_: &[u8]) -> io::Result<(File, PathBuf)> {
    unsupported()
}

pub fn spawn(_: Command) -> io::Result<(Child, Socket, Output)> {
    unsupported()
}

pub fn kill_group(_: &Child) {}

pub fn describe_exit(status: ExitStatus) -> (String, bool) {
    (format!("ended with {status}"), false)
}

pub fn become_worker() -> io::Result<Socket> {
    unsupported()
}

pub fn make_private_folder(_: &Path) -> io::Result<PathBuf> {
    unsupported()
}

pub fn open_private(_: &Path) -> io::Result<File> {
    unsupported()
}

pub fn create_private(_: &Path, _: bool) -> io::Result<File> {
    unsupported()
}
