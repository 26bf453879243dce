//! Compiles the stand-in driver and every kernel into one shared library.
//!
//! A failure does not fail the build: its reason is embedded in place of the library.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::SystemTime;
use std::{env, fs, thread};

/// A link to `../kernels`, whose files `cargo package` copies into the crate.
const KERNELS: &str = "kernels";
const KERNEL_FOLDERS: [&str; 2] = [KERNELS, "tests/kernels"];
const COMMON: &[&str] = &[
    "-std=c++17",
    "-fPIC",
    "-fvisibility=hidden",
    "-ffp-contract=off",
    "-fno-strict-aliasing",
    "-fno-math-errno",
];
const UNCHECKED: &[&str] = &["-O2", "-DSIMT_CHECKED=0"];
/// Hoisting a load out of its condition would show the checker an access that the kernel never makes.
const CHECKED: &[&str] = &[
    "-O1",
    "-fno-tree-loop-im",
    "-DSIMT_CHECKED=1",
    "-fsanitize=thread,bounds,alignment,shift",
    "--param=tsan-instrument-func-entry-exit=0",
];

struct Unit {
    source: PathBuf,
    /// The file that people edit, which `source` is or includes.
    origin: PathBuf,
    object: PathBuf,
    flags: &'static [&'static str],
}

fn main() {
    for folder in KERNEL_FOLDERS.iter().chain(&["driver"]) {
        println!("cargo:rerun-if-changed={folder}");
    }
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    let library = out.join("libcuda.so");
    let failure = build(&out, &library).err().unwrap_or_default();
    if !failure.is_empty() {
        for line in format!("the CUDA emulator was not built: {failure}").lines().take(40) {
            println!("cargo:warning={line}");
        }
        fs::write(&library, []).expect("OUT_DIR is writable");
    }
    fs::write(out.join("failure.txt"), failure).expect("OUT_DIR is writable");
}

fn build(out: &Path, library: &Path) -> Result<(), String> {
    if env::var("CARGO_CFG_TARGET_OS").as_deref() != Ok("linux") {
        return Err("it needs Linux and g++".into());
    }
    if !Path::new(KERNELS).is_dir() {
        return Err("it needs a checkout with symbolic links (git's core.symlinks)".into());
    }
    let tool = cc::Build::new().cpp(true).try_get_compiler().map_err(|error| error.to_string())?;
    let compiler = || {
        let mut command = Command::new(tool.path());
        command.args(COMMON).args(["-Idriver", "-I."]);
        if env::var("CARGO_CFG_TARGET_ARCH").as_deref() == Ok("x86_64") {
            command.arg("-mfma");
        }
        command
    };

    let units = units(out)?;
    let headers = [files("driver", "h"), files(KERNELS, "cuh"), vec!["build.rs".into()]].concat();
    let headers_changed = headers.iter().filter_map(|header| modified(header)).max();
    let stale: Vec<&Unit> = units
        .iter()
        .filter(|unit| modified(&unit.object) <= modified(&unit.origin).max(headers_changed))
        .collect();
    let jobs = env::var("NUM_JOBS").ok().and_then(|jobs| jobs.parse().ok()).unwrap_or(1);
    let compile = |unit: &Unit| {
        run(compiler().args(unit.flags).arg("-c").arg(&unit.source).arg("-o").arg(&unit.object))
    };
    thread::scope(|scope| {
        let (stale, compile) = (&stale, &compile);
        let workers: Vec<_> = (0..jobs)
            .map(|job| {
                scope.spawn(move || stale.iter().skip(job).step_by(jobs).try_for_each(|unit| compile(unit)))
            })
            .collect();
        workers.into_iter().try_for_each(|worker| worker.join().expect("compiling does not panic"))
    })?;

    // cudarc opens "libcuda.so", and the loader answers with a library of that soname if one is loaded.
    let link = ["-shared", "-pthread", "-Wl,-soname,libcuda.so", "-Wl,-z,defs", "-o"];
    run(compiler().args(link).arg(library).args(units.iter().map(|unit| &unit.object)))
}

fn units(out: &Path) -> Result<Vec<Unit>, String> {
    let named =
        |origin: &Path, suffix: &str| out.join(origin.file_name().unwrap_or_default()).with_extension(suffix);
    let mut units = Vec::new();
    for origin in files("driver", "cpp") {
        units.push(Unit { source: origin.clone(), object: named(&origin, "o"), origin, flags: &["-O2"] });
    }
    for origin in KERNEL_FOLDERS.iter().flat_map(|folder| files(folder, "cu")) {
        // The namespace keeps the linker from merging the two builds of an inline function.
        let source = named(&origin, "cu.cpp");
        let text = format!("#include \"simt.h\"\nnamespace {{\n#include \"{}\"\n}}\n", origin.display());
        fs::write(&source, text).map_err(|error| error.to_string())?;
        for (suffix, flags) in [("unchecked.o", UNCHECKED), ("checked.o", CHECKED)] {
            units.push(Unit {
                source: source.clone(),
                origin: origin.clone(),
                object: named(&origin, suffix),
                flags,
            });
        }
    }
    Ok(units)
}

fn files(folder: &str, extension: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let mut paths: Vec<_> =
        entries.filter(|path| path.extension().is_some_and(|found| found == extension)).collect();
    paths.sort();
    paths
}

fn modified(path: &Path) -> Option<SystemTime> {
    fs::metadata(path).and_then(|metadata| metadata.modified()).ok()
}

fn run(command: &mut Command) -> Result<(), String> {
    let program = command.get_program().display().to_string();
    let output =
        command.output().map_err(|error| format!("it needs g++, and {program} did not start: {error}"))?;
    if output.status.success() {
        return Ok(());
    }
    Err(format!("{program} failed:\n{}", String::from_utf8_lossy(&output.stderr)))
}
