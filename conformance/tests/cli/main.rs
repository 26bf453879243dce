//! The `logitmus` command, as a user runs it.

mod bad_engines;
mod baselines;
mod commands;
mod drivers;
mod engines;
mod fakes;
mod fuzz;
mod gating;
mod job;
mod own_schemas;
mod page;
mod released_names;
mod reports;
mod reproduce;
mod requests;
mod retries;
mod saved_files;
mod shards;
mod speed;
mod terminal;
mod test_model;
mod trials;
mod unruly;
mod versions;

use std::process::{Command, Output};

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

    fn command(&self, words: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_logitmus"));
        command.args(words).current_dir(&self.0);
        command
    }

    fn command_with_fake(&self, words: &[&str], defect: &str) -> Command {
        let mut command = self.command(words);
        command.arg("--").arg(std::env::current_exe().unwrap()).args([AS_ADAPTER, defect]);
        command
    }

    fn logitmus(&self, words: &[&str]) -> Ran {
        self.command(words).output().unwrap().into()
    }

    fn with_fake(&self, words: &[&str], defect: &str) -> Ran {
        self.command_with_fake(words, defect).output().unwrap().into()
    }

    /// `logitmus run` against the fake with this defect.
    fn judge(&self, defect: &str, words: &[&str]) -> Ran {
        self.with_fake(&[&["run"], words].concat(), defect)
    }

    fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    fn write(&self, name: &str, text: &str) {
        std::fs::write(self.0.path().join(name), text).unwrap();
    }

    fn json(&self, name: &str) -> serde_json::Value {
        serde_json::from_str(&self.read(name)).unwrap()
    }

    /// The `cases` of the report `report.json`.
    fn reported(&self) -> Vec<serde_json::Value> {
        self.json("report.json")["cases"].as_array().unwrap().clone()
    }
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        Self { status: output.status.code().unwrap(), text }
    }
}

impl Ran {
    #[track_caller]
    fn assert_once(&self, status: i32, phrase: &str) {
        self.assert(status, &[phrase]);
        assert_eq!(self.text.matches(phrase).count(), 1, "{}", self.text);
    }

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
        pub(crate) const TESTS: &[(&str, fn(&Desk))] = &[$((stringify!($name), $name)),*];
    };
}

fn main() {
    if let Some(defect) = std::env::args().skip_while(|word| word != AS_ADAPTER).nth(1) {
        if let Some(name) = defect.strip_prefix(retries::PREFIX) {
            return retries::serve(name);
        }
        return match (defect.strip_prefix(unruly::PREFIX), defect.strip_prefix('@')) {
            (Some(name), _) => unruly::serve(name),
            (_, Some(defects)) => job::serve(defects),
            _ => fakes::serve(defect),
        };
    }
    if let Ok(defects) = std::env::var(trials::AS_TESTS) {
        trials::be_the_tests(defects);
    }
    let trial = |&(name, test): &(&str, fn(&Desk))| {
        Trial::test(name, move || {
            test(&Desk::new());
            Ok(())
        })
    };
    let trials = [
        bad_engines::TESTS,
        baselines::TESTS,
        commands::TESTS,
        drivers::TESTS,
        engines::TESTS,
        fuzz::TESTS,
        gating::TESTS,
        own_schemas::TESTS,
        page::TESTS,
        released_names::TESTS,
        reports::TESTS,
        reproduce::TESTS,
        requests::TESTS,
        retries::TESTS,
        saved_files::TESTS,
        shards::TESTS,
        speed::TESTS,
        terminal::TESTS,
        test_model::TESTS,
        trials::TESTS,
        versions::TESTS,
    ]
    .into_iter()
    .flatten()
    .map(trial);
    libtest_mimic::run(&Arguments::from_args(), trials.collect()).exit();
}
