//! The gate and the matrix, as a CI job uses them.

use std::process::Command;
use std::sync::LazyLock;
use std::{fs, io};

use libtest_mimic::{Arguments, Trial};
use logitmus::profile::Score;
use logitmus::{Answer, Backend, Oracle, Profile, ProfileSource, Reply, Request};
use logitmus_fixtures::Case;
use serde_json::{Value, json};
use tempfile::TempDir;

const SWITCH: &str = "beam/parent-switch/both-from-first";
/// The first has a vocabulary of 8192, and the second a small one.
const BOTH: [&str; 2] = [SWITCH, "beam/parent-switch/both-from-second"];
const HOSTILE: &str = "<script>alert(1)</script> \"]]> & | `x` [a](b)\n\u{1b}\u{ffff}";

/// The oracle, but for a comma-separated list of defects.
struct Fake(String);

impl Backend for Fake {
    fn call(&mut self, request: &Request) -> Reply {
        let has = |defect| self.0.split(',').any(|it| it == defect);
        let mut profile = Profile::default();
        if has("sums") {
            profile.beam.score = Score::Sum;
        }
        let mut reply = Oracle::new(profile.clone()).call(request);
        let is_large = matches!(request, Request::BeamSearch(search) if search.model.vocab_size == 8192);
        match &mut reply {
            Reply::Result(Answer::Hello(greeting)) => {
                greeting.profile = Some(ProfileSource::of(&profile));
                greeting.engine.name = if has("hostile") { HOSTILE } else { "fake" }.into();
                greeting.limits.vocab_size = has("small").then_some(8000);
            }
            _ if has("hostile") && is_large => return Reply::error(HOSTILE),
            Reply::Result(Answer::BeamSearch(answer)) if has("unwatched") => {
                answer.observed = None;
                if has("short") {
                    answer.outputs[0].pop();
                }
            }
            Reply::Result(Answer::DraftTree(answer)) if has("leaky") => answer.mask_after = Some(None),
            Reply::Result(Answer::BeamSearch(answer)) if has("stale") || has("staler") => {
                // The last slot of the last step starts with a token that is not its own.
                let steps = answer.observed.iter_mut().flatten().filter_map(|steps| steps.last_mut());
                for hook in steps.filter_map(|step| step.rows.last_mut()?.hook.as_mut()?.first_mut()) {
                    *hook += if has("stale") { 1000 } else { 999 };
                }
            }
            Reply::Result(Answer::DraftTree(answer)) if has("stale") => {
                answer.masks.iter_mut().flatten().last().into_iter().for_each(|mask| mask[0] ^= 1);
            }
            _ => {}
        }
        reply
    }
}

/// A job's folder.
struct Job(TempDir);

impl Job {
    /// Runs a command line, in which `@defects` stands for a fake engine. Gives all that it printed.
    #[track_caller]
    fn expect(&self, line: &str, status: i32, phrases: &[&str]) -> String {
        let mut command = Command::new(env!("CARGO_BIN_EXE_logitmus"));
        for word in line.split(' ') {
            match word.starts_with('@') {
                true => command.arg("--").arg(std::env::current_exe().unwrap()).arg(word),
                false => command.arg(word),
            };
        }
        let output = command.current_dir(&self.0).output().unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert_eq!(output.status.code(), Some(status), "{line}\n{text}");
        phrases.iter().for_each(|phrase| assert!(text.contains(phrase), "{line}\nno {phrase:?} in:\n{text}"));
        text
    }

    /// Copies some cases of the suite to `cases.json`, which loads far sooner than all of them.
    fn with_cases(&self, globs: &[&str]) {
        static ALL: LazyLock<Vec<Case>> = LazyLock::new(|| logitmus_fixtures::embedded().unwrap());
        let is_wanted =
            |case: &&Case| globs.iter().any(|glob| wildmatch::WildMatch::new(glob).matches(&case.id));
        let cases = Vec::from_iter(ALL.iter().filter(is_wanted));
        self.write("cases.json", json!({"format": 1, "cases": cases}).to_string());
    }

