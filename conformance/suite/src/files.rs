//! Writes a file so that it is whole or untouched.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::Context;
use tempfile::NamedTempFile;

fn beside(path: &Path) -> anyhow::Result<NamedTempFile> {
    anyhow::ensure!(!path.is_dir(), "it is a folder");
    anyhow::ensure!(path.is_file() || !path.exists(), "it is a device or a pipe, which cannot be replaced");
    // Renaming over a file asks nothing of its permissions.
    anyhow::ensure!(!is_read_only(path), "it is read-only");
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    std::fs::create_dir_all(folder)?;
    let mut builder = tempfile::Builder::new();
    // A temporary file is private by default; this one should be like any other.
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666));
    Ok(builder.tempfile_in(folder)?)
}

/// For everyone by its permission bits, which so bind root too; or for this user.
fn is_read_only(path: &Path) -> bool {
    let is_denied = |error: io::Error| error.kind() == io::ErrorKind::PermissionDenied;
    path.metadata().is_ok_and(|file| {
        file.permissions().readonly() || File::options().write(true).open(path).is_err_and(is_denied)
    })
}

/// A link stays one, and the file that it names is written.
fn behind_links(path: &Path) -> PathBuf {
    let yet_to_exist = || Some(path.parent()?.join(path.read_link().ok()?));
    path.canonicalize().ok().or_else(yet_to_exist).unwrap_or_else(|| path.into())
}

/// Fails if one of `outputs` is a file that the command reads.
pub fn check_apart<'a>(outputs: &[PathBuf], sources: impl Iterator<Item = &'a Path>) -> anyhow::Result<()> {
    let sources = Vec::from_iter(sources.filter_map(|source| source.canonicalize().ok()));
    match outputs.iter().find(|output| output.canonicalize().is_ok_and(|output| sources.contains(&output))) {
        Some(output) => anyhow::bail!("cannot write {}: this command reads it", output.display()),
        None => Ok(()),
    }
}

/// Fails before a run where writing after it would.
pub fn check_writable(path: &Path) -> anyhow::Result<()> {
    beside(&behind_links(path)).map(drop).with_context(|| format!("cannot write {}", path.display()))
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
            Err(failure) if failure.error.kind() == io::ErrorKind::AlreadyExists => Ok(false),
            outcome => anyhow::Ok(outcome.map(|_| true)?),
        }
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

pub fn replace(path: &Path, content: &impl AsRef<[u8]>) -> anyhow::Result<()> {
    let write = || {
        let path = behind_links(path);
        let mut file = beside(&path)?;
        file.write_all(content.as_ref())?;
        if let Ok(earlier) = path.metadata() {
            file.as_file().set_permissions(earlier.permissions())?;
        }
        // Otherwise a crash of the machine could leave the new name on an empty file.
        file.as_file().sync_all()?;
        file.persist(path)?;
        anyhow::Ok(())
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}
