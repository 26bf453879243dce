//! `logitmus probe`.

use std::collections::BTreeSet;

use logitmus::profile::TreeChoices;
use logitmus::reply::Output;
use logitmus::{Answer, Backend, Oracle, Profile, ProfileSource, Reply, Request};
use logitmus_common::model::history_hash;
use logitmus_fixtures::profiles;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{assert_says, logitmus, read_json, record, write};

/// Each choice, as its group and name, with its values.
fn choices() -> Vec<(String, String, Vec<Value>)> {
    let schema = json!(schemars::schema_for!(Profile));
    let definition = |property: &Value| schema.pointer(&property["$ref"].as_str().unwrap()[1..]).unwrap();
    let mut choices = Vec::new();
    for group in ["beam", "tree", "process", "stop", "output"] {
        for (name, choice) in definition(&schema["properties"][group])["properties"].as_object().unwrap() {
            let values = definition(choice)["oneOf"].as_array().unwrap().iter().map(|it| it["const"].clone());
            choices.push((group.into(), name.clone(), values.collect()));
        }
    }
    choices
}

/// The choices that the written profile says were not settled.
fn unsettled(probed: &Value) -> BTreeSet<&str> {
    let list = probed["description"].as_str().unwrap().split_once("Not settled: ");
    list.iter().flat_map(|(_, list)| list.trim_end_matches('.').split(", ")).collect()
}

/// A number below `bound`, drawn from a seed and a place.
fn draw(seed: u32, place: u32, bound: usize) -> usize {
    (history_hash(seed, &[place]) >> 8) as usize % bound
}

/// A search that is in no corpus, and so was never seen by a probe.
fn fresh_search(seed: u32) -> Request {
    let pick = |place, options: Value| options[draw(seed, place, options.as_array().unwrap().len())].clone();
    let search = json!({
        "op": "beam_search", "model": {"vocab_size": 6, "default": {"seed": seed}}, "prompts": [[1, 2]],
        "beam_width": 1 + draw(seed, 0, 3), "max_new_tokens": 2 + draw(seed, 1, 6),
        "eos": pick(2, json!([[5], [4, 5], [3, 4, 5]])),
        "length_penalty": pick(3, json!([0, 1, 2])),
        "early_stopping": pick(4, json!(["heuristic", "immediate", "never"])),
        "processors": pick(5, json!([[], [{"kind": "repetition_penalty", "penalty": 2}]])),
    });
    serde_json::from_value(search).unwrap()
}

/// Probes the oracle under `truth`. Only a choice that makes no difference there may stay open.
fn assert_recovers(truth: &Profile, cases: &str) {
    let (folder, due) = (TempDir::new().unwrap(), json!(truth));
    write(&folder, "truth.json", &due.to_string());
    let text =
        logitmus(&folder, &format!("probe {cases} -- @ serve --backend oracle --profile truth.json"), 0);
    assert!(!text.contains("fail even"), "{due}\n{text}");
    let probed = read_json(&folder, "probed-profile.json");
    for (group, name, values) in choices() {
        let (id, value) = (format!("{group}.{name}"), due[&group][&name].as_str().unwrap());
        if unsettled(&probed).contains(id.as_str()) {
            let line = text.lines().find(|line| line.starts_with(&id)).unwrap();
            // Only tied tokens make up exactly p, so keeping ties hides the edge.
            let may_be_idle = group == "beam"
                || (name.ends_with("_history") && due["process"]["history"] == "generated")
                || (name == "top_p_edge" && due["process"]["top_p_ties"] == "kept");
            assert!(may_be_idle && line.split(' ').any(|word| word == value), "{id} of {due}\n{text}");
        } else {
            // The oracle does not take the liberties that these values allow.
            let liberties = ["filler", "dropped", "dropped_above_width_one", "one_split"];
            let is_unused = value == "any" || (group != "output" && liberties.contains(&value));
            let shown = if is_unused { values[0].as_str().unwrap() } else { value };
            assert_eq!(probed[&group][&name], shown, "{id} of {due}\n{text}");
        }
    }
    let oracles = [truth.clone(), serde_json::from_value(probed).unwrap()].map(Oracle::new);
    for search in (0..500).map(fresh_search) {
        let [left, right] = oracles.each_ref().map(|oracle| json!(oracle.answer(&search).unwrap()));
        assert_eq!(left["outputs"], right["outputs"], "{} under {due}\n{text}", json!(search));
    }
}

