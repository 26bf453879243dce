//! Stand-ins for NVIDIA's libraries, built in a folder for `LD_LIBRARY_PATH`. They hide any real driver.

use std::fs;
use std::path::Path;
use std::process::Command;

const DRIVER: &str = "libcuda.so.1";

pub(crate) fn install_none(folder: &Path) {
    fs::write(folder.join(DRIVER), "The loader looks no further than this.").unwrap();
}

/// A driver with no calls but those that look for a GPU. `defect` defines a macro of driver.c.
pub(crate) fn install_bare(folder: &Path, defect: &str) {
    compile_driver(folder, &[defect, "-o", DRIVER]);
}

/// A driver that leaves its other calls to the emulator.
pub(crate) fn install_whole(folder: &Path, defect: &str) {
    // The emulator must not answer to `libcuda.so` here, as no real driver does.
    let (soname, mut library) = (b"\0libcuda.so\0", logitmus_emulator::LIBRARY.to_vec());
    let start = library.windows(soname.len()).position(|bytes| bytes == soname).unwrap();
    library[start..][..soname.len()].copy_from_slice(b"\0librest.so\0");
    fs::write(folder.join("librest.so"), library).unwrap();
    compile_driver(folder, &[defect, "-o", DRIVER, "-Wl,--no-as-needed", "-L.", "-lrest", "-ldl"]);
}

/// What a toolkit has for the linker: it has the driver's soname, and does not start.
pub(crate) fn install_stub(folder: &Path, name: &str) {
    compile_driver(folder, &["-DINIT_STATUS=34", "-o", name]);
}

fn compile_driver(folder: &Path, words: &[&str]) {
    fs::write(folder.join("driver.c"), include_str!("../driver.c")).unwrap();
    let mut gcc = Command::new("gcc");
    gcc.args(["-shared", "-fPIC", &format!("-Wl,-soname,{DRIVER}"), "driver.c"]).args(words);
    assert!(gcc.current_dir(folder).status().unwrap().success());
}
