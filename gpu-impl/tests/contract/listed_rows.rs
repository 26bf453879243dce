//! Generation and verification take a shortlist of a long row within its block.

use logitmus_cuda::{Dtype, GenerateConfig, Generator, Histories, Logits, Stream, Verifier, VerifyConfig};
use logitmus_oracle::Request;
use logitmus_oracle::processors::ranked;
use logitmus_oracle::request::{Draft, Generate, Processor, Random, Row, ScriptedModel, Verify, VerifyTree};
use proptest::prelude::*;
use proptest::sample::select;

use crate::Chain;
use crate::common::strategies::{emulation, profile};
use crate::common::{CHECKED, UNCHECKED, assert_agree, decoding, device, seeded};
use crate::shortlists::{Batch, Case, case, seeded_row, take_traffic, usual_chain};

const STREAM: Stream = Stream::DEFAULT;

/// The drafts are the row's best tokens, so that some are accepted.
fn requests(Case { row, history, chain }: Case, random: Option<Random>) -> [Request; 2] {
    let drafts = ranked(&row).into_iter().chain([0; 3]).take(3).map(i64::from).collect();
    let (model, prompt) = (ScriptedModel::new(row.len(), Row::list(row)), [vec![0], history].concat());
    let mut generate = Generate::new(model.clone(), vec![prompt.clone()], 3);
    generate.draft = Some(Draft::new(model.clone(), 1));
    let mut verify =
        Verify::new(model, vec![VerifyTree::new(prompt, vec![1, -1, -1], vec![-1, 2, -1], drafts)]);
    verify.count = 20;
    (generate.processors, generate.random) = (chain.clone(), random.clone());
    (verify.processors, verify.random) = (chain, random);
    [Request::Generate(generate), Request::Verify(verify)]
}

proptest! {
    #![proptest_config(ProptestConfig { max_shrink_iters: 0, ..seeded(40) })]

    #[test]
    fn long_rows_equal_the_oracle(
        cases in select(vec![8193, 9216, 12_001]).prop_flat_map(case).prop_map(|case| Batch(vec![case])),
        seed in prop::option::weighted(0.8, any::<u32>()),
        (profile, emulation) in (profile(), prop::bool::weighted(0.1).prop_flat_map(emulation)),
    ) {
        for request in requests(cases.0[0].clone(), seed.map(Random::Seed)) {
            assert_agree(&request, &profile, Dtype::F32, emulation);
        }
    }

    #[test]
    fn so_do_those_under_constraints_and_stop_rules(mut request in decoding::generate(&[8200]), profile in profile()) {
        (request.count, request.max_new_tokens) = (1, request.max_new_tokens.min(3));
        request.processors.extend(usual_chain());
        assert_agree(&Request::Generate(request), &profile, Dtype::F32, UNCHECKED);
    }
}

#[test]
fn the_longest_row_with_a_shortlist_and_the_shortest_without() {
    for vocab in [1 << 18, (1 << 18) + 1] {
        let mut request = Generate::new(ScriptedModel::new(vocab, Row::Seeded { seed: 1 }), vec![vec![0]], 1);
        (request.processors, request.random) = (usual_chain(), Some(Random::Seed(1)));
        assert_agree(&Request::Generate(request), &Default::default(), Dtype::F32, UNCHECKED);
    }
}

#[test]
fn emulated_generation_and_verification_read_a_row_at_most_three_times() {
    const VOCAB: usize = 151_936;
    let device = device(CHECKED);
    let (buffer, draws) = (device.upload(&seeded_row(3, VOCAB)).unwrap(), device.upload(&[0.5; 2]).unwrap());
    let logits = Logits::new(buffer.ptr().address(), Dtype::F32, 1, VOCAB, VOCAB).unwrap();
    let passes = |name: &str, call: &mut dyn FnMut()| {
        take_traffic();
        call();
        let moved = take_traffic();
        let [wide, narrow] = [moved.read_wide, moved.read_narrow].map(|it| it as f64 / (4 * VOCAB) as f64);
        println!("{name}: {wide:.2} passes of 16 bytes, and {narrow:.2} of narrower reads");
        (wide, narrow)
    };
    let generate = |name, processors| {
        let mut config = GenerateConfig::new(VOCAB, 1);
        config.processors = processors;
        let mut generator = Generator::new(&device, &config, &[vec![0]]).unwrap();
        passes(name, &mut || unsafe { generator.step(&logits, None, Some(draws.ptr()), STREAM) }.unwrap())
    };
    let mut config = VerifyConfig::new(VOCAB, 1, 1, 1);
    config.processors = usual_chain();
    let (mut verifier, root) = (Verifier::new(&device, &config).unwrap(), Chain::new(&device, &[0]));
    let verified = passes("verification", &mut || {
        unsafe { verifier.verify(&root.batch(), &logits, &Histories::EMPTY, Some(draws.ptr()), STREAM) }
            .unwrap()
    });
    for (wide, narrow) in [generate("generation", usual_chain()), verified] {
        assert!((2.0..2.25).contains(&wide) && wide + narrow <= 3.0);
    }
    let (wide, _) =
        generate("top-p first", vec![Processor::Temperature { value: 0.5 }, Processor::TopP { p: 0.9 }]);
    assert!(wide < 3.5);
    let (wide, narrow) =
        generate("a whole row", vec![Processor::TopK { k: 5000 }, Processor::TopP { p: 0.9 }]);
    assert!(narrow < wide / 20.0);
}
