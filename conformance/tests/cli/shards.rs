//! A run in parts, and `merge`.

use serde_json::json;

use crate::job::BOTH;
use crate::{Desk, SWITCH};

crate::tests![
    merged_shards_are_the_whole_run,
    merging_refuses_all_but_each_part_of_one_run,
    a_shard_that_judged_nothing_leaves_the_verdict_to_merge,
];

fn merged_shards_are_the_whole_run(desk: &Desk) {
    desk.with_cases(&["beam/parent-switch/*", "tree/eos/*"]);
    desk.run("--report whole.json @stale", 1, &[]);
    desk.run("--baseline whole.toml --write-baseline @stale", 0, &[]);
    for index in 1..=3 {
        desk.run(&format!("--shard {index}/3 --baseline whole.toml --report {index}.json @stale"), 0, &[]);
    }
    desk.expect("merge 3.json 1.json 2.json --report merged.json", 1, &["FAIL beam/"]);
    assert_eq!(desk.read("merged.json"), desk.read("whole.json"));
    let merge = "merge 1.json 2.json 3.json --fixtures cases.json --baseline";
    desk.expect(&format!("{merge} merged.toml --write-baseline"), 0, &[]);
    assert_eq!(desk.read("merged.toml"), desk.read("whole.toml"));
    desk.expect(&format!("{merge} whole.toml --require tree.live-row"), 0, &["All is as"]);
    desk.expect(&format!("{merge} whole.toml --require mask.accept"), 1, &["REQUIRED BUT UNTESTED"]);
    desk.write("whole.toml", &(desk.read("whole.toml") + "[failures.\"beam/gone\"]\nreason = \"It was.\"\n"));
    desk.expect(&format!("{merge} whole.toml"), 1, &["STALE ENTRY beam/gone"]);
    desk.with_cases(&BOTH);
    desk.expect(&format!("{merge} whole.toml"), 2, &["the run had other cases"]);
}

fn merging_refuses_all_but_each_part_of_one_run(desk: &Desk) {
    desk.with_cases(&BOTH);
    desk.run("--shard 1/2 --report 1.json @sound", 0, &["1 case, shard 1/2"]);
    desk.expect("merge 1.json", 2, &["shard 2/2 is missing"]);
    desk.expect("merge 1.json 1.json", 2, &["are both shard 1/2"]);
    for (words, message) in [
        ("--shard 2/3 @sound".into(), "the number of shards"),
        ("--shard 2/2 @sums".into(), "the profile"),
        ("--shard 2/2 @hostile".into(), "the engine or its version"),
        ("--shard 2/2 @small".into(), "the engine's handshake"),
        (format!("--shard 2/2 --filter {SWITCH} @sound"), "--filter or --scale"),
        ("@sound".into(), "is of a whole run"),
    ] {
        desk.run(&format!("--report 2.json {words}"), 0, &[]);
        desk.expect("merge 1.json 2.json", 2, &[message]);
    }
    desk.run("--shard 2/2 --report 2.json @sound", 0, &[]);
    let sound = desk.json("2.json");
    for (field, value, message) in [
        ("cases", json!([]), "each case of their run exactly once"),
        ("interrupted", json!(true), "was interrupted"),
        ("format", json!(99), "format 99 is newer"),
    ] {
        let mut edited = sound.clone();
        edited[field] = value;
        desk.write("2.json", &edited.to_string());
        desk.expect("merge 1.json 2.json", 2, &[message]);
    }
    for shard in ["0/2", "3/2", "1/0", "1"] {
        desk.run(&format!("--shard {shard} @sound"), 2, &["expected I/N"]);
    }
    desk.run("--shard 1/2 --require beam.* @sound", 2, &["give them to `logitmus merge`"]);
}

fn a_shard_that_judged_nothing_leaves_the_verdict_to_merge(desk: &Desk) {
    desk.with_cases(&BOTH);
    desk.run("--shard 1/2 @small", 2, &["nothing was judged"]);
    desk.run("--shard 1/2 --report 1.json @small", 0, &["This shard judged nothing"]);
    desk.run("--shard 2/2 --report 2.json @small", 0, &[]);
    desk.expect("merge 1.json 2.json", 0, &["1 passed"]);
    for index in 1..=2 {
        desk.run(&format!("--filter {SWITCH} --shard {index}/2 --report {index}.json @small"), 0, &[]);
    }
    desk.expect("merge 1.json 2.json --report r.xml", 2, &["nothing was judged"]);
    assert_eq!(desk.outcomes("r.xml")[1], "failure: the engine supports none of these cases");
}
