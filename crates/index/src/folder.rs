//! The files in an index's folder: their names, the lock, and changes that a kill or a power cut cannot tear.

use std::ffi::OsString;
use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use crate::{IndexError, Result};

const LOCK: &str = "ufsecp-index.lock";
const PARTIAL: &str = "ufsecp-index.partial";
/// How long the indexer waits on Windows for a program that has a file open, and so keeps it from being replaced.
const WAIT_FOR_READERS: Duration = Duration::from_secs(600);

/// The file of the part that starts at this height.
pub fn part_path(folder: &Path, from_height: u32) -> PathBuf {
    folder.join(format!("{from_height:09}.parquet"))
}

fn names(folder: &Path) -> Result<Vec<OsString>> {
    let list = || fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name())).collect::<io::Result<_>>();
    list().map_err(IndexError::in_file(folder))
}

/// The heights in the names of the files that are named as parts are, rising.
pub fn part_names(folder: &Path) -> Result<Vec<u32>> {
    let height = |name: &OsString| {
        let digits = name.to_str()?.strip_suffix(".parquet")?;
        digits.parse().ok().filter(|height| format!("{height:09}") == digits)
    };
    let mut heights: Vec<u32> = names(folder)?.iter().filter_map(height).collect();
    heights.sort_unstable();
    Ok(heights)
}

pub fn has_parquet_files(folder: &Path) -> Result<bool> {
    Ok(names(folder)?.iter().any(|name| name.as_encoded_bytes().ends_with(b".parquet")))
}

/// The right to change an index. The system ends the lock with the process, however that dies.
pub struct LockedFolder<'a> {
    pub path: PathBuf,
    lock: File,
    /// Held during a write, since all writes go through one file name.
    partial: Mutex<PathBuf>,
    cancelled: &'a AtomicBool,
}

impl<'a> LockedFolder<'a> {
    /// Creates the folder if need be.
    pub fn lock(folder: &Path, cancelled: &'a AtomicBool) -> Result<Self> {
        fs::create_dir_all(folder).map_err(IndexError::in_file(folder))?;
        let path = folder.join(LOCK);
        let lock = File::options().create(true).write(true).truncate(false).open(&path);
        let lock = lock.map_err(IndexError::in_file(&path))?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => IndexError::Locked(folder.into()),
            TryLockError::Error(source) => IndexError::File { path, source },
        })?;
        let _ = fs::remove_file(folder.join(PARTIAL));
        Ok(Self { path: folder.into(), lock, partial: Mutex::new(folder.join(PARTIAL)), cancelled })
    }

    /// Gives `path` this content in one step.
    pub fn replace(&self, path: &Path, content: &[u8]) -> Result<()> {
        let partial = self.partial.lock().expect("a write does not panic");
        self.check_lock()?;
        let write = |mut file: File| file.write_all(content).and_then(|()| file.sync_all());
        let written = File::create(&*partial).and_then(write).map_err(IndexError::in_file(path));
        written.and_then(|()| self.change(path, || fs::rename(&*partial, path))).inspect_err(|_| {
            let _ = fs::remove_file(&*partial);
        })
    }

    /// If the folder was deleted, another indexer may have made it again and locked it. Windows forbids that.
    fn check_lock(&self) -> Result<()> {
        #[cfg(unix)]
        {
            use std::os::unix::fs::MetadataExt;
            if self.lock.metadata().is_ok_and(|lock| lock.nlink() == 0) {
                return Err(IndexError::Changed(self.path.join(LOCK)));
            }
        }
        Ok(())
    }

    pub fn remove(&self, path: &Path) -> Result<()> {
        self.change(path, || fs::remove_file(path))
    }

    /// Renames a file so that nothing takes it for a part, and returns its new name.
    pub fn set_aside(&self, path: &Path) -> Result<PathBuf> {
        let mut names = (1..).map(|number| path.with_extension(format!("unused-{number}")));
        let unused = names.find(|name| name.symlink_metadata().is_err()).expect("some name is free");
        self.change(path, || fs::rename(path, &unused)).map(|()| unused)
    }

    /// The folder is synced afterwards, so that a power cut keeps the changes in their order.
    fn change(&self, path: &Path, change: impl Fn() -> io::Result<()>) -> Result<()> {
        const ACCESS_DENIED: i32 = 5;
        const SHARING_VIOLATION: i32 = 32;
        let started = Instant::now();
        while let Err(error) = change() {
            let is_open = cfg!(windows) && matches!(error.raw_os_error(), Some(ACCESS_DENIED | SHARING_VIOLATION));
            if !is_open || started.elapsed() > WAIT_FOR_READERS || self.cancelled.load(Ordering::Relaxed) {
                return Err(IndexError::in_file(path)(error));
            }
            std::thread::sleep(Duration::from_millis(50));
        }
        if cfg!(windows) {
            return Ok(());
        }
        match File::open(&self.path).and_then(|folder| folder.sync_all()) {
            // Some shared folders cannot sync a directory.
            Err(error) if matches!(error.kind(), ErrorKind::InvalidInput | ErrorKind::Unsupported) => Ok(()),
            synced => synced.map_err(IndexError::in_file(&self.path)),
        }
    }
}

impl Drop for LockedFolder<'_> {
    /// Closing the file would leave the lock to a child that the host has forked meanwhile.
    fn drop(&mut self) {
        let _ = self.lock.unlock();
    }
}
