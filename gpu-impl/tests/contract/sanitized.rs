//! Counts the launches of what `scripts/gpu-check` gives to compute-sanitizer.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

const CRATE: &str = env!("CARGO_MANIFEST_DIR");

fn kernels_of_the_ptx() -> Vec<String> {
    let modules = fs::read_dir(Path::new(CRATE).join("ptx")).unwrap();
    let ptx = String::from_iter(modules.map(|module| fs::read_to_string(module.unwrap().path()).unwrap()));
    ptx.split(".entry ").skip(1).map(|entry| entry.split_once('(').unwrap().0.to_owned()).collect()
}

#[test]
fn an_emulated_sanitizer_stage_launches_every_kernel_of_the_ptx() {
    let bundle = Path::new(env!("CARGO_TARGET_TMPDIR")).join("sanitized");
    let _ = fs::remove_dir_all(&bundle);
    fs::create_dir_all(bundle.join("tests")).unwrap();
    symlink(std::env::current_exe().unwrap(), bundle.join("tests/contract")).unwrap();
    // The stage asks the command only for the device's name.
    symlink("/bin/true", bundle.join("logitmus")).unwrap();

    let mut script = Command::new(Path::new(CRATE).join("../scripts/gpu-check"));
    script.args(["--rehearse", "--stage", "sanitizer-memcheck", "."]).current_dir(&bundle).env_remove("OUT");
    let output = script.env("LOGITMUS_EMULATOR_LAUNCH_LOG", "launches").output().unwrap();
    let text = String::from_utf8_lossy(&output.stdout);
    assert!(text.contains("passed, but the sanitizer was NOT RUN"), "{text}");

    let (launches, kernels) = (fs::read_to_string(bundle.join("launches")).unwrap(), kernels_of_the_ptx());
    let missed =
        Vec::from_iter(kernels.iter().filter(|&kernel| !launches.lines().any(|name| name == kernel)));
    assert!(!kernels.is_empty() && missed.is_empty(), "launch these in every_kernel.rs: {missed:?}");
}
