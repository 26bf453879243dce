//! `logitmus bench`. No time is compared with anything.

use crate::Desk;

crate::tests![rows_have_a_time_and_a_floor, what_cannot_be_timed_is_no_run];

fn rows_have_a_time_and_a_floor(desk: &Desk) {
    for backend in ["cpu", "oracle"] {
        let filters = ["--filter", "beam-step-trie/k2", "--filter", "tree/records/*"];
        let ran = desk.logitmus(
            &[&["bench", "--backend", backend, "--json", "--save-inputs", "."], &filters[..]].concat(),
        );
        ran.assert(0, &[]);
        let report: serde_json::Value = serde_json::from_str(&ran.text).unwrap();
        let [step, tree] = &report["results"].as_array().unwrap()[..] else { panic!("{report}") };
        assert_eq!([&step["name"], &tree["name"]], ["beam-step-trie/k2", "tree/records/seeded"]);
        for (row, own) in [(step, ["memory_bytes", "build_us"]), (tree, ["compile_us", "first_call_us"])] {
            for field in ["median_us", "floor_us"].into_iter().chain(own) {
                assert!(row[field].as_f64().unwrap() > 0.0, "{field} of {row}");
            }
        }
        assert!(desk.read("tree-records-seeded.json").contains("draft_tokens"));
    }
}

fn what_cannot_be_timed_is_no_run(desk: &Desk) {
    desk.logitmus(&["bench", "--backend", "cuda-emulator"]).assert(2, &["cannot be timed"]);
    let cpu = |words: &[&str]| desk.logitmus(&[&["bench", "--backend", "cpu"], words].concat());
    cpu(&["--filter", "beam/*"]).assert(2, &["no row matches", "beam-step/k128"]);
    cpu(&["--threads", "0"]).assert(2, &["--threads"]);
    cpu(&["--instruction-set", "MMX"]).assert(2, &["no instruction set"]);
    desk.logitmus(&["bench", "--backend", "oracle", "--instruction-set", "AVX2"])
        .assert(2, &["--instruction-set is only for --backend cpu"]);
    cpu(&["--tokenizer", "absent.json"]).assert(2, &["absent.json"]);
}
