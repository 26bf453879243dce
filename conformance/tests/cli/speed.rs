//! `logitmus bench`. No time is compared with anything.

use serde_json::{Value, json};

use crate::Desk;

crate::tests![
    rows_have_a_time_and_a_floor,
    schemas_are_timed_on_the_instances_that_fit,
    what_cannot_be_timed_is_no_run
];

fn rows_have_a_time_and_a_floor(desk: &Desk) {
    for backend in ["cpu", "oracle"] {
        let filters = ["--filter", "beam-step-trie/k2", "--filter", "tree/records/*"];
        let ran = desk.logitmus(
            &[&["bench", "--backend", backend, "--json", "--save-inputs", "."], &filters[..]].concat(),
        );
        ran.assert(0, &[]);
        let report: Value = serde_json::from_str(&ran.text).unwrap();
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

fn schemas_are_timed_on_the_instances_that_fit(desk: &Desk) {
    let vocab = Value::from_iter(["[", "]", "1", ",", "1,"].into_iter().zip(0..));
    let model = json!({"type": "BPE", "vocab": vocab, "merges": []});
    desk.write("tokenizer.json", &json!({"model": model, "decoder": {"type": "Fuse"}}).to_string());
    let bench = |schema: Value| {
        let tests = [(json!([1, 1]), true), (json!(1), false)]
            .map(|(data, valid)| json!({"data": data, "valid": valid}));
        desk.write("schemas.jsonl", &json!({"schema": schema, "tests": tests}).to_string());
        let words = "bench --backend cpu --tokenizer tokenizer.json --schemas schemas.jsonl --filter schemas/* --save-inputs .";
        desk.logitmus(&Vec::from_iter(words.split(' ')))
    };
    bench(json!({"type": "array"})).assert(0, &["schemas/tokenizer", "99th percentile"]);
    assert_eq!(desk.json("schemas-tokenizer.json")["jobs"][0]["instances"], json!([[0, 4, 2, 1]]));
    bench(json!({"type": "string"})).assert(2, &["schemas.jsonl", "no schema with a valid instance"]);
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
