//! The worker's side of its start.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::time::Duration;

use rustix::process::{self, Pid, Resource, Rlimit, Signal};

use super::socket::Socket;

/// How often a worker looks for its host, where the kernel does not end it with the host.
const WATCH_INTERVAL: Duration = Duration::from_millis(250);

/// The first act of a worker: cuts its ties to the host, all but the control socket, which it returns.
pub fn become_worker() -> io::Result<Socket> {
    let host = std::env::args().nth(1).and_then(|pid| pid.parse().ok()).and_then(Pid::from_raw);
    let host = host.ok_or_else(|| io::Error::other("this program is started by the ufsecp extension"))?;
    close_inherited();
    process::setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) })?;
    // SAFETY: no other thread handles signals. Drivers wait for their linkers, which fails if SIGCHLD is ignored.
    unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
    #[cfg(target_os = "linux")]
    {
        // A `core_pattern` that pipes to a program ignores the size limit, but honours an empty filter.
        std::fs::write("/proc/self/coredump_filter", "0").ok();
        rustix::thread::set_name(c"ufsecp-worker").ok();
        // The default slack would add 50 µs to each poll of a short launch.
        rustix::thread::set_current_timer_slack(std::num::NonZeroU64::new(5_000)).ok();
    }
    die_with(host)?;

    // A driver, or a program that it runs, may read stdin.
    let control = io::stdin().as_fd().try_clone_to_owned()?;
    let null = File::open("/dev/null")?;
    // SAFETY: both descriptors are open, and nothing owns stdin.
    unsafe { libc::dup2(null.as_raw_fd(), 0) };
    Ok(Socket(control))
}

/// The host's database file is among these.
fn close_inherited() {
    let listed = ["/dev/fd", "/proc/self/fd"].into_iter().find_map(|folder| std::fs::read_dir(folder).ok());
    let descriptors: Vec<i32> = match listed {
        Some(entries) => entries.flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect(),
        None => (0..65_536).collect(),
    };
    for descriptor in descriptors.into_iter().filter(|&descriptor| descriptor > 2) {
        // SAFETY: the process has just started, and owns no descriptor above 2.
        unsafe { libc::close(descriptor) };
    }
}

/// The control socket cannot tell: a child that the host has forked keeps it open.
fn die_with(host: Pid) -> io::Result<()> {
    let host_lives = move || process::getppid() == Some(host);
    #[cfg(target_os = "linux")]
    if process::set_parent_process_death_signal(Some(Signal::KILL)).is_ok() && host_lives() {
        return Ok(());
    }
    let watch = move || {
        while host_lives() {
            std::thread::sleep(WATCH_INTERVAL);
        }
        // The host made this process the leader of a group. One that was started by hand may be in its shell's.
        process::kill_process_group(process::getpid(), Signal::KILL).ok();
    };
    std::thread::Builder::new().spawn(watch).map(drop)
}
