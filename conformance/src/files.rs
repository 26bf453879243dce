//! Writes a file so that it is whole or untouched.

use std::io::Write;
use std::path::Path;

use anyhow::Context;
use tempfile::NamedTempFile;

fn beside(path: &Path) -> anyhow::Result<NamedTempFile> {
    anyhow::ensure!(!path.is_dir(), "it is a folder");
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    std::fs::create_dir_all(folder)?;
    let mut builder = tempfile::Builder::new();
    // A temporary file is private by default; this one should be like any other.
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666));
    Ok(builder.tempfile_in(folder)?)
}

/// Fails before a run where writing after it would.
pub fn check_writable(path: &Path) -> anyhow::Result<()> {
    beside(path).map(drop).with_context(|| format!("cannot write {}", path.display()))
}

/// Gives false, and writes nothing, if the path is taken.
pub fn create(path: &Path, content: &str) -> anyhow::Result<bool> {
    let write = || {
        if path.symlink_metadata().is_ok() {
            return Ok(false);
        }
        let mut file = beside(path)?;
        file.write_all(content.as_bytes())?;
        match file.persist_noclobber(path) {
            Err(failure) if failure.error.kind() == std::io::ErrorKind::AlreadyExists => Ok(false),
            outcome => anyhow::Ok(outcome.map(|_| true)?),
        }
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

pub fn replace(path: &Path, content: &impl AsRef<[u8]>) -> anyhow::Result<()> {
    let write = || {
        let mut file = beside(path)?;
        file.write_all(content.as_ref())?;
        file.persist(path)?;
        anyhow::Ok(())
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}
