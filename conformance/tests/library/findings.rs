//! `docs/findings.md` says what the baselines of the real engines say. `UPDATE_FINDINGS=1` rewrites it.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use logitmus_protocol::{Engine, Rule};
use logitmus_suite::baseline::Baseline;
use logitmus_suite::report::Bug;

const START: &str = "<!-- Generated from conformance/baselines: edit those. -->\n";
const END: &str = "<!-- End of what is generated. -->\n";
const HERE: &str = env!("CARGO_MANIFEST_DIR");

fn baselines() -> Vec<(Engine, Baseline)> {
    let entries = fs::read_dir(Path::new(HERE).join("baselines")).unwrap();
    let mut paths = Vec::from_iter(entries.map(|entry| entry.unwrap().path()));
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "toml"));
    let named = |path: &PathBuf| {
        let baseline = Baseline::read(path).unwrap();
        let mut engine = baseline.engine.clone().expect("a baseline of format 2");
        // An engine may have several baselines, and a server may not tell its name.
        engine.name = path.file_stem().unwrap().to_str().unwrap().replace('_', "-");
        (engine, baseline)
    };
    let mut baselines = Vec::from_iter(paths.iter().map(named));
    baselines.sort_by_key(|(engine, _)| (is_a_server(engine), engine.name.clone()));
    baselines
}

fn is_a_server(engine: &Engine) -> bool {
    engine.version == "over HTTP"
}

fn row(cells: &[String]) -> String {
    let cells = Vec::from_iter(cells.iter().map(|cell| cell.trim().replace('|', "\\|").replace('\n', " ")));
    format!("| {} |\n", cells.join(" | "))
}

fn table(heading: &[&str], rows: impl Iterator<Item = String>) -> String {
    format!("\n| {} |\n|{}\n{}", heading.join(" | "), "---|".repeat(heading.len()), String::from_iter(rows))
}

fn bug_row(baseline: &Baseline, id: &str, bug: &Bug) -> String {
    let cases = baseline.cases_of(id);
    let alone = cases.iter().find(|case| baseline.bugs_of(case).len() == 1);
    let shown = match (bug.example.as_deref().or(alone.or(cases.first()).copied()), cases.len()) {
        (Some(example), 1) => format!("`{example}`"),
        (Some(example), count @ 2..) => format!("`{example}` and {} more", count - 1),
        _ => format!("None. {}", bug.not_shown.as_deref().unwrap_or_default()),
    };
    let link = bug.upstream.as_ref().map(|address| format!(" ([upstream]({address}))")).unwrap_or_default();
    let cause = bug.cause.clone().unwrap_or("Not known".into());
    let certainty = bug.certainty.map(|it| format!("{it:?}").to_lowercase()).unwrap_or_default();
    row(&[bug.heading() + &link, shown, bug.happens.clone().unwrap_or_default(), cause, certainty])
}

fn generated() -> String {
    let (baselines, corpus) = (baselines(), logitmus_fixtures::embedded().unwrap());
    let for_servers = logitmus_fixtures::for_servers().unwrap();
    let counts = baselines.iter().map(|(engine @ Engine { name, version, .. }, baseline)| {
        let it = baseline.summary(if is_a_server(engine) { &for_servers } else { &corpus });
        let counts =
            [baseline.bugs.len(), it.pass, it.fail, it.error, it.unsupported].map(|count| count.to_string());
        row(&[&[format!("[{name}](#{name}) {version}")], &counts[..]].concat())
    });
    let mut text = table(&["Engine", "Bugs", "Pass", "Fail", "Error", "Unsupported"], counts);
    let mut first_with = BTreeMap::new();
    for (engine, baseline) in &baselines {
        text += &format!("\n## {}\n", engine.name);
        text.extend(baseline.notes.iter().map(|notes| format!("\n{}\n", notes.trim())));
        if baseline.bugs.is_empty() {
            text += "\nIt has no known bug.\n";
            continue;
        }
        text += &format!("\n[Each bug as a small request](reproductions/{}.md).\n", engine.name);
        // A bug that several baselines share gets its row under the first of them.
        let (mut rows, mut shared) = (Vec::new(), String::new());
        for (id, bug) in &baseline.bugs {
            let first = *first_with.entry((id, bug.cause.as_deref())).or_insert(&engine.name);
            if *first == engine.name {
                rows.push(bug_row(baseline, id, bug));
            } else {
                shared += &format!("- {}: see [{first}](#{first})\n", bug.heading());
            }
        }
        if !rows.is_empty() {
            text += &table(&["Bug", "Cases", "What happens", "Cause", "Certainty"], rows.into_iter());
        }
        if !shared.is_empty() {
            text += &format!("\nIts bugs that are described in an earlier section:\n\n{shared}");
        }
    }
    text
}

#[test]
fn every_failure_of_a_real_engine_has_a_bug_and_every_bug_a_case() {
    for (engine, baseline) in baselines() {
        assert_eq!(baseline.loose_ends(), [""; 0], "{}", engine.name);
    }
}

#[test]
fn every_bug_that_a_case_shows_has_a_reproduction() {
    for (engine, baseline) in baselines() {
        let path = Path::new(HERE).join(format!("../docs/reproductions/{}.md", engine.name));
        let page = fs::read_to_string(path).unwrap_or_default().replace('\\', "");
        let headings = Vec::from_iter(page.lines().filter_map(|line| line.strip_prefix("## ")));
        let shown = baseline.bugs.iter().filter(|(id, _)| !baseline.cases_of(id).is_empty());
        let titles = Vec::from_iter(shown.map(|(_, bug)| bug.title.replace(['\\', '`'], "")));
        assert_eq!(headings, titles, "run `scripts/real-engines reproduce` for {}", engine.name);
    }
}

#[test]
fn every_rule_is_tested_on_a_real_engine() {
    let corpus = [logitmus_fixtures::embedded().unwrap(), logitmus_fixtures::for_servers().unwrap()].concat();
    let baselines = baselines();
    let is_tested = |rule: Rule| baselines.iter().any(|(_, baseline)| baseline.tests(rule, &corpus));
    let untested = Vec::from_iter(Rule::ALL.iter().filter(|&&rule| !is_tested(rule)).map(|rule| rule.id()));
    // `docs/engines.md` says why no engine that runs here can show these.
    assert_eq!(untested, ["beam.diversity-rate", "beam.diversity-penalty"]);
}

#[test]
fn the_page_is_fresh() {
    let path = Path::new(HERE).join("../docs/findings.md");
    let stored = fs::read_to_string(&path).unwrap();
    let (before, after) = (stored.split_once(START).unwrap().0, stored.split_once(END).unwrap().1);
    let page = format!("{before}{START}{}\n{END}{after}", generated());
    if std::env::var_os("UPDATE_FINDINGS").is_some() {
        fs::write(&path, page).unwrap();
    } else {
        assert!(stored == page, "docs/findings.md is stale; run this test with UPDATE_FINDINGS=1");
    }
}
