//! What reports are made into: a diff, JUnit, the matrix and its pictures.

use serde_json::{Value, json};

use crate::job::{BOTH, HOSTILE};
use crate::{Desk, SWITCH};

crate::tests![
    a_diff_fails_only_if_a_case_got_worse,
    junit_skips_what_is_unsupported_and_fails_what_fails,
    an_engines_text_stays_text,
    the_matrix_tells_the_four_states_apart,
    pictures_mark_the_first_difference_and_stay_small,
    a_fault_in_the_result_is_marked_in_the_last_column,
];

fn a_diff_fails_only_if_a_case_got_worse(desk: &Desk) {
    desk.with_cases(&BOTH);
    for (defect, status) in [("sound", 0), ("small", 0), ("unwatched", 0), ("stale", 1), ("staler", 1)] {
        desk.run(&format!("--report {defect}.json @{defect}"), status, &[]);
    }
    desk.expect("diff stale.json stale.json", 0, &["0 worse, 0 better, 2 the same"]);
    desk.expect(
        "diff sound.json stale.json",
        1,
        &[&format!("WORSE {SWITCH}   pass -> fail"), "saw [2000, 4000]"],
    );
    desk.expect("diff stale.json sound.json", 0, &["0 worse, 2 better"]);
    desk.expect("diff stale.json staler.json", 1, &["changed failure", "[1999, 4000]"]);
    desk.expect("diff sound.json small.json", 1, &["pass -> unsupported", "1 worse"]);
    desk.expect("diff stale.json unwatched.json", 1, &["lost capability"]);
    desk.run(&format!("--filter {SWITCH} --report first.json @sound"), 0, &[]);
    desk.run("--filter *second --report second.json @sound", 0, &[]);
    desk.expect("diff first.json sound.json", 0, &["ONLY IN THE NEW", "1 only in the new"]);
    desk.expect("diff first.json second.json", 2, &["nothing was compared"]);
    desk.expect("diff first.json cases.json", 2, &["cases.json: "]);
}

fn junit_skips_what_is_unsupported_and_fails_what_fails(desk: &Desk) {
    desk.with_cases(&BOTH);
    desk.run("--report r.xml @small,stale", 1, &[]);
    let skipped = "skipped: unsupported: vocab_size is beyond the engine's limit of 8000";
    assert_eq!(desk.outcomes("r.xml"), [skipped, "failure: breaks beam.hook-sees-ancestry"]);
    assert!(desk.read("r.xml").contains(r#"tests="2" skipped="1" failures="1" errors="0""#));
    desk.run("--baseline b.toml --write-baseline @stale", 0, &[]);
    desk.run("--baseline b.toml --report r.xml @sound", 1, &[]);
    assert_eq!(desk.outcomes("r.xml"), ["failure: unexpected pass"; 2]);
    desk.run("--report r.txt @sound", 2, &["must end in .json, .xml, .html or .md"]);
}

fn an_engines_text_stays_text(desk: &Desk) {
    desk.with_cases(&BOTH);
    desk.run("--report r.xml --report r.html --report r.md @hostile", 1, &[]);
    assert_eq!(desk.outcomes("r.xml"), [format!("error: {}", HOSTILE.lines().next().unwrap())]);
    for text in ["r.xml", "r.html", "r.md"].map(|name| desk.read(name)) {
        assert!(
            text.contains("alert") && !text.contains("<script>") && !text.contains(['\u{1b}', '\u{ffff}'])
        );
    }
    let heading = r#"| Rule | \<script\>alert\(1\)\<\/script\> \"\]\]\> \& \| \`x\` \[a\]\(b\)\\n\\u"#;
    assert!(desk.read("r.md").starts_with(heading), "{}", desk.read("r.md"));
}

fn the_matrix_tells_the_four_states_apart(desk: &Desk) {
    desk.with_cases(&[SWITCH, "beam/length/*"]);
    desk.run("--report sums.json @sums", 0, &[]);
    desk.run("--report stale.json @stale", 1, &[]);
    desk.run("--report unwatched.json @unwatched", 0, &[]);
    let table = desk.expect("matrix sums.json stale.json unwatched.json", 0, &[]);
    let states = |rule: &str| {
        let row = table.lines().find(|line| line.starts_with(&format!("| `{rule}`"))).unwrap();
        let words = row.split([' ', '*']);
        Vec::from_iter(words.filter(|word| ["pass", "choice", "fail", "untested"].contains(word)))
    };
    assert_eq!(states("beam.hook-sees-ancestry"), ["pass", "fail", "untested"]);
    assert_eq!([0, 2].map(|column| states("beam.score-is-frozen")[column]), ["choice", "pass"]);
    assert_eq!(states("tree.empty"), ["untested"; 3]);
    desk.expect("matrix sums.json --output m.html", 0, &[]);
    assert!(desk.read("m.html").contains("beam.score = sum"));
    desk.expect("matrix sums.json --output m.xml", 2, &["must end in .html or .md"]);
}

fn pictures_mark_the_first_difference_and_stay_small(desk: &Desk) {
    desk.with_cases(&[SWITCH, "beam/parent-switch/swap-at-step-70", "tree/deep/chain-of-257", "tree/wide/*"]);
    desk.run("--report r.json @stale", 1, &[]);
    let report = desk.json("r.json");
    let pictured = || report["cases"].as_array().unwrap().iter().filter(|case| case["picture"].is_object());
    let first = |case: &Value, side: &str| {
        let columns = case["picture"][side].as_array().unwrap().iter();
        let nodes = columns.flat_map(|column| column["nodes"].as_array().unwrap());
        let marked = Vec::from_iter(nodes.filter(|node| node["mark"] == "first"));
        assert_eq!(marked.len(), 1, "{case}");
        (marked[0]["label"].clone(), marked[0]["parent"].clone(), marked[0]["detail"].clone())
    };
    let switch = pictured().next().unwrap();
    assert_eq!(first(switch, "expected"), (json!("[1000 4000]"), json!(0), json!("sum -2.25389")));
    assert_eq!(first(switch, "seen"), (json!("[2000 4000]"), json!(1), json!("slot 1")));
    assert!(pictured().count() >= 7);
    for case in pictured() {
        let (expected, seen) = (first(case, "expected"), first(case, "seen"));
        let is_tree = case["op"] == "draft_tree";
        assert!(if is_tree { expected.2 != seen.2 } else { expected.0 != seen.0 }, "{case}");
        assert!(case["picture"].to_string().len() < 8000, "{case}");
    }
}

fn a_fault_in_the_result_is_marked_in_the_last_column(desk: &Desk) {
    desk.with_cases(&[SWITCH, "tree/constraint/nested-members"]);
    desk.run("--report r.json @unwatched,short,leaky", 1, &[]);
    let report = desk.json("r.json");
    let last = |case: usize, side: &str, field: &str| {
        let column = report["cases"][case]["picture"][side].as_array().unwrap().last().unwrap();
        Vec::from_iter(column["nodes"].as_array().unwrap().iter().map(|node| node[field].as_str().unwrap()))
    };
    assert!(report["cases"][0]["picture"]["caption"].as_str().unwrap().contains("the stems of its outputs"));
    assert_eq!(last(0, "expected", "mark"), ["plain", "first"]);
    assert_eq!(last(0, "seen", "label"), ["[1000 3000 5000]"]);
    assert_eq!([last(1, "seen", "mark")[0], last(1, "seen", "detail")[0]], ["first", "ended"]);
}
