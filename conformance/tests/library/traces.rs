//! The oracle's way to its answers, as a reviewer reads it in a diff.

use logitmus::Profile;

use crate::bench;

fn assert_traces(name: &str, ids: &[&str]) {
    let trace = |id: &&str| {
        let lines = logitmus::internal::draw(&bench::case(id).request(), &Profile::default());
        format!(
            "{id}\n{}",
            lines.iter().map(|line| format!("  {line}").trim_end().to_owned() + "\n").collect::<String>()
        )
    };
    insta::assert_snapshot!(name, ids.iter().map(trace).collect::<Vec<_>>().join("\n"));
}

#[test]
fn parent_switches() {
    let ids = ["both-from-first", "swap", "all-from-last", "under-a-trie"]
        .map(|name| format!("beam/parent-switch/{name}"));
    assert_traces("parent_switches", &ids.each_ref().map(String::as_str));
}

#[test]
fn finished_beams() {
    let ids = [
        "beam/finish/eos-at-rank-k",
        "beam/finish/eos-just-beyond-k",
        "beam/finish/eviction",
        "beam/finish/eos-at-cap",
        "beam/stopping/immediate",
        "beam/stopping/heuristic-stops",
        "beam/stopping/never-looks-to-the-cap",
    ];
    assert_traces("finished_beams", &ids);
}

#[test]
fn constraints() {
    let ids = [
        "beam/constraint/lost-member",
        "beam/constraint/dead-end",
        "beam/constraint/minimum-kills-a-short-member",
        "beam/dead-beams/all-rows-banned",
    ];
    assert_traces("constraints", &ids);
}

#[test]
fn trees() {
    let ids = [
        "tree/rejected/middle-sibling",
        "tree/eos/in-the-middle",
        "tree/restore/hidden-leak",
        "tree/root/prefix-ended",
    ];
    assert_traces("trees", &ids);
}

#[test]
fn other_operations() {
    let ids = [
        "process/chain/top-k-before-top-p",
        "sample/top-p/crossing-token",
        "stop/block/eos-second",
        "stop/beam/stop-token-ends-one-beam",
        "verify/greedy/miss-in-the-middle",
        "mask/apply/some-rows",
        "mask/rollback/over-eos",
    ];
    assert_traces("other_operations", &ids);
}
