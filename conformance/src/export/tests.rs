use logitmus_common::model::Script;
use logitmus_fixtures::profiles;
use logitmus_oracle::Oracle;
use logitmus_protocol::Request;
use logitmus_protocol::request::{BeamSearch, Draft, Generate, Hex, Random, Row, ScriptedModel};
use logitmus_text::Vocabulary;
use serde_json::{Value, json};

use super::network::{self, Shape};
use super::table::{Role, Table};
use super::{Export, check, checkpoint};

fn listed() -> BeamSearch {
    let model = ScriptedModel::new(5, Row::list([0.0, -1.0, 2.5, -8.0, 4.0]))
        .with_row(vec![1], Row::sparse(0.0, [(2, 20.0), (3, 18.0)]))
        .with_row(vec![1, 2, 4], Row::sparse(-3.0, [(0, 1.0)]))
        .with_row(vec![1, 4, 2], Row::sparse(-3.0, [(1, 1.0)]));
    BeamSearch::new(model, vec![vec![1]], 2, 3)
}

fn seeded(seed: u32, width: usize, steps: usize) -> BeamSearch {
    let model = ScriptedModel::new(9, Row::Seeded { seed });
    let mut search = BeamSearch::new(model, vec![vec![1], vec![2, 0, 5]], width, steps);
    search.eos = vec![8, 3];
    search
}

fn declined(request: Request) -> String {
    Export::of(&request, Role::Target).err().expect("it should be declined")
}

#[test]
fn both_forms_of_the_answer_pass_the_check() {
    for search in [listed(), seeded(1, 2, 5)] {
        assert_eq!(Export::of(&Request::BeamSearch(search), Role::Target).unwrap().files.len(), 4);
    }
}

#[test]
fn the_check_notices_the_loss_of_any_weight_matrix() {
    let table = Table::of(&Request::BeamSearch(listed()), Role::Target).unwrap();
    let shape = Shape::of(&table).unwrap();
    let names = network::compile(&table, &shape).into_iter().map(|(name, _)| name);
    for (index, name) in names.enumerate().filter(|(_, name)| name.ends_with(".weight")) {
        let mut tensors = network::compile(&table, &shape);
        tensors[index].1.values.fill(0.0);
        assert!(check::run(&checkpoint::weights(&tensors), shape.heads, &table).is_err(), "{name}");
    }
}

#[test]
fn a_seeded_table_gives_the_models_search_under_every_profile() {
    for seed in 0..8 {
        let mut search = seeded(seed, 1 + seed as usize % 4, 5);
        search.processors = serde_json::from_value(
            json!([{"kind": "repetition_penalty", "penalty": 2}, {"kind": "presence_penalty", "penalty": 2}]),
        )
        .unwrap();
        let request = Request::BeamSearch(search.clone());
        let table = Table::of(&request, Role::Target).unwrap();
        let empty = ScriptedModel::new(9, Row::list(table.default));
        search.model = table
            .rows
            .into_iter()
            .fold(empty, |model, (history, row)| model.with_row(history, Row::list(row)));
        let tabulated = Request::BeamSearch(search);
        for name in profiles::names() {
            // No shipped profile pairs these two choices.
            let mut crossed = profiles::shipped(name).unwrap();
            crossed.beam.mask_stage = logitmus_protocol::profile::MaskStage::AfterSoftmax;
            crossed.process.history = logitmus_protocol::profile::Scope::Generated;
            for oracle in [profiles::shipped(name).unwrap(), crossed].map(Oracle::new) {
                assert_eq!(
                    oracle.answer(&tabulated).unwrap(),
                    oracle.answer(&request).unwrap(),
                    "{name}, {seed}"
                );
            }
        }
    }
}

#[test]
fn every_side_of_a_tie_is_in_the_table() {
    let mut search = BeamSearch::new(ScriptedModel::new(600, Row::Seeded { seed: 1 }), vec![vec![1]], 2, 2);
    search.model = search.model.with_row(vec![1], Row::sparse(0.0, [(4, 9.0), (5, 9.0), (6, 9.0)]));
    search.eos = vec![599];
    let table = Table::of(&Request::BeamSearch(search), Role::Target).unwrap();
    assert_eq!(Vec::from_iter(table.rows.keys().cloned()), [vec![1], vec![1, 4], vec![1, 5], vec![1, 6]]);
    assert!(table.logits(&[1, 7])[598] > 10.0, "beyond the table, a token that is no EOS is certain");
}

