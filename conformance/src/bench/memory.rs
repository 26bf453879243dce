//! How much memory some work takes.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicIsize};

static IS_COUNTING: AtomicBool = AtomicBool::new(false);
static HELD: AtomicIsize = AtomicIsize::new(0);
static PEAK: AtomicIsize = AtomicIsize::new(0);

/// The system's allocator, which counts only while the benchmark asks, so other commands pay nothing for it.
pub struct CountingAllocator;

fn count(change: isize) {
    if IS_COUNTING.load(Relaxed) {
        PEAK.fetch_max(HELD.fetch_add(change, Relaxed) + change, Relaxed);
    }
}

// SAFETY: every call goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for CountingAllocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(layout.size() as isize);
        // SAFETY: the caller keeps the same contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        count(layout.size() as isize);
        // SAFETY: the caller keeps the same contract.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        count(new_size as isize - layout.size() as isize);
        // SAFETY: the caller keeps the same contract.
        unsafe { System.realloc(block, layout, new_size) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        count(-(layout.size() as isize));
        // SAFETY: the caller keeps the same contract.
        unsafe { System.dealloc(block, layout) }
    }
}

/// The most that the heap grew by during `work`. None in a program with another allocator.
pub(super) fn heap_peak<T>(work: impl FnOnce() -> T) -> (T, Option<usize>) {
    HELD.store(0, Relaxed);
    PEAK.store(0, Relaxed);
    IS_COUNTING.store(true, Relaxed);
    let result = work();
    IS_COUNTING.store(false, Relaxed);
    (result, Some(PEAK.load(Relaxed) as usize).filter(|&peak| peak > 0))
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
