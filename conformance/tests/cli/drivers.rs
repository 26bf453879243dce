//! The `cuda` backend on a machine that cannot run it. A stand-in driver hides any real one.

mod stand_in;

use std::fs::File;
use std::process::Command;

use crate::{Desk, Ran, SWITCH, SWITCHES};

crate::tests![
    a_missing_driver_is_no_run,
    an_unusable_driver_is_no_run,
    a_stub_without_a_driver_is_no_run,
    a_stub_beside_a_driver_is_passed_over,
    a_gpu_that_does_not_open_is_no_run,
    exhausted_memory_costs_one_case_and_is_no_verdict,
    a_server_goes_on_after_exhausted_memory,
];

const OUT_OF_MEMORY: &str = "the device ran out of memory while allocating";

impl Desk {
    fn with_its_driver(&self, words: &[&str], input: &str) -> Ran {
        self.write("input", input);
        let mut command = Command::new(env!("CARGO_BIN_EXE_logitmus"));
        command.args(words).current_dir(&self.0).env("LD_LIBRARY_PATH", self.0.path());
        let output = command.stdin(File::open(self.0.path().join("input")).unwrap()).output().unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(!text.contains("panicked"), "{text}");
        Ran { status: output.status.code().unwrap(), text }
    }

    #[track_caller]
    fn assert_no_command_runs(&self, why: &str) {
        for verb in ["run", "serve", "bench"] {
            self.with_its_driver(&[verb, "--backend", "cuda"], "").assert(2, &[why]);
        }
    }

    #[track_caller]
    fn assert_there_is_no_gpu(&self, why: &str) {
        self.assert_no_command_runs(why);
        self.with_its_driver(&["run", "--filter", SWITCH], "").assert(0, &["this is not a GPU run", why]);
    }
}

fn a_missing_driver_is_no_run(desk: &Desk) {
    stand_in::install_none(desk.0.path());
    desk.assert_there_is_no_gpu("no NVIDIA driver was found");
}

fn an_unusable_driver_is_no_run(desk: &Desk) {
    for (defect, why) in [
        ("-DVERSION=11080", "the NVIDIA driver is too old: it supports CUDA 11.8, and 12.0 is needed"),
        ("-DVERSION=0", "the NVIDIA driver is too old: it lacks some calls of CUDA 12.0"),
        ("-DINIT_STATUS=100", "the NVIDIA driver found no GPU"),
        ("-DINIT_STATUS=803", "the NVIDIA driver did not start (CUDA error 803)"),
        ("-DDEVICES=0", "there is no GPU 0: the NVIDIA driver found 0"),
        ("-DMAJOR=7", "GPU 0 is too old: it has compute capability 7.0, and 7.5 is needed"),
    ] {
        stand_in::install_bare(desk.0.path(), defect);
        desk.assert_there_is_no_gpu(why);
    }
}

fn a_stub_without_a_driver_is_no_run(desk: &Desk) {
    stand_in::install_none(desk.0.path());
    stand_in::install_stub(desk.0.path(), "libcuda.so");
    desk.assert_there_is_no_gpu("no NVIDIA driver was found (libcuda.so.1 does not load)");
    // Container images often give it the driver's name, to get through a build.
    stand_in::install_stub(desk.0.path(), "libcuda.so.1");
    desk.assert_there_is_no_gpu("no NVIDIA driver was found (libcuda.so.1 is a toolkit's stub)");
}

fn a_stub_beside_a_driver_is_passed_over(desk: &Desk) {
    stand_in::install_whole(desk.0.path(), "-DSOUND");
    stand_in::install_stub(desk.0.path(), "libcuda.so");
    let ran = desk.with_its_driver(&["run", "--filter", SWITCH, "--report", "report.json"], "");
    ran.assert(0, &[]);
    assert_eq!(desk.json("report.json")["engine"]["name"], "cuda");
    assert_eq!(desk.reported()[0]["verdict"], "pass");
}

fn a_gpu_that_does_not_open_is_no_run(desk: &Desk) {
    for (defect, why) in [
        ("-DMODULE_STATUS=222", "the NVIDIA driver is too old to compile the kernels, which need CUDA 12.0"),
        ("-DMODULE_STATUS=2", "the device ran out of memory while loading the kernels"),
        ("-DCONTEXT_STATUS=2", "the device ran out of memory while opening the device"),
    ] {
        stand_in::install_whole(desk.0.path(), defect);
        desk.assert_no_command_runs(why);
        desk.with_its_driver(&["run"], "").assert(2, &[why]);
    }
}

fn exhausted_memory_costs_one_case_and_is_no_verdict(desk: &Desk) {
    stand_in::install_whole(desk.0.path(), "-DFAILING_ALLOCATION=2");
    let files = ["--report", "report.json", "--baseline", "known.toml", "--write-baseline"];
    let ran =
        desk.with_its_driver(&[&["run", "--backend", "cuda", "--filter", SWITCHES], &files[..]].concat(), "");
    ran.assert(2, &[&format!("not every request could be made: {OUT_OF_MEMORY}")]);
    let verdicts = Vec::from_iter(desk.reported().into_iter().map(|case| case["verdict"].clone()));
    assert!(verdicts[0] == "error" && verdicts[1..].iter().all(|it| it == "pass") && verdicts.len() > 1);
    assert!(!desk.0.path().join("known.toml").exists());

    desk.with_its_driver(&["bench", "--backend", "cuda"], "").assert(2, &[OUT_OF_MEMORY]);
}

fn a_server_goes_on_after_exhausted_memory(desk: &Desk) {
    stand_in::install_whole(desk.0.path(), "-DFAILING_ALLOCATION=2");
    let requests = format!("{}\n", r#"{"id":"1","op":"sample","logits":[[0,3,1]]}"#).repeat(2);
    let ran = desk.with_its_driver(&["serve", "--backend", "cuda"], &requests);
    let error = format!(r#"{{"id":"1","error":{{"message":"{OUT_OF_MEMORY}"#);
    ran.assert(2, &[&error, r#"{"id":"1","result":{"tokens":[[1]]"#]);
}
