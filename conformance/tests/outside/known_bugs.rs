//! `logitmus fuzz --baseline` and `--accepted`.

use std::fs;

use tempfile::TempDir;

use crate::{assert_says, logitmus, read, write};

const KNOWN: &str = "top-k-keeps-one-more";
const FUZZ: &str = "fuzz --seed 2 --cases 150 --op process";

/// A folder with the baseline of an engine that has one bug.
fn with_baseline(bug: &str) -> TempDir {
    let folder = TempDir::new().unwrap();
    logitmus(
        &folder,
        &format!("run --filter process/top-k/* --baseline b.toml --write-baseline --planted {bug}"),
        0,
    );
    let baseline = read(&folder, "b.toml").replace("bugs = []", "bugs = [\"old\"]");
    write(&folder, "b.toml", &(baseline + "\n[bugs.old]\ntitle = \"Old\"\n"));
    folder
}

#[test]
fn a_known_bug_is_counted_and_fails_nothing() {
    let folder = with_baseline(KNOWN);
    let text = logitmus(&folder, &format!("{FUZZ} --baseline b.toml --planted {KNOWN}"), 0);
    assert_says(
        &text,
        &["known: ", " × old\n", "0 distinct failures outside the baseline", "--baseline b.toml"],
    );
    assert!(!folder.path().join("fuzz-failures").exists());
    logitmus(&folder, &format!("{FUZZ} --planted {KNOWN}"), 1);
}

#[test]
fn another_bug_fails_until_it_is_accepted() {
    let folder = with_baseline(KNOWN);
    let other = "--baseline b.toml --planted first-position-is-processed";
    assert_says(
        &logitmus(&folder, &format!("{FUZZ} {other}"), 1),
        &["No known bug explains", "--accepted DIR"],
    );
    fs::create_dir(folder.path().join("known")).unwrap();
    fs::rename(folder.path().join("fuzz-failures"), folder.path().join("known/new")).unwrap();
    assert_says(&logitmus(&folder, &format!("{FUZZ} --accepted known {other}"), 0), &[" × new\n"]);
}

/// Both bugs need only top-k. But the known cases now pass, or fail in another way.
#[test]
fn a_bug_that_was_fixed_hides_no_other_of_its_rule() {
    let folder = with_baseline("top-k-cuts-ties");
    let text = logitmus(&folder, &format!("{FUZZ} --baseline b.toml --planted {KNOWN}"), 1);
    assert_says(&text, &["rule process.top-k"]);
}

/// Its failures include malformed trees and a very deep one, whose features cannot be worked out.
#[test]
fn the_baseline_of_a_real_engine_is_read() {
    let folder = TempDir::new().unwrap();
    let mut baseline: toml::Table = include_str!("../../baselines/xgrammar.toml").parse().unwrap();
    baseline.insert("conditions".into(), toml::toml! { logits_via = "model" }.into());
    write(&folder, "b.toml", &baseline.to_string());
    logitmus(&folder, "fuzz --seed 1 --cases 5 --op matcher --baseline b.toml --backend oracle", 0);
}

#[test]
fn a_baseline_of_other_cases_or_conditions_is_refused() {
    let folder = with_baseline(KNOWN);
    let line = format!("{FUZZ} --baseline b.toml --planted {KNOWN}");
    assert_says(&logitmus(&folder, &format!("{line} --profile vllm"), 2), &["CHANGED CONDITION"]);
    write(&folder, "b.toml", &read(&folder, "b.toml").replace("process/top-k/", "process/gone/"));
    assert_says(&logitmus(&folder, &line, 2), &["not among the cases; see --fixtures"]);
}
