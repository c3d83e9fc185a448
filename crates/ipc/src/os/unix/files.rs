//! Files that only this user can have written.

use std::fs::{DirBuilder, File, Metadata, OpenOptions};
use std::io::{self, Seek, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use rustix::process::{getegid, geteuid};

use super::descriptors::{above_standard, check_file_size};

/// Creates the folder if need be, and returns its real path. Fails if another user could write to it or replace it.
pub fn make_private_folder(path: &Path) -> io::Result<PathBuf> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)?;
    let path = path.canonicalize()?;
    for folder in path.ancestors() {
        let metadata = folder.metadata()?;
        let safe = if folder == path { is_private(&metadata) } else { protects_its_entries(&metadata) };
        if !safe {
            return Err(io::Error::other(format!("other users can write to {}", folder.display())));
        }
    }
    Ok(path)
}

fn is_private(metadata: &Metadata) -> bool {
    metadata.uid() == geteuid().as_raw() && metadata.mode() & 0o022 == 0
}

/// In a sticky folder only an entry's owner can replace it. Many systems give each user a umask of 002 and a
/// group of their own, with the user's number.
fn protects_its_entries(metadata: &Metadata) -> bool {
    let is_own_group = [getegid().as_raw(), geteuid().as_raw()] == [metadata.gid(); 2];
    let foreign_writers = if is_own_group { 0o002 } else { 0o022 };
    [0, geteuid().as_raw()].contains(&metadata.uid())
        && (metadata.mode() & foreign_writers == 0 || metadata.mode() & 0o1000 != 0)
}

/// Opens a plain file of this user's for reading. It follows no link, and does not block on a FIFO.
pub fn open_private(path: &Path) -> io::Result<File> {
    let file = OpenOptions::new().read(true).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(path)?;
    let file = File::from(above_standard(file)?);
    let metadata = file.metadata()?;
    if metadata.is_file() && is_private(&metadata) { Ok(file) } else { Err(io::Error::other("not a private file")) }
}

/// Creates a file that only this user can read. Fails if the name is taken.
pub fn create_private(path: &Path, executable: bool) -> io::Result<PrivateFile> {
    let mode = if executable { 0o700 } else { 0o600 };
    let file = OpenOptions::new().write(true).create_new(true).mode(mode).open(path)?;
    Ok(PrivateFile(above_standard(file)?.into()))
}

/// A new file. A write past the file size limit is an error, and raises no signal.
pub struct PrivateFile(File);

impl Write for PrivateFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        check_file_size(self.0.stream_position()? + bytes.len() as u64)?;
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}
