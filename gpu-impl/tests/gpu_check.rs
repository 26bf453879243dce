//! `scripts/gpu-check`, on a bundle whose programs are shell scripts.
#![cfg(target_os = "linux")]

use std::fs;
use std::os::unix::fs::symlink;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

const CRATE: &str = env!("CARGO_MANIFEST_DIR");

struct Bundle(PathBuf);

impl Bundle {
    fn new(name: &str) -> Self {
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("gpu-check").join(name);
        let _ = fs::remove_dir_all(&folder);
        fs::create_dir_all(folder.join("tests")).unwrap();
        for program in ["logitmus", "compute-sanitizer", "nvidia-smi", "tests/agreement", "tests/contract"] {
            symlink(Path::new(CRATE).join("tests/gpu_check/program"), folder.join(program)).unwrap();
        }
        Self(folder)
    }

    /// `defect` is one of gpu_check/program.
    fn start(&self, words: &[&str], defect: &str) -> Child {
        let path = format!("{}:{}", self.0.display(), std::env::var("PATH").unwrap());
        let mut script = Command::new(Path::new(CRATE).join("../scripts/gpu-check"));
        script.args(words).arg(".").current_dir(&self.0).process_group(0);
        script.env("PATH", path).env("OUT", "out").env("TMPDIR", &self.0).env("DEFECT", defect);
        script.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    }

    fn run(&self, words: &[&str], defect: &str) -> (Option<i32>, String) {
        ended(self.start(words, defect))
    }

    fn archived(&self, name: &str) -> String {
        let mut tar = Command::new("tar");
        tar.args(["-xzOf", "out/gpu-check.tar.gz", &format!("./{name}")]).current_dir(&self.0);
        String::from_utf8(tar.output().unwrap().stdout).unwrap()
    }
}

fn ended(script: Child) -> (Option<i32>, String) {
    let output = script.wait_with_output().unwrap();
    (output.status.code(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[test]
fn stages_run_one_at_a_time_into_one_archive() {
    let bundle = Bundle::new("stages");
    for stage in ["suite-f16", "sanitizer-race*"] {
        let (status, text) = bundle.run(&["--stage", stage], "");
        assert_eq!((status, text.matches("passed").count()), (Some(0), 1), "{text}");
    }
    assert_eq!(fs::read_dir(bundle.0.join("out")).unwrap().count(), 1);
    assert_eq!(bundle.archived("suite-f16.log"), "logitmus run --backend cuda --dtype f16\n");
    let sanitized = bundle.archived("sanitizer-racecheck.log");
    assert!(sanitized.starts_with("compute-sanitizer --tool racecheck --error-exitcode 1 ./tests/contract"));
}

#[test]
fn a_stage_must_be_a_listed_one() {
    let bundle = Bundle::new("list");
    assert!(bundle.run(&["--list"], "").1.starts_with("speed\nsuite\n"));
    let (status, text) = bundle.run(&["--stage", "sped"], "");
    assert!(status == Some(2) && text.contains("no stage matches 'sped'"), "{text}");
}

#[test]
fn a_failure_shows_the_end_of_its_log_and_stops_no_other_stage() {
    let bundle = Bundle::new("failure");
    let (status, text) = bundle.run(&["--stage", "test-agreement", "--stage", "test-contract"], "fails");
    assert!(status == Some(1) && text.contains("FAILED with status 101"), "{text}");
    assert!(text.contains("    1000000\ntest-contract") && text.contains("passed"), "{text}");
    let log = bundle.archived("test-agreement.log");
    assert!(log.starts_with("agreement --skip") && log.ends_with("\n1000000\n") && log.len() < 3 << 20);
}

#[test]
fn a_run_that_is_cut_short_leaves_its_archive() {
    for signal in ["-TERM", "-KILL"] {
        let bundle = Bundle::new(signal);
        let script = bundle.start(&["--stage", "suite", "--stage", "test-agreement"], "hangs");
        let deadline = Instant::now() + Duration::from_secs(50);
        while bundle.archived("test-agreement.log").is_empty() && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(200));
        }
        Command::new("bash").arg("-c").arg(format!("kill {signal} -- -{}", script.id())).status().unwrap();
        let (status, text) = ended(script);
        assert_eq!(bundle.archived("test-agreement.log"), "agreement --skip emulated\n");
        assert!(text.contains("passed") && bundle.archived("summary.log").contains("passed"), "{text}");
        if signal == "-TERM" {
            assert!(status == Some(2) && bundle.archived("summary.log").contains("CUT SHORT"), "{text}");
        }
    }
}

#[test]
fn packed_binaries_are_unpacked_for_the_run_alone() {
    let bundle = Bundle::new("packed");
    let pack = "tar -czhf binaries.tar.gz logitmus tests && rm -r logitmus tests";
    assert!(Command::new("sh").args(["-c", pack]).current_dir(&bundle.0).status().unwrap().success());
    let (status, text) = bundle.run(&["--stage", "suite", "--stage", "test-contract"], "");
    assert_eq!((status, text.matches("passed").count()), (Some(0), 2), "{text}");
    // The archive, two tools and `out`.
    assert_eq!(fs::read_dir(&bundle.0).unwrap().count(), 4);
}