#[test]
fn what_no_checkpoint_stands_for_is_declined_by_name() {
    let with_default = |default| {
        let mut search = listed();
        search.model.default = default;
        Request::BeamSearch(search)
    };
    assert!(declined(with_default(Row::sparse(0.0, [(1, f32::NEG_INFINITY)]))).starts_with("model.default"));
    assert!(declined(with_default(Row::list([0.0]))).starts_with("model.default"));

    let mut sampled = Generate::new(ScriptedModel::new(9, Row::Seeded { seed: 1 }), vec![vec![1]], 9);
    sampled.random = Some(Random::Seed(1));
    assert!(declined(Request::Generate(sampled)).contains("sampling can reach"));
    for (vocab_size, steps) in [(1 << 20, 2), (8, 1000), (8, 60_000)] {
        let search = BeamSearch::new(ScriptedModel::new(vocab_size, Row::default()), vec![vec![1]], 1, steps);
        assert!(declined(Request::BeamSearch(search)).starts_with("too large"), "{vocab_size}, {steps}");
    }
}

#[test]
fn a_request_that_the_engine_must_refuse_is_exported_with_its_special_ids() {
    let mut search = listed();
    (search.beam_width, search.eos, search.pad) = (0, vec![4, 2], Some(0));
    let files = Export::of(&Request::BeamSearch(search), Role::Target).unwrap().files;
    let config: Value = serde_json::from_slice(&files[0].1).unwrap();
    assert_eq!([&config["eos_token_id"], &config["pad_token_id"]], [&json!([4, 2]), &json!(0)]);
}

#[test]
fn the_check_notices_weights_that_are_right_only_under_relu() {
    let table = Table::of(&Request::BeamSearch(listed()), Role::Target).unwrap();
    let shape = Shape::of(&table).unwrap();
    let mut tensors = network::compile(&table, &shape);
    for (name, tensor) in &mut tensors {
        let factor = match name.strip_prefix("transformer.h.0.mlp.") {
            Some("c_fc.weight" | "c_fc.bias") => 1.0 / 1024.0,
            Some("c_proj.weight") => 1024.0,
            _ => 1.0,
        };
        tensor.values.iter_mut().for_each(|value| *value *= factor);
    }
    let cause = check::run(&checkpoint::weights(&tensors), shape.heads, &table).unwrap_err();
    assert!(cause.ends_with("depends on the activation"), "{cause}");
}

#[test]
fn the_tokenizer_spells_the_vocabulary_of_the_request() {
    let spellings = [b" a\n".to_vec(), (0..=u8::MAX).collect(), "é".into(), vec![0xC3], b"</s>".to_vec()];
    let mut search = listed();
    search.vocabulary = Some(spellings.iter().cloned().map(Hex).collect());
    let files = Export::of(&Request::BeamSearch(search.clone()), Role::Target).unwrap().files;
    let read = Vocabulary::from_tokenizer_json(str::from_utf8(&files[1].1).unwrap()).unwrap();
    assert_eq!(Vec::from_iter((0..5).map(|token| read.bytes(token))), spellings);

    search.vocabulary.as_mut().unwrap().pop();
    assert!(declined(Request::BeamSearch(search)).starts_with("vocabulary"));
}

#[test]
fn a_seeded_draft_model_has_its_row_along_every_draft_from_the_targets_path() {
    let mut generate = Generate::new(ScriptedModel::new(40, Row::Seeded { seed: 1 }), vec![vec![1]], 6);
    let drafter = ScriptedModel::new(40, Row::Seeded { seed: 2 });
    assert!(Export::of(&Request::Generate(generate.clone()), Role::Draft).is_err());
    generate.draft = Some(Draft::new(drafter.clone(), 3));
    let request = Request::Generate(generate.clone());
    let [target, draft] = [Role::Target, Role::Draft].map(|role| Table::of(&request, role).unwrap());
    assert_eq!([target.positions, draft.positions], [1 + 6 + 3; 2]);
    Export::of(&request, Role::Draft).unwrap();

    let best = |row: &[f32]| (0..40).max_by(|&a, &b| row[a as usize].total_cmp(&row[b as usize])).unwrap();
    let mut path = vec![1];
    for _ in 0..6 {
        let mut drafted = path.clone();
        for _ in 0..3 {
            let row = Script::new(&drafter).logits(&drafted);
            assert_eq!(draft.logits(&drafted), row, "{drafted:?}");
            drafted.push(best(&row));
        }
        path.push(best(&Script::new(&generate.model).logits(&path)));
    }
}
