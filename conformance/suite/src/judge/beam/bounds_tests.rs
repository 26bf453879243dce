//! The bounds are tried on every small search of the corpus, though only an undecided one needs them.

use logitmus_analysis::tolerance::{Rows, Tolerance};
use logitmus_fixtures::profiles;
use logitmus_oracle::beam::ties::{Contender, Cut, Standing, TieBreaker};
use logitmus_oracle::beam::{Finished, Search};
use logitmus_protocol::{Dtype, Dtypes, Request};

use super::Prompt;

/// Gives each sequence nearly the largest error that is lawful, upwards or downwards.
struct Contrary(Tolerance);

impl TieBreaker for Contrary {
    fn cut<T: Contender>(&mut self, _: Cut, ranked: &mut [T], _: usize) {
        let computed = |it: &T| {
            let sign = if it.tokens().iter().sum::<u32>() % 2 == 0 { 0.99 } else { -0.99 };
            f64::from(it.standing().value) + sign * self.0.of(it.standing())
        };
        ranked.sort_by(|left, right| computed(right).total_cmp(&computed(left)));
    }

    fn reach(&self, candidate: Standing) -> Option<f32> {
        Some((3.0 * self.0.of(candidate)) as f32)
    }

    fn at_most(&mut self, left: Standing, right: Standing) -> bool {
        (left.value <= right.value) != self.0.are_close(left, right)
    }
}

/// Calls `check` with each prompt, and the id of its case.
fn for_each_prompt(profile: &str, sums: Dtype, mut check: impl FnMut(&str, &Prompt)) {
    let (profile, mut dtypes) = (profiles::shipped(profile).unwrap(), Dtypes::default());
    dtypes.sums = sums;
    for case in logitmus_fixtures::embedded().unwrap().iter().filter(|case| !case.scale) {
        let Request::BeamSearch(request) = case.request().into_owned() else { continue };
        let Ok(search) = Search::new(&request, &profile) else { continue };
        if request.beam_width * request.model.vocab_size * request.max_new_tokens <= 20_000 {
            let tolerance =
                Tolerance::new(dtypes, Rows::of_model(&request.model, dtypes), &request.processors);
            check(&case.id, &Prompt::new(&search, &request.prompts[0], tolerance, String::new()));
        }
    }
}

fn assert_conforming_runs_are_in_bounds(sums: Dtype) {
    for profile in ["reference", "transformers", "ctranslate2", "vllm", "onnxruntime-genai"] {
        for_each_prompt(profile, sums, |id, prompt| {
            let plain = prompt.search.run(prompt.tokens, |_| {});
            let contrary = prompt.search.run_with(prompt.tokens, &mut Contrary(prompt.tolerance), |_, _| {});
            for result in [plain, contrary].into_iter().flatten() {
                let finding = prompt.out_of_bounds(&result);
                assert!(finding.is_none(), "{id} under {profile}: {finding:?}");
            }
        });
    }
}

#[test]
fn no_conforming_run_in_f32_is_out_of_bounds() {
    assert_conforming_runs_are_in_bounds(Dtype::F32);
}

#[test]
fn no_conforming_run_in_bf16_is_out_of_bounds() {
    assert_conforming_runs_are_in_bounds(Dtype::Bf16);
}

#[test]
fn a_list_without_its_best_sequence_is_out_of_bounds_in_nine_searches_of_ten() {
    for sums in [Dtype::F32, Dtype::F16, Dtype::Bf16] {
        let (mut tried, mut faulted) = (0, 0);
        for_each_prompt("reference", sums, |_, prompt| {
            let result: Vec<Finished> = prompt.search.run(prompt.tokens, |_| {}).unwrap();
            // Bounds follow only a plain search.
            if let ([_, rest @ ..], []) = (result.as_slice(), &prompt.search.request.variety()[..]) {
                tried += 1;
                faulted += usize::from(prompt.out_of_bounds(rest).is_some());
            }
        });
        assert!(tried > 300 && 10 * faulted >= 9 * tried, "{faulted} of {tried} in {sums:?}");
    }
}
