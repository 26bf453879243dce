//! How much memory some work takes.

/// How much more of the heap is in use after `work` than before. Only glibc tells.
pub(super) fn heap_growth<T>(work: impl FnOnce() -> T) -> (T, Option<usize>) {
    let (before, result) = (heap_in_use(), work());
    (result, heap_in_use().zip(before).and_then(|(after, before)| after.wrapping_sub(before).try_into().ok()))
}

#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn heap_in_use() -> Option<i32> {
    // `mallinfo2` would need glibc 2.33. These counts wrap at 4 GiB, which their difference survives.
    // SAFETY: it takes no argument, and locks each arena that it reads.
    let counts = unsafe { libc::mallinfo() };
    Some(counts.uordblks.wrapping_add(counts.hblkhd))
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
fn heap_in_use() -> Option<i32> {
    None
}

/// The most memory that the whole process had resident during `work`. Only Linux tells.
pub(super) fn resident_peak<T>(work: impl FnOnce() -> T) -> (T, Option<usize>) {
    // This resets the high-water mark. Where it fails, the mark may be earlier work's, so none is given.
    let is_reset = cfg!(target_os = "linux") && std::fs::write("/proc/self/clear_refs", "5").is_ok();
    let result = work();
    let kibibytes =
        proc_field("/proc/self/status", "VmHWM").and_then(|it| it.strip_suffix(" kB")?.parse::<usize>().ok());
    (result, kibibytes.filter(|_| is_reset).map(|kibibytes| kibibytes * 1024))
}

/// A value from a file of `name: value` lines.
pub(super) fn proc_field(file: &str, name: &str) -> Option<String> {
    let text = std::fs::read_to_string(file).ok()?;
    let (_, value) =
        text.lines().filter_map(|line| line.split_once(':')).find(|(key, _)| key.trim() == name)?;
    Some(value.trim().into())
}
