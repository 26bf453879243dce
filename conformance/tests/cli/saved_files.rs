//! Fixtures, profiles and baselines as people save them, and how our own files are written.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use crate::{Desk, SWITCH, SWITCHES};

crate::tests![
    a_fixture_and_a_profile_give_one_report_however_they_were_saved,
    a_baseline_gates_alike_however_it_was_saved,
    what_editors_leave_in_a_folder_is_passed_over,
    a_bad_fixture_names_its_file_line_and_field,
    a_bad_profile_names_its_file_line_and_field,
    a_bad_baseline_names_its_file_line_and_field_and_is_left_alone,
    a_file_that_is_no_text_or_has_no_end_is_refused,
    a_write_that_fails_leaves_the_old_file_whole,
    a_replaced_file_keeps_its_link_and_its_mode,
    no_output_replaces_an_input,
    a_copy_of_our_own_cases_is_read,
];

const CASES: &str = r#"{"format": 1, "cases": [
  {"id": "beam/café",
   "purpose": "Takes the worst token.",
   "rules": ["beam.best-candidates"],
   "request": {"op": "beam_search",
     "model": {"vocab_size": 4, "default": [0, 2, "-inf", 1]},
     "processors": [{"kind": "no_repeat_ngram",
                     "size": 3}],
     "prompts": [[1],
                 [0]],
     "beam_width": 2, "max_new_tokens": 1}},
  {"id": "sample/greedy", "purpose": "The same.", "rules": ["sample.greedy"],
   "request": {"op": "sample", "logits": [[0, 2],
                                          [1, 3]]}}
]}"#;
const PROFILE: &str = "{\"format\": 1,\n\"name\": \"moteur é\",\n\"beam\": {\"score\": \"sum\"}}";
const BASELINE: &str = r#"format = 1
missing_ops = ["verify"]

[failures."beam/parent-switch/swap"]
reason = "Known."
rules = ["beam.hook-sees-ancestry"]
"#;

/// With a byte-order mark, CRLF and blank lines.
fn from_notepad(text: &str) -> String {
    format!("\u{feff}\r\n{}\r\n\r\n", text.replace('\n', "\r\n\r\n"))
}

/// With the keys of every object reversed, and every integer as a real number.
fn from_a_script(text: &str) -> String {
    use serde_json::Value;
    fn rewrite(value: Value) -> Value {
        match value {
            Value::Object(fields) => {
                fields.into_iter().rev().map(|(key, value)| (key, rewrite(value))).collect()
            }
            Value::Array(items) => items.into_iter().map(rewrite).collect(),
            Value::Number(number) => number.as_f64().into(),
            other => other,
        }
    }
    rewrite(serde_json::from_str(text).unwrap()).to_string().replace('é', "\\u00e9")
}

fn a_fixture_and_a_profile_give_one_report_however_they_were_saved(desk: &Desk) {
    let report = |folder: &str, save: fn(&str) -> String| {
        let profile = format!("{folder} profil.json");
        fs::create_dir(desk.0.path().join(folder)).unwrap();
        desk.write(&format!("{folder}/mes cas é.JSON"), &save(CASES));
        desk.write(&profile, &save(PROFILE));
        let run = ["run", "--backend", "oracle", "--fixtures", folder, "--profile", &profile];
        desk.logitmus(&[&run[..], &["--report", "résumé.json", "--report-command", "check"]].concat())
            .assert(0, &["moteur é", "2 passed"]);
        desk.read("résumé.json")
    };
    let clean = report("clean", str::to_owned);
    assert!(clean.contains("beam/café"));
    assert_eq!(report("Données", from_notepad), clean);
    assert_eq!(report("脚本", from_a_script), clean);
}

