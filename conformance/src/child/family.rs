//! Ends an adapter with all that it started, even a worker that left its process group.

use std::process::{Child, Command};

/// Sets `command` up so that [`end`] can find what it starts.
pub(crate) fn keep_together(command: &mut Command) {
    #[cfg(unix)]
    std::os::unix::process::CommandExt::process_group(command, 0);
    #[cfg(target_os = "linux")]
    orphans::adopt_those_of(command);
}

pub(crate) fn end(child: &mut Child) {
    // Each of these fails only if the process is gone already.
    #[cfg(unix)]
    let _ = rustix::process::kill_process_group(
        rustix::process::Pid::from_child(child),
        rustix::process::Signal::KILL,
    );
    let _ = child.kill();
    let _ = child.wait();
    #[cfg(target_os = "linux")]
    orphans::end();
}

/// A process runs one adapter at a time, so every orphan that it adopts is that adapter's.
#[cfg(target_os = "linux")]
mod orphans {
    use std::fs;
    use std::os::unix::process::CommandExt;
    use std::process::Command;
    use std::sync::OnceLock;

    use rustix::process::{self, Pid, Signal, WaitOptions};

    /// The children of a shell that became this process, such as the `tee` of `> >(tee log)`.
    static INHERITED: OnceLock<Vec<Pid>> = OnceLock::new();

    pub(crate) fn adopt_those_of(command: &mut Command) {
        INHERITED.get_or_init(children);
        // Where a sandbox forbids either call, the process group is still ended.
        let _ = process::set_child_subreaper(Some(process::getpid()));
        let die_with_us = || {
            let _ = process::set_parent_process_death_signal(Some(Signal::KILL));
            Ok(())
        };
        // SAFETY: the closure makes one system call, and neither allocates nor locks.
        unsafe { command.pre_exec(die_with_us) };
    }

    /// Each that ends leaves its own children to us, so this goes on until there are none.
    pub(crate) fn end() {
        loop {
            let mut orphans = children();
            orphans.retain(|orphan| INHERITED.get().is_some_and(|inherited| !inherited.contains(orphan)));
            orphans.retain(|&orphan| process::kill_process(orphan, Signal::KILL).is_ok());
            orphans.retain(|&orphan| process::waitpid(Some(orphan), WaitOptions::empty()).is_ok());
            if orphans.is_empty() {
                return;
            }
        }
    }

    fn children() -> Vec<Pid> {
        let us = std::process::id().to_string();
        let child = |entry: fs::DirEntry| {
            let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
            // The line is `pid (name) state parent …`, and a name may hold any byte.
            let status = fs::read(entry.path().join("stat")).ok()?;
            let parent = status.rsplit(|&byte| byte == b')').next()?.split(|&byte| byte == b' ').nth(2)?;
            (parent == us.as_bytes()).then_some(pid)
        };
        fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(child).collect()
    }
}
