//! Starting, confining and ending a worker.

use std::fs::File;
use std::io::{self, ErrorKind, PipeReader, Read};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};

use rustix::event::PollFlags;
use rustix::process::{self, Pid, Resource, Rlimit, Signal};

use super::sharing::{Socket, wait};

/// An executable that exists only in memory, and the path that runs it while the file is open.
#[cfg(target_os = "linux")]
pub fn memory_executable(image: &[u8]) -> io::Result<(File, PathBuf)> {
    use rustix::fs::{MemfdFlags, memfd_create};
    let writable = File::from(memfd_create("ufsecp-worker", MemfdFlags::CLOEXEC)?);
    io::Write::write_all(&mut &writable, image)?;
    // Descriptors 0 to 2 are replaced in the child, and a host may have closed its own.
    let file = File::from(rustix::io::fcntl_dupfd_cloexec(&writable, 3)?);
    let path = format!("/proc/self/fd/{}", file.as_raw_fd());
    Ok((file, path.into()))
}

#[cfg(not(target_os = "linux"))]
pub fn memory_executable(_image: &[u8]) -> io::Result<(File, PathBuf)> {
    Err(ErrorKind::Unsupported.into())
}

/// What a worker writes to stdout and stderr.
pub struct Output(PipeReader);

impl Output {
    pub fn wait(&self, timeout: Duration) {
        wait(&self.0, PollFlags::IN, Some(Instant::now() + timeout)).ok();
    }

    /// Never blocks. `Some(0)` when nothing is waiting, and `None` once all writers are gone.
    pub fn read(&self, buffer: &mut [u8]) -> Option<usize> {
        match (&self.0).read(buffer) {
            Ok(read) => (read > 0).then_some(read),
            Err(error) => matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted).then_some(0),
        }
    }
}

/// Starts a worker. On Linux it dies with the calling *thread*.
///
/// Nothing here needs a hook between fork and exec, so the standard library uses `posix_spawn`, which is safe and quick
/// in a large, threaded host. The process group keeps the terminal's Ctrl-C away from the worker.
pub fn spawn(mut command: Command) -> io::Result<(Child, Socket, Output)> {
    let (near, far) = Socket::pair()?;
    let (reader, writer) = io::pipe()?;
    rustix::io::ioctl_fionbio(&reader, true)?;
    command.arg0("ufsecp-worker").arg(std::process::id().to_string()).process_group(0);
    let child = command.stdin(far.0).stdout(writer.try_clone()?).stderr(writer).spawn()?;
    Ok((child, near, Output(reader)))
}

/// Ends a worker and the compilers that its driver started.
pub fn kill_group(child: &Child) {
    process::kill_process_group(Pid::from_child(child), Signal::KILL).ok();
}

/// For example `was killed by SIGSEGV`, and whether that came from outside.
pub fn describe_exit(status: ExitStatus) -> (String, bool) {
    let names = [
        (libc::SIGABRT, "SIGABRT", false),
        (libc::SIGBUS, "SIGBUS", false),
        (libc::SIGFPE, "SIGFPE", false),
        (libc::SIGILL, "SIGILL", false),
        (libc::SIGSEGV, "SIGSEGV", false),
        (libc::SIGTRAP, "SIGTRAP", false),
        (libc::SIGKILL, "SIGKILL", true),
        (libc::SIGTERM, "SIGTERM", true),
    ];
    match (status.code(), names.iter().find(|(number, ..)| Some(*number) == status.signal())) {
        (Some(code), _) => (format!("exited with status {code}"), false),
        (_, Some((_, name, outside))) => (format!("was killed by {name}"), *outside),
        _ => (format!("was killed by signal {}", status.signal().unwrap_or(0)), true),
    }
}

/// The first act of a worker: cuts its ties to the host, all but the control socket, which it returns.
pub fn become_worker() -> io::Result<Socket> {
    let host = std::env::args().nth(1).and_then(|pid| pid.parse().ok()).and_then(Pid::from_raw);
    let host = host.ok_or_else(|| io::Error::other("this program is started by the ufsecp extension"))?;
    close_inherited();
    die_with(host)?;
    process::setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) })?;
    // SAFETY: no other thread handles signals. Drivers wait for their linkers, which fails if SIGCHLD is ignored.
    unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };

    // A driver, or a program that it runs, may read stdin.
    let control = io::stdin().as_fd().try_clone_to_owned()?;
    let null = File::open("/dev/null")?;
    // SAFETY: both descriptors are open, and nothing owns stdin.
    unsafe { libc::dup2(null.as_raw_fd(), 0) };
    Ok(Socket(control))
}

/// The host's database file is among these.
fn close_inherited() {
    let listed = ["/proc/self/fd", "/dev/fd"].into_iter().find_map(|folder| std::fs::read_dir(folder).ok());
    let descriptors: Vec<i32> = match listed {
        Some(entries) => entries.flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect(),
        None => (0..65_536).collect(),
    };
    for descriptor in descriptors.into_iter().filter(|&descriptor| descriptor > 2) {
        // SAFETY: the process has just started, and owns no descriptor above 2.
        unsafe { libc::close(descriptor) };
    }
}

#[cfg(target_os = "linux")]
fn die_with(host: Pid) -> io::Result<()> {
    process::set_parent_process_death_signal(Some(Signal::KILL))?;
    if process::getppid() != Some(host) {
        return Err(io::Error::other("the host is gone"));
    }
    // A `core_pattern` that pipes to a program ignores the size limit, but honours an empty filter.
    std::fs::write("/proc/self/coredump_filter", "0").ok();
    rustix::thread::set_name(c"ufsecp-worker").ok();
    // The default slack would add 50 µs to each poll of a short launch.
    rustix::thread::set_current_timer_slack(std::num::NonZeroU64::new(5_000)).ok();
    Ok(())
}

#[cfg(not(target_os = "linux"))]
fn die_with(host: Pid) -> io::Result<()> {
    let watch = move || {
        while process::getppid() == Some(host) {
            std::thread::sleep(Duration::from_millis(500));
        }
        process::kill_current_process_group(Signal::KILL).ok();
    };
    std::thread::Builder::new().spawn(watch).map(drop)
}