fn a_baseline_gates_alike_however_it_was_saved(desk: &Desk) {
    let gate = |flags: &[&str]| {
        desk.judge("stale-hook", &[&["--filter", SWITCHES, "--baseline", "déjà vu.toml"], flags].concat())
    };
    gate(&["--write-baseline"]).assert(0, &[]);
    let clean = desk.read("déjà vu.toml");
    let mut tables = Vec::from_iter(clean.split("\n\n").map(str::trim_end));
    tables[1..].reverse();
    for saved in [from_notepad(&clean), clean.replace("format = 2", "format = 2.0"), tables.join("\n")] {
        assert_ne!(saved, clean);
        desk.write("déjà vu.toml", &saved);
        gate(&[]).assert(0, &["All is as déjà vu.toml says"]);
        gate(&["--write-baseline"]).assert(0, &[]);
        assert_eq!(desk.read("déjà vu.toml"), clean);
    }
}

fn what_editors_leave_in_a_folder_is_passed_over(desk: &Desk) {
    desk.write("cases.json", CASES);
    desk.write("._cases.json", "\0\u{5}\u{16}\u{7}");
    fs::create_dir(desk.0.path().join(".ipynb_checkpoints")).unwrap();
    desk.write(".ipynb_checkpoints/cases-checkpoint.json", CASES);
    symlink("nowhere", desk.0.path().join(".#cases.json")).unwrap();
    desk.logitmus(&["run", "--backend", "oracle", "--fixtures", "."]).assert(0, &["2 passed"]);
}

/// Each row is what is replaced in `clean`, by what, and the message after the file's name.
fn refuses(desk: &Desk, command: &[&str], clean: &str, rows: &[(&str, &str, &str)]) {
    let file = command.last().unwrap();
    for (old, new, message) in rows {
        assert!(clean.contains(old), "{old}");
        let spoilt = format!("\u{feff}{}", clean.replacen(old, new, 1).replace('\n', "\r\n"));
        desk.write(file, &spoilt);
        desk.logitmus(command).assert(2, &[&format!("logitmus: {file}: {message}")]);
        assert_eq!(desk.read(file), spoilt);
    }
}

