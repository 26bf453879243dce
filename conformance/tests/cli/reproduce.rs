//! `logitmus reproduce`.

use crate::Desk;

crate::tests![a_large_case_is_shrunk_and_shown_with_both_answers, a_bug_that_is_gone_is_named];

const BUGGY: [&str; 2] = ["--planted", "counts-saturate-at-255"];

/// Writes a baseline in which one bug has every failure.
fn with_a_baseline(desk: &Desk) {
    let run = [
        "run",
        "--filter",
        "process/frequency-penalty/count-beyond-*",
        "--baseline",
        "b.toml",
        "--write-baseline",
    ];
    desk.logitmus(&[&run[..], &BUGGY].concat()).assert(0, &["FAIL"]);
    let named = desk.read("b.toml").replace("bugs = []", r#"bugs = ["it"]"#);
    desk.write("b.toml", &(named + "\n[bugs.it]\ntitle = \"Counts <b>stick</b>\"\n"));
}

fn a_large_case_is_shrunk_and_shown_with_both_answers(desk: &Desk) {
    with_a_baseline(desk);
    desk.logitmus(&[&["reproduce", "--baseline", "b.toml"][..], &BUGGY].concat()).assert(0, &[]);
    insta::assert_snapshot!(desk.read("reproductions.md"));
    let over_it = ["reproduce", "--baseline", "b.toml", "--output", "b.toml"];
    desk.logitmus(&[&over_it[..], &BUGGY].concat()).assert(2, &["b.toml"]);
}

fn a_bug_that_is_gone_is_named(desk: &Desk) {
    with_a_baseline(desk);
    desk.write("reproductions.md", "kept");
    let reproduce = || desk.logitmus(&["reproduce", "--baseline", "b.toml", "--backend", "oracle"]);
    let ran = reproduce();
    ran.assert(1, &["NOT REPRODUCED Counts <b>stick</b>"]);
    assert_eq!(desk.read("reproductions.md"), "kept");
    desk.write("b.toml", &desk.read("b.toml").replace("count-beyond-", "mine-"));
    reproduce().assert(2, &["no case of the bug it"]);
}
