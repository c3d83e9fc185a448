//! A panic's message takes the log's way, and so reaches descriptor 2 only while that is the standard error.
#![cfg(unix)]

use std::fs::{self, File};
use std::os::fd::{AsFd, AsRawFd};

#[test]
fn a_panic_is_written_to_the_standard_error_alone() {
    let path = concat!(env!("CARGO_TARGET_TMPDIR"), "/panic-message");
    let (file, original) = (File::create(path).unwrap(), std::io::stderr().as_fd().try_clone_to_owned().unwrap());
    let test_hook = std::panic::take_hook();
    ufsecp_engine::log::start();
    for (flags, message) in [(libc::FD_CLOEXEC, "as the host's file"), (0, "as the standard error")] {
        // SAFETY: this is the program's only test, and nothing owns descriptor 2.
        unsafe { (libc::dup2(file.as_raw_fd(), 2), libc::fcntl(2, libc::F_SETFD, flags)) };
        std::panic::catch_unwind(|| panic!("{message}")).ok();
    }
    // SAFETY: as above.
    unsafe { libc::dup2(original.as_raw_fd(), 2) };
    std::panic::set_hook(test_hook);
    let written = fs::read_to_string(path).unwrap();
    assert!(written.contains("as the standard error") && !written.contains("as the host's file"), "{written}");
}