#[test]
fn every_shipped_profile_is_recovered() {
    // A probe of all cases takes seconds, and the next two tests make such probes.
    let groups = "choices after constraint finish dead-beams eos ignore-eos string rows words shape rejected root \
        found draw top-k top-p typical-p text cut logprobs";
    let cases = &String::from_iter(groups.split(' ').map(|group| format!("--filter */{group}/* ")));
    profiles::names().iter().for_each(|name| assert_recovers(&profiles::shipped(name).unwrap(), cases));
}

#[test]
fn a_choice_that_no_case_shows_under_the_engines_other_choices_is_recovered() {
    let beam = json!({"candidates": "width_per_eos", "finishing_ranks": "all", "at_cap": "live_beams"});
    assert_recovers(&serde_json::from_value(json!({"name": "hidden", "beam": beam})).unwrap(), "");
}

#[test]
fn random_profiles_are_recovered() {
    for seed in 0..3 {
        let mut profile = json!({"name": "random"});
        for (index, (group, name, values)) in (0..).zip(choices()) {
            profile[group][name] = values[draw(seed, index, values.len())].clone();
        }
        assert_recovers(&serde_json::from_value(profile).unwrap(), "");
    }
}

/// The oracle, with a habit that changes its answers.
struct Altered<F>(Oracle, F);

impl<F: FnMut(&Request, &mut Answer)> Backend for Altered<F> {
    fn call(&mut self, request: &Request) -> Reply {
        let mut reply = self.0.call(request);
        if let Reply::Result(answer) = &mut reply {
            (self.1)(request, answer);
        }
        reply
    }
}

/// What the probe prints and writes for an altered oracle.
fn probe(profile: Profile, cases: &str, habit: impl FnMut(&Request, &mut Answer)) -> (String, Value) {
    let folder = TempDir::new().unwrap();
    record(&folder, cases, &mut Altered(Oracle::new(profile), habit));
    let text = logitmus(&folder, &format!("probe {cases} --output found.json --replies replies.jsonl"), 0);
    logitmus(&folder, "explain beam/choices/score --profile found.json", 0);
    (text, read_json(&folder, "found.json"))
}

fn assert_no_beam_choice_is_wrongly_settled(truth: &Profile, probed: &Value, text: &str) {
    let open = unsettled(probed);
    for (name, due) in json!(truth.beam).as_object().unwrap() {
        assert!(probed["beam"][name] == *due || open.contains(format!("beam.{name}").as_str()), "{text}");
    }
}

const SEARCHES: &str = "--filter beam/choices/* --filter beam/constraint/* \
    --filter beam/finish/* --filter beam/dead-beams/* --filter stop/eos/*";

#[test]
fn a_dropped_eos_is_found_without_scores_or_observations_and_despite_the_greeting() {
    let truth = profiles::shipped("onnxruntime-genai").unwrap();
    let (text, probed) = probe(truth.clone(), SEARCHES, |request, answer| match (request, answer) {
        (_, Answer::Hello(greeting)) => greeting.profile = Some(ProfileSource::Named("no-such".into())),
        (Request::BeamSearch(search), Answer::BeamSearch(answer)) => {
            answer.observed = None;
            for output in answer.outputs.iter_mut().flatten() {
                output.tokens.pop_if(|last| search.beam_width > 1 && search.eos.contains(last));
                (output.score, output.finish) = (None, None);
            }
        }
        _ => {}
    });
    assert_eq!(probed["stop"]["eos_in_output"], "dropped_above_width_one", "{text}");
    assert_no_beam_choice_is_wrongly_settled(&truth, &probed, &text);
    let open = unsettled(&probed);
    assert!(
        open.contains("beam.score") && open.contains("tree.eos_row") && !open.contains("beam.length"),
        "{text}"
    );
}

#[test]
fn nothing_is_said_of_an_operation_that_is_not_offered() {
    let (text, probed) = probe(Profile::default(), "--filter tree/*", |_, answer| {
        if let Answer::Hello(greeting) = answer {
            greeting.ops = vec!["draft_tree".into()];
        }
    });
    assert_says(&text, &["tree.rejected_row"]);
    for group in ["beam.", "process.", "output."] {
        assert!(!text.contains(group) && !probed["description"].to_string().contains(group), "{text}");
    }
}

