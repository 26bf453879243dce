//! A compiled trie as a file. `docs/files.md` gives the layout.

use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::path::Path;
use std::sync::Arc;

use memmap2::{Mmap, MmapMut};

use super::words::Words;
use super::{Constraint, Language, Table};
use crate::file::FileError;
use crate::{Token, bitmask, checks, limits};

const MAGIC: &[u8; 8] = b"LGTMTRIE";
const FORMAT: u32 = 1;
/// The magic, the format, the checksum, and the sizes of the vocabulary, the EOS ids and the nodes.
const HEADER_BYTES: usize = 28;
/// The checksum covers all that comes after it.
const SUMMED_FROM: usize = 16;

impl Constraint {
    /// Writes a trie, with its vocabulary size and EOS ids, as a catalogue. The file is written beside `path` and
    /// then renamed, so those who have loaded or mapped the old one keep it whole. Other constraints are refused.
    pub fn save(&self, path: impl AsRef<Path>) -> io::Result<()> {
        naming(path.as_ref(), |path| {
            let trie = self.token_table().filter(|table| table.targets.is_none() && !self.starts_late());
            let trie = trie.ok_or_else(|| {
                io::Error::new(ErrorKind::InvalidInput, "only a trie with no marker can be saved")
            })?;
            let sizes = [self.vocab_size, self.eos.len(), trie.states()].map(|size| size as u32);
            let parts: [&[u32]; _] = [&sizes, &self.eos, &trie.first_edge, &trie.tokens, &trie.accepting];
            let parts = parts.map(bytemuck::cast_slice::<u32, u8>);
            let mut checksum = crc32fast::Hasher::new();
            parts.iter().for_each(|part| checksum.update(part));
            let opening = [&MAGIC[..], &FORMAT.to_le_bytes(), &checksum.finalize().to_le_bytes()];
            replace(path, opening.into_iter().chain(parts))
        })
    }

    /// Reads a catalogue that [`Self::save`] wrote, and checks all of it. A file that is cut short, damaged, of a
    /// newer format or of another kind gives [`ErrorKind::InvalidData`].
    pub fn load(path: impl AsRef<Path>) -> io::Result<Self> {
        open(path.as_ref(), |mut file, length| {
            let mut copy = MmapMut::map_anon(length)?;
            // Only a hint: large pages are quicker to fill, and to search.
            #[cfg(target_os = "linux")]
            let _ = copy.advise(memmap2::Advice::HugePage);
            io::Seek::rewind(&mut file)?;
            file.read_exact(&mut copy)?;
            copy.make_read_only()
        })
    }

    /// As [`Self::load`], with the same checks, but makes no copy: processes that map one file share its memory.
    ///
    /// # Safety
    /// Nothing may write to the file, or shorten it, while the constraint or a clone of it lives. It may be deleted,
    /// or replaced by renaming, as [`Self::save`] does.
    #[expect(unsafe_code, reason = "a mapped file can change under its reader")]
    pub unsafe fn map(path: impl AsRef<Path>) -> io::Result<Self> {
        // SAFETY: the caller keeps the file as it is.
        open(path.as_ref(), |file, length| unsafe { memmap2::MmapOptions::new().len(length).map(file) })
    }
}

/// Does `work` on a file, and names the file in its error.
fn naming<T>(path: &Path, work: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    let outcome = if cfg!(target_endian = "little") {
        work(path)
    } else {
        Err(io::Error::new(ErrorKind::Unsupported, "catalogues need a little-endian processor"))
    };
    outcome.map_err(|error| io::Error::new(error.kind(), FileError::new(path, error)))
}

fn replace<'a>(path: &Path, mut parts: impl Iterator<Item = &'a [u8]>) -> io::Result<()> {
    // A link stays a link.
    let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    let old = fs::metadata(&path).ok();
    if old.as_ref().is_some_and(|old| !old.is_file()) {
        return Err(io::Error::new(ErrorKind::InvalidInput, "it is not a regular file"));
    }
    let mut file =
        tempfile::Builder::new().make_in(path.parent().unwrap_or(&path), |it| File::create_new(it))?;
    old.map_or(Ok(()), |old| file.as_file().set_permissions(old.permissions()))?;
    parts.try_for_each(|part| file.write_all(part))?;
    file.as_file().sync_all()?;
    file.persist(&path)?;
    Ok(())
}

fn invalid(cause: impl Display) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, cause.to_string())
}