    #[track_caller]
    fn run(&self, words: &str, status: i32, phrases: &[&str]) -> String {
        self.expect(&format!("run --fixtures cases.json {words}"), status, phrases)
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    fn json(&self, name: &str) -> Value {
        serde_json::from_str(&self.read(name)).unwrap()
    }

    fn write(&self, name: &str, text: impl AsRef<[u8]>) {
        fs::write(self.0.path().join(name), text).unwrap();
    }

    /// Each element of a JUnit file that says how a test went, with its message.
    fn outcomes(&self, name: &str) -> Vec<String> {
        let text = self.read(name);
        let document = roxmltree::Document::parse(&text).unwrap();
        let outcome = |node: roxmltree::Node| {
            Some(format!("{}: {}", node.tag_name().name(), node.attribute("message")?))
        };
        document.descendants().filter_map(outcome).collect()
    }
}

fn a_required_rule_must_be_tested(job: &Job) {
    job.run("--require beam.hook-* @sound", 0, &[]);
    let untested = "REQUIRED BUT UNTESTED beam.hook-sees-ancestry\n  the engine does not show";
    job.run("--require beam.hook-sees-ancestry --report r.xml @unwatched", 1, &[untested]);
    assert!(job.outcomes("r.xml").iter().any(|it| it.starts_with("failure: the engine does not show")));
    job.run("--require tree.empty @sound", 1, &["none of its cases was run"]);
    job.run("--require beam.nonsense @sound", 2, &["no rule matches"]);
    job.run("--baseline b.toml --write-baseline @unwatched", 0, &[]);
    job.run("--baseline b.toml --require beam.hook-* @unwatched", 1, &[untested]);
}

fn only_new_cases_are_held_back(job: &Job) {
    job.with_cases(&BOTH[1..]);
    job.run("--baseline b.toml --write-baseline @hostile", 0, &[]);
    job.with_cases(&BOTH);
    job.run("--baseline b.toml @hostile", 1, &["NEW FAILURE"]);
    let held = ["HELD BACK", "Held back 1 new cases, of which 1 fail"];
    job.run("--baseline b.toml --hold-back-new --report r.xml @hostile", 0, &held);
    assert_eq!(job.outcomes("r.xml"), ["skipped: held back: new failure"]);
    job.run("--baseline b.toml --hold-back-new @small", 0, &["of which 0 fail"]);
    job.run("--baseline b.toml --hold-back-new @stale", 1, &["NEW FAILURE", "1 differences"]);
    job.run(&format!("--baseline b.toml --hold-back-new --filter {SWITCH} @sound"), 2, &["is newer than"]);
    job.run("--baseline b.toml --write-baseline @sound", 0, &[]);
    job.run("--baseline b.toml --hold-back-new @hostile", 1, &["NEW FAILURE"]);
    job.write("b.toml", "format = 1\n");
    job.run("--baseline b.toml --hold-back-new @sound", 2, &["has no [passing] table"]);
}

fn merged_shards_are_the_whole_run(job: &Job) {
    job.with_cases(&["beam/parent-switch/*", "tree/eos/*"]);
    job.run("--report whole.json @stale", 1, &[]);
    job.run("--baseline whole.toml --write-baseline @stale", 0, &[]);
    for index in 1..=3 {
        job.run(&format!("--shard {index}/3 --baseline whole.toml --report {index}.json @stale"), 0, &[]);
    }
    job.expect("merge 3.json 1.json 2.json --report merged.json", 1, &["FAIL beam/"]);
    assert_eq!(job.read("merged.json"), job.read("whole.json"));
    let merge = "merge 1.json 2.json 3.json --fixtures cases.json --baseline";
    job.expect(&format!("{merge} merged.toml --write-baseline"), 0, &[]);
    assert_eq!(job.read("merged.toml"), job.read("whole.toml"));
    job.expect(&format!("{merge} whole.toml --require tree.live-row"), 0, &["All is as"]);
    job.expect(&format!("{merge} whole.toml --require mask.accept"), 1, &["REQUIRED BUT UNTESTED"]);
    job.write("whole.toml", job.read("whole.toml") + "[failures.\"beam/gone\"]\nreason = \"It was.\"\n");
    job.expect(&format!("{merge} whole.toml"), 1, &["STALE ENTRY beam/gone"]);
    job.with_cases(&BOTH);
    job.expect(&format!("{merge} whole.toml"), 2, &["the run had other cases"]);
}

fn merging_refuses_all_but_each_part_of_one_run(job: &Job) {
    job.run("--shard 1/2 --report 1.json @sound", 0, &["1 cases, shard 1/2"]);
    job.expect("merge 1.json", 2, &["shard 2/2 is missing"]);
    job.expect("merge 1.json 1.json", 2, &["are both shard 1/2"]);
    for (words, message) in [
        ("--shard 2/3 @sound".into(), "the number of shards"),
        ("--shard 2/2 @sums".into(), "the profile"),
        ("--shard 2/2 @hostile".into(), "the engine or its version"),
        ("--shard 2/2 @small".into(), "the engine's greeting"),
        (format!("--shard 2/2 --filter {SWITCH} @sound"), "--filter or --scale"),
        ("@sound".into(), "is of a whole run"),
    ] {
        job.run(&format!("--report 2.json {words}"), 0, &[]);
        job.expect("merge 1.json 2.json", 2, &[message]);
    }
    job.run("--shard 2/2 --report 2.json @sound", 0, &[]);
    let sound = job.json("2.json");
    for (field, value, message) in [
        ("cases", json!([]), "each case of their run exactly once"),
        ("interrupted", json!(true), "was interrupted"),
        ("format", json!(99), "format 99 is newer"),
    ] {
        let mut edited = sound.clone();
        edited[field] = value;
        job.write("2.json", edited.to_string());
        job.expect("merge 1.json 2.json", 2, &[message]);
    }
    for shard in ["0/2", "3/2", "1/0", "1"] {
        job.run(&format!("--shard {shard} @sound"), 2, &["expected I/N"]);
    }
    job.run("--shard 1/2 --require beam.* @sound", 2, &["give them to `logitmus merge`"]);
}

fn a_shard_that_judged_nothing_leaves_the_verdict_to_merge(job: &Job) {
    job.run("--shard 1/2 @small", 2, &["nothing was judged"]);
    job.run("--shard 1/2 --report 1.json @small", 0, &["This shard judged nothing"]);
    job.run("--shard 2/2 --report 2.json @small", 0, &[]);
    job.expect("merge 1.json 2.json", 0, &["1 passed"]);
    for index in 1..=2 {
        job.run(&format!("--filter {SWITCH} --shard {index}/2 --report {index}.json @small"), 0, &[]);
    }
    job.expect("merge 1.json 2.json --report r.xml", 2, &["nothing was judged"]);
    assert_eq!(job.outcomes("r.xml")[1], "failure: the engine supports none of these cases");
}

fn a_diff_fails_only_if_a_case_got_worse(job: &Job) {
    for (defect, status) in [("sound", 0), ("small", 0), ("unwatched", 0), ("stale", 1), ("staler", 1)] {
        job.run(&format!("--report {defect}.json @{defect}"), status, &[]);
    }
    job.expect("diff stale.json stale.json", 0, &["0 worse, 0 better, 2 the same"]);
    job.expect(
        "diff sound.json stale.json",
        1,
        &[&format!("WORSE {SWITCH}   pass -> fail"), "saw [2000, 4000]"],
    );
    job.expect("diff stale.json sound.json", 0, &["0 worse, 2 better"]);
    job.expect("diff stale.json staler.json", 1, &["changed failure", "[1999, 4000]"]);
    job.expect("diff sound.json small.json", 1, &["pass -> unsupported", "1 worse"]);
    job.expect("diff stale.json unwatched.json", 1, &["lost capability"]);
    job.run(&format!("--filter {SWITCH} --report first.json @sound"), 0, &[]);
    job.run("--filter *second --report second.json @sound", 0, &[]);
    job.expect("diff first.json sound.json", 0, &["ONLY IN THE NEW", "1 only in the new"]);
    job.expect("diff first.json second.json", 2, &["nothing was compared"]);
    job.expect("diff first.json cases.json", 2, &["cases.json: "]);
}

fn junit_skips_what_is_unsupported_and_fails_what_fails(job: &Job) {
    job.run("--report r.xml @small,stale", 1, &[]);
    let skipped = "skipped: unsupported: vocab_size is beyond the engine's limit of 8000";
    assert_eq!(job.outcomes("r.xml"), [skipped, "failure: breaks beam.hook-sees-ancestry"]);
    assert!(job.read("r.xml").contains(r#"tests="2" failures="1" errors="0" skipped="1""#));
    job.run("--baseline b.toml --write-baseline @stale", 0, &[]);
    job.run("--baseline b.toml --report r.xml @sound", 1, &[]);
    assert_eq!(job.outcomes("r.xml"), ["failure: unexpected pass"; 2]);
    job.run("--report r.txt @sound", 2, &["must end in .json, .xml, .html or .md"]);
}

fn an_engines_text_stays_text(job: &Job) {
    job.run("--report r.xml --report r.html --report r.md @hostile", 1, &[]);
    assert_eq!(job.outcomes("r.xml"), [format!("error: {}", HOSTILE.lines().next().unwrap())]);
    for text in ["r.xml", "r.html", "r.md"].map(|name| job.read(name)) {
        assert!(
            text.contains("alert") && !text.contains("<script>") && !text.contains(['\u{1b}', '\u{ffff}'])
        );
    }
    let heading = r#"| Rule | \<script\>alert\(1\)\<\/script\> \"\]\]\> \& \| \`x\` \[a\]\(b\) \\u"#;
    assert!(job.read("r.md").starts_with(heading), "{}", job.read("r.md"));
}

fn the_matrix_tells_the_four_states_apart(job: &Job) {
    job.with_cases(&[SWITCH, "beam/length/*"]);
    job.run("--report sums.json @sums", 0, &[]);
    job.run("--report stale.json @stale", 1, &[]);
    job.run("--report unwatched.json @unwatched", 0, &[]);
    let table = job.expect("matrix sums.json stale.json unwatched.json", 0, &[]);
    let states = |rule: &str| {
        let row = table.lines().find(|line| line.starts_with(&format!("| `{rule}`"))).unwrap();
        let words = row.split([' ', '*']);
        Vec::from_iter(words.filter(|word| ["pass", "choice", "fail", "untested"].contains(word)))
    };
    assert_eq!(states("beam.hook-sees-ancestry"), ["pass", "fail", "untested"]);
    assert_eq!([0, 2].map(|column| states("beam.score-is-frozen")[column]), ["choice", "pass"]);
    assert_eq!(states("tree.empty"), ["untested"; 3]);
    job.expect("matrix sums.json --output m.html", 0, &[]);
    assert!(job.read("m.html").contains("beam.score = sum"));
    job.expect("matrix sums.json --output m.xml", 2, &["must end in .html or .md"]);
}

fn pictures_mark_the_first_difference_and_stay_small(job: &Job) {
    job.with_cases(&[SWITCH, "beam/parent-switch/swap-at-step-70", "tree/deep/chain-of-257", "tree/wide/*"]);
    job.run("--report r.json @stale", 1, &[]);
    let report = job.json("r.json");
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

fn a_fault_in_the_result_is_marked_in_the_last_column(job: &Job) {
    job.with_cases(&[SWITCH, "tree/constraint/nested-members"]);
    job.run("--report r.json @unwatched,short,leaky", 1, &[]);
    let report = job.json("r.json");
    let last = |case: usize, side: &str, field: &str| {
        let column = report["cases"][case]["picture"][side].as_array().unwrap().last().unwrap();
        Vec::from_iter(column["nodes"].as_array().unwrap().iter().map(|node| node[field].as_str().unwrap()))
    };
    assert!(report["cases"][0]["picture"]["caption"].as_str().unwrap().contains("the stems of its outputs"));
    assert_eq!(last(0, "expected", "mark"), ["plain", "first"]);
    assert_eq!(last(0, "seen", "label"), ["[1000 3000 5000]"]);
    assert_eq!([last(1, "seen", "mark")[0], last(1, "seen", "detail")[0]], ["first", "ended"]);
}

fn main() {
    if let Some(defects) = std::env::args().find_map(|word| word.strip_prefix('@').map(String::from)) {
        return logitmus::serve(&mut Fake(defects), io::stdin().lock(), io::stdout()).unwrap();
    }
    macro_rules! trials {
        ($($test:ident,)*) => {
            vec![$(Trial::test(stringify!($test), || {
                let job = Job(TempDir::new()?);
                job.with_cases(&BOTH);
                $test(&job);
                Ok(())
            }),)*]
        };
    }
    let trials = trials![
        a_required_rule_must_be_tested,
        only_new_cases_are_held_back,
        merged_shards_are_the_whole_run,
        merging_refuses_all_but_each_part_of_one_run,
        a_shard_that_judged_nothing_leaves_the_verdict_to_merge,
        a_diff_fails_only_if_a_case_got_worse,
        junit_skips_what_is_unsupported_and_fails_what_fails,
        an_engines_text_stays_text,
        the_matrix_tells_the_four_states_apart,
        pictures_mark_the_first_difference_and_stay_small,
        a_fault_in_the_result_is_marked_in_the_last_column,
    ];
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}