#[test]
fn filler_is_found_among_faults() {
    let (truth, mut count) = (profiles::shipped("ctranslate2").unwrap(), 0);
    let (text, probed) = probe(truth.clone(), SEARCHES, |request, answer| {
        let (Request::BeamSearch(search), Answer::BeamSearch(answer)) = (request, answer) else { return };
        count += 1;
        for outputs in &mut answer.outputs {
            outputs.resize(search.returned(), Output::new(vec![0], Some(-1e10), None));
            if count % 7 == 0 {
                outputs[0].tokens.push(0);
            }
        }
    });
    assert_says(&text, &["fail even under this profile"]);
    let open = unsettled(&probed);
    assert!(!open.contains("beam.short_list") && !open.contains("beam.mask_stage"), "{text}");
    assert_no_beam_choice_is_wrongly_settled(&truth, &probed, &text);
}

/// Probes an engine whose rejected rows are zeros, but junk in one tree in `period` that has any.
fn tree_choices_with_junk(period: u32) -> Value {
    let mut profile = Profile::default();
    profile.tree = serde_json::from_value(json!({"rejected_row": "unwritten"})).unwrap();
    let mut count = 0;
    let (_, probed) = probe(profile, "--filter tree/*", |_, answer| {
        let Answer::DraftTree(answer) = answer else { return };
        let words = answer.masks.iter().flatten().map(Vec::len).max().unwrap_or(0);
        if answer.masks.contains(&None) {
            count += 1;
            let row = if count % period == 0 { vec![1; words] } else { vec![0; words] };
            answer.masks.iter_mut().filter(|it| it.is_none()).for_each(|it| *it = Some(row.clone()));
        }
    });
    probed["tree"].clone()
}

#[test]
fn a_dead_row_is_any_if_it_often_varies_and_a_fault_if_seldom() {
    let mut strict = json!(TreeChoices::default());
    assert_eq!(tree_choices_with_junk(20), strict);
    strict["rejected_row"] = "any".into();
    assert_eq!(tree_choices_with_junk(2), strict);
}

#[test]
fn padding_bits_and_another_order_of_draws_are_found() {
    let cases = "--filter tree/words/* --filter sample/draw/*";
    let (text, probed) = probe(Profile::default(), cases, |request, answer| match (request, answer) {
        (Request::DraftTree(tree), Answer::DraftTree(answer)) if tree.vocab_size % 32 != 0 => {
            answer.masks.iter_mut().flatten().for_each(|row| *row.last_mut().unwrap() |= 1 << 31);
        }
        (Request::Sample(_), answer) => {
            let mut mirrored = json!(request);
            let rows = mirrored["random"]["draws"].as_array_mut().into_iter().flatten();
            let mirror = |draw: &mut Value| *draw = json!(0.999 * (1.0 - draw.as_f64().unwrap()));
            rows.flat_map(|row| row.as_array_mut().unwrap()).for_each(mirror);
            *answer = Oracle::default().answer(&serde_json::from_value(mirrored).unwrap()).unwrap();
        }
        _ => {}
    });
    assert_eq!([&probed["tree"]["padding_bits"], &probed["process"]["draw_order"]], ["any"; 2], "{text}");
}

#[test]
fn no_profile_is_written_for_an_engine_that_none_fits_or_that_answers_nothing() {
    let folder = TempDir::new().unwrap();
    let babble = |_: &Request, answer: &mut Answer| {
        if let Answer::BeamSearch(answer) = answer {
            answer.outputs.clear();
        }
    };
    let lines = record(&folder, "--filter beam/choices/*", &mut Altered(Oracle::default(), babble));
    assert_says(&logitmus(&folder, "probe --replies replies.jsonl", 2), &["no profile fits"]);
    let greeting = lines[0].replace("\"beam_search\",", "");
    write(&folder, "replies.jsonl", &[greeting, lines[1].clone()].join("\n"));
    assert_says(&logitmus(&folder, "probe --replies replies.jsonl", 2), &["answers none"]);
    assert!(!folder.path().join("probed-profile.json").exists());
}