fn damaged(cause: impl Display) -> io::Error {
    invalid(format_args!("the catalogue is damaged: {cause}"))
}

struct Header {
    checksum: u32,
    vocab_size: usize,
    /// The words of the EOS ids, and of the table's three arrays.
    lengths: [usize; 4],
}

impl Header {
    fn parse(bytes: &[u8]) -> io::Result<Self> {
        let words = bytes.strip_prefix(MAGIC).ok_or_else(|| invalid("it is not a logitmus catalogue"))?;
        let mut words = words.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word));
        let mut next = || words.next().ok_or_else(|| damaged("it ends within its header"));
        match next()? {
            0 => return Err(damaged("formats are numbered from 1")),
            FORMAT => {}
            newer => {
                return Err(invalid(format_args!(
                    "format {newer} is newer than this logitmus reads (up to {FORMAT}); upgrade logitmus"
                )));
            }
        }
        let (checksum, vocab_size, eos, nodes) =
            (next()?, next()? as usize, next()? as usize, next()? as usize);
        if eos > limits::EOS_IDS || !(1..=limits::EDGES + 1).contains(&nodes) {
            return Err(damaged(format_args!("no trie has {nodes} nodes and {eos} EOS ids")));
        }
        Ok(Self { checksum, vocab_size, lengths: [eos, nodes + 1, nodes - 1, bitmask::words(nodes)] })
    }
}

/// `contents` gives so many bytes of a file whose header and length are right.
fn open(path: &Path, contents: impl FnOnce(&File, usize) -> io::Result<Mmap>) -> io::Result<Constraint> {
    naming(path, |path| {
        // Opening a pipe would wait for a writer.
        if !fs::metadata(path)?.is_file() {
            return Err(io::Error::new(ErrorKind::InvalidInput, "it is not a regular file"));
        }
        let (file, mut opening) = (File::open(path)?, Vec::new());
        (&file).take(HEADER_BYTES as u64).read_to_end(&mut opening)?;
        let header = Header::parse(&opening)?;
        let (actual, length) =
            (file.metadata()?.len(), HEADER_BYTES + 4 * header.lengths.iter().sum::<usize>());
        if actual != length as u64 {
            return Err(damaged(format_args!("it has {actual} bytes, but its header says {length}")));
        }

        let map = Arc::new(contents(&file, length)?);
        if crc32fast::hash(&map[SUMMED_FROM..]) != header.checksum {
            return Err(damaged("its checksum does not match"));
        }
        let mut end = HEADER_BYTES / 4;
        let [eos, first_edge, tokens, accepting] = header.lengths.map(|length| {
            end += length;
            Words::Mapped(map.clone(), end - length..end)
        });
        let table = Table { first_edge, tokens, targets: None, accepting };
        checks::token_ids(header.vocab_size, &eos).map_err(|refusal| damaged(refusal.message))?;
        check_trie(&table, header.vocab_size, &eos)?;
        Ok(Constraint::new(header.vocab_size, &eos, Language::Tokens(table)))
    })
}

/// A checksum shows only that the file is as it was written. This checks all that the users of a table rely on.
fn check_trie(table: &Table, vocab_size: usize, eos: &[Token]) -> io::Result<()> {
    let (first_edge, tokens, accepting) = (&*table.first_edge, &*table.tokens, &*table.accepting);
    if first_edge[0] != 0 || first_edge[table.states()] as usize != tokens.len() {
        return Err(damaged("its nodes do not own all edges"));
    }
    let mut is_ordinary = vec![true; vocab_size];
    eos.iter().for_each(|&id| is_ordinary[id as usize] = false);
    if let Some(token) = tokens.iter().find(|&&token| is_ordinary.get(token as usize) != Some(&true)) {
        return Err(damaged(format_args!("token {token} is an EOS id, or is outside the vocabulary")));
    }
    for (node, &[first, end]) in first_edge.array_windows().enumerate() {
        let cause = match tokens.get(first as usize..end as usize) {
            // Edge e leads to node e + 1, and a child comes after its parent.
            Some(_) if (first as usize) < node => "is not below the root",
            Some([]) if node > 0 && accepting[node / 32] >> (node % 32) & 1 == 0 => "leads to no member",
            Some([] | [_]) => continue,
            Some(children) if children.is_sorted_by(|a, b| a < b) => continue,
            Some(_) => "has its tokens out of order",
            None => "has edges that do not exist",
        };
        return Err(damaged(format_args!("node {node} {cause}")));
    }
    Ok(())
}
