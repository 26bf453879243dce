//! The `logitmus` command, as a user runs it.

mod baselines;
mod commands;
mod drivers;
mod engines;
mod fakes;
mod fuzz;
mod speed;

use std::process::Command;

use libtest_mimic::{Arguments, Trial};
use tempfile::TempDir;

const AS_ADAPTER: &str = "--be-the-adapter";
const SWITCH: &str = "beam/parent-switch/both-from-first";
const SWITCHES: &str = "beam/parent-switch/*";

/// An empty folder to run the command in.
struct Desk(TempDir);

struct Ran {
    status: i32,
    /// Standard output, then standard error.
    text: String,
}

impl Desk {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn logitmus(&self, words: &[&str]) -> Ran {
        let output =
            Command::new(env!("CARGO_BIN_EXE_logitmus")).args(words).current_dir(&self.0).output().unwrap();
        Ran {
            status: output.status.code().unwrap(),
            text: String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
        }
    }

    /// `logitmus run` against the fake with this defect.
    fn judge(&self, defect: &str, words: &[&str]) -> Ran {
        let this_binary = std::env::current_exe().unwrap();
        self.logitmus(&[&["run"], words, &["--", this_binary.to_str().unwrap(), AS_ADAPTER, defect]].concat())
    }

    fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    fn write(&self, name: &str, text: &str) {
        std::fs::write(self.0.path().join(name), text).unwrap();
    }

    /// The `cases` of the report `report.json`.
    fn reported(&self) -> Vec<serde_json::Value> {
        serde_json::from_str::<serde_json::Value>(&self.read("report.json")).unwrap()["cases"]
            .as_array()
            .unwrap()
            .clone()
    }
}

impl Ran {
    #[track_caller]
    fn assert(&self, status: i32, phrases: &[&str]) {
        assert_eq!(self.status, status, "{}", self.text);
        for phrase in phrases {
            assert!(self.text.contains(phrase), "no {phrase:?} in:\n{}", self.text);
        }
    }
}

/// Lists functions that take a [`Desk`] as trials.
#[macro_export]
macro_rules! tests {
    ($($name:ident),* $(,)?) => {
        pub const TESTS: &[(&str, fn(&Desk))] = &[$((stringify!($name), $name)),*];
    };
}

fn main() {
    if let Some(defect) = std::env::args().skip_while(|word| word != AS_ADAPTER).nth(1) {
        return fakes::serve(defect);
    }
    let trial = |&(name, test): &(&str, fn(&Desk))| {
        Trial::test(name, move || {
            test(&Desk::new());
            Ok(())
        })
    };
    let trials =
        [baselines::TESTS, commands::TESTS, drivers::TESTS, engines::TESTS, fuzz::TESTS, speed::TESTS]
            .into_iter()
            .flatten()
            .map(trial);
    libtest_mimic::run(&Arguments::from_args(), trials.collect()).exit();
}