fn a_bad_fixture_names_its_file_line_and_field(desk: &Desk) {
    let spelling = r#"JSON has no Infinity or NaN; write "-inf", "inf" or "nan", in quotes"#;
    let bare = format!("line 6: cases[0].request.model.default[2]: {spelling}");
    #[rustfmt::skip]
    refuses(desk, &["list", "--fixtures", "cases.json"], CASES, &[
        (r#""-inf""#, "-Infinity", &bare),
        (r#""-inf""#, "NaN", &bare),
        (r#""-inf""#, "-inf", &bare),
        ("purpose", "porpoise", "line 3: cases[0].porpoise: unknown field `porpoise`; did you mean `purpose`?"),
        ("beam_width", "beamWidth", "line 11: cases[0].request.beamWidth: unknown field `beamWidth`; did you mean `beam_width`?"),
        ("best-candidates", "best_candidate", "line 4: cases[0].rules[0]: unknown value `beam.best_candidate`; did you mean `beam.best-candidates`?"),
        ("beam_search", "beam-search", "line 5: cases[0].request.op: unknown value `beam-search`; did you mean `beam_search`?"),
        ("no_repeat_ngram", "no-repeat-ngram", "line 7: cases[0].request.processors[0].kind: unknown value `no-repeat-ngram`; did you mean `no_repeat_ngram`?"),
        ("\"kind\"", "\"Kind\"", "line 7: cases[0].request.processors[0].kind: missing field `kind`; is `Kind` meant to be it?"),
        ("\"size\": 3", "\"Size\": 3", "line 8: cases[0].request.processors[0].Size: unknown field `Size`; did you mean `size`?"),
        ("\"size\": 3", "\"size\": \"3\"", "line 8: cases[0].request.processors[0].size: expected a whole number that is not negative, not \"3\"; write it without quotes"),
        ("[0]],", "[0.5]],", "line 10: cases[0].request.prompts[1][0]: expected a whole number from 0 to 2^32 - 1, not 0.5"),
        ("\"beam_width\": 2,", "\"beam_width\": 2, \"eos\": null,", "line 11: cases[0].request.eos: expected a list, not null; a field at its default is left out"),
        ("\"beam_width\": 2,", "", "line 5: cases[0].request.beam_width: missing field"),
        ("\"beam_width\": 2,", "\"beam_width\": 2, \"beam_width\": 3,", "line 11: cases[0].request.beam_width: it is given twice"),
        ("[1, 3]", "[1, \"-Infinity\"]", "line 14: cases[1].request.logits[1][1]: expected a number, \"-inf\", \"inf\" or \"nan\", not \"-Infinity\""),
        ("[1, 3]", "[1, 3,]", "line 14: cases[1].request.logits[1][2]: trailing comma"),
        ("\"The same.\"", "'The same.'", "line 12: cases[1].purpose: JSON puts text in straight double quotes"),
        ("\"The same.\",", "\"The same.\", // why", "line 12: cases[1]: JSON has no comments"),
        ("\"The same.\",", "\"The same.\", \"exact\": True,", "line 12: cases[1].exact: JSON spells true, false and null so"),
        ("sample/greedy", "sampel/greedy", "line 12: cases[1].id: case \"sampel/greedy\" needs an id that starts with one of"),
        ("sample/greedy", "beam/café", "line 12: cases[1].id: case \"beam/café\" is also in cases.json"),
        ("\"size\": 3", "\"size\": 0", "line 8: cases[0].request.processors[0].size: must not be empty or zero; if engines are to refuse it, add \"expect\""),
        ("[0]],", "[4]],", "line 10: cases[0].request.prompts[1][0]: "),
        ("\"beam_width\": 2", "\"beam_width\": 5000", "line 11: cases[0].request.beam_width: 5000 is over the limit of 4096"),
        ("\"beam_width\": 2,", "\"beam_width\": 2, \"early_stopping\": true,", "line 11: cases[0].request.early_stopping: unknown value `true`, expected one of"),
        ("\"The same.\",", "\"The same.\", \"expect\": {\"reslt\": 1},", "line 12: cases[1].expect: case \"sample/greedy\" needs `result` or `rejected`"),
        ("\"format\": 1, ", "", "line 1: format: missing field"),
        (CASES, "[]", "line 1: expected an object with a `format`"),
        (CASES, "\n", "it is empty"),
    ]);
}

fn a_bad_profile_names_its_file_line_and_field(desk: &Desk) {
    #[rustfmt::skip]
    refuses(desk, &["run", "--backend", "oracle", "--profile", "mine.json"], PROFILE, &[
        ("score", "scores", "line 3: beam.scores: unknown field `scores`; did you mean `score`?"),
        ("sum", "Sum", "line 3: beam.score: unknown value `Sum`; did you mean `sum`?"),
        ("sum", "total", "line 3: beam.score: unknown value `total`, expected"),
        ("1,", "0,", "line 1: format: formats are numbered from 1"),
    ]);
    desk.logitmus(&["run", "--profile", "transformer"])
        .assert(2, &["no such profile", "did you mean `transformers`?"]);
}

fn a_bad_baseline_names_its_file_line_and_field_and_is_left_alone(desk: &Desk) {
    let gate = ["run", "--backend", "oracle", "--filter", SWITCH, "--baseline", "known.toml"];
    desk.logitmus(&gate).assert(2, &["there is no baseline at known.toml"]);
    #[rustfmt::skip]
    refuses(desk, &[&gate[..5], &["--write-baseline"], &gate[5..]].concat(), BASELINE, &[
        ("missing_ops", "missing-ops", "line 2: missing-ops: unknown field `missing-ops`; did you mean `missing_ops`?"),
        ("verify", "verfy", "line 2: missing_ops: there is no operation `verfy`; did you mean `verify`?"),
        ("reason", "raison", "line 5: failures.beam/parent-switch/swap.raison: unknown field `raison`; did you mean `reason`?"),
        ("Known.", " ", "line 5: failures.beam/parent-switch/swap.reason: the failure has an empty reason"),
        ("sees", "see", "line 6: failures.beam/parent-switch/swap.rules[0]: there is no rule `beam.hook-see-ancestry`; did you mean `beam.hook-sees-ancestry`?"),
        ("\"Known.\"", "Known", "line 5: "),
        ("rules", "reason", "line 6: duplicate key"),
    ]);
    desk.write("known.toml", &BASELINE.replace("swap", "swop"));
    desk.logitmus(&gate)
        .assert(1, &["STALE ENTRY beam/parent-switch/swop", "did you mean `beam/parent-switch/swap`?"]);
}

fn a_file_that_is_no_text_or_has_no_end_is_refused(desk: &Desk) {
    let latin_1 = Vec::from_iter(CASES.chars().map(|letter| letter as u8));
    fs::write(desk.0.path().join("cases.json"), latin_1).unwrap();
    desk.logitmus(&["list", "--fixtures", "cases.json"]).assert(2, &["cases.json: line 2: it is not UTF-8"]);
    desk.logitmus(&["list", "--fixtures", "/dev/zero"])
        .assert(2, &["its size is over the limit of 268435456 bytes"]);
    desk.write("deep.json", &format!("{{\"cases\": {}", "[".repeat(100_000)));
    desk.logitmus(&["list", "--fixtures", "deep.json"])
        .assert(2, &["line 1: cases: the nesting is over the limit of 64"]);
}

fn a_write_that_fails_leaves_the_old_file_whole(desk: &Desk) {
    for (file, flags) in [("report.json", "--report"), ("known.toml", "--write-baseline --baseline")] {
        desk.write(file, "format = 1\n");
        // A file can then take one block, as on a full disk.
        let script = format!(
            "trap '' XFSZ; ulimit -f 1; exec \"$0\" run --backend oracle --filter 'tree/malformed/*' --filter '{SWITCHES}' {flags} {file}"
        );
        let mut shell = std::process::Command::new("sh");
        shell.args(["-c", &script, env!("CARGO_BIN_EXE_logitmus")]).current_dir(&desk.0);
        crate::Ran::from(shell.output().unwrap()).assert(2, &[&format!("cannot write {file}")]);
        assert_eq!(desk.read(file), "format = 1\n");
    }
    assert_eq!(fs::read_dir(&desk.0).unwrap().count(), 2);
}

fn a_replaced_file_keeps_its_link_and_its_mode(desk: &Desk) {
    let (link, file) = (desk.0.path().join("report.json"), desk.0.path().join("kept.json"));
    desk.write("kept.json", "old");
    fs::set_permissions(&file, PermissionsExt::from_mode(0o600)).unwrap();
    symlink(&file, &link).unwrap();
    desk.logitmus(&["run", "--backend", "oracle", "--filter", SWITCH, "--report", "report.json"])
        .assert(0, &[]);
    assert!(link.is_symlink() && desk.read("kept.json").contains(SWITCH));
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    fs::remove_file(&file).unwrap();
    desk.expect(&format!("run --backend oracle --filter {SWITCH} --report report.json"), 0, &[]);
    assert!(link.is_symlink() && file.is_file());
}

fn no_output_replaces_an_input(desk: &Desk) {
    desk.write("cases.json", CASES);
    desk.write("mine.json", PROFILE);
    for line in [
        "run --backend oracle --fixtures cases.json --report ./cases.json",
        "run --backend oracle --fixtures cases.json --profile mine.json --report mine.json",
        "judge mine.json --fixtures cases.json --report mine.json",
        "requests --fixtures cases.json --output cases.json",
        "probe --backend oracle --fixtures cases.json --output cases.json",
    ] {
        desk.expect(line, 2, &[".json: this command reads it"]);
    }
    assert_eq!([desk.read("cases.json"), desk.read("mine.json")], [CASES, PROFILE]);
}

fn a_copy_of_our_own_cases_is_read(desk: &Desk) {
    let copy = desk.logitmus(&[
        "list",
        "--scale",
        "--fixtures",
        concat!(env!("CARGO_MANIFEST_DIR"), "/../fixtures"),
    ]);
    copy.assert(0, &[SWITCH]);
    assert_eq!(copy.text, desk.logitmus(&["list", "--scale"]).text);
}
