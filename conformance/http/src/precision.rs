//! How precisely a server computes the test model. Only first tokens are asked for, so no KV cache is read.

use anyhow::{anyhow, ensure};
use logitmus_common::model::history_hash;
use logitmus_common::prompted::{self, ECHO, KEYS, Role, Script, Track, VOCAB_SIZE};
use logitmus_fixtures::http::Endpoint;
use logitmus_protocol::{Dtype, Token};

use crate::asker::Asker;
use crate::preflight::{at, greedy, outputs};
use crate::trouble::Trouble;

const PROBES: usize = 6;
const TOP: usize = 4;
/// The most that rounding to each format does to one of the best log-probabilities.
const ROUNDING: [(Dtype, f64); 3] = [(Dtype::F32, 1e-4), (Dtype::F16, 0.005), (Dtype::Bf16, 0.06)];
/// An error above this is no matter of precision: the log-probabilities are something else.
const GROSS: f64 = 0.5;
/// A wrong token counts only if it always comes, since a server that samples at temperature 0 has a bug.
const REPEATS: usize = 12;
const ADVICE: &str = "serve it in f32, f16 or bf16, and quantise neither its weights nor its KV cache";

/// A prompt whose best token wins by the model's smallest step.
struct Probe {
    prompt: Vec<Token>,
    best: Token,
    /// The best log-probabilities, best first.
    top: Vec<f64>,
}

impl Probe {
    /// A key lifts a digit of the fourth track to the level of the first, and the echoes decide between them.
    fn drawn(seed: u32) -> Option<Self> {
        const SPOKEN: usize = 5;
        let letter = |place: usize| Token::from(b'c') + (history_hash(seed, &[place as Token]) >> 8) % 20;
        let key = KEYS[seed as usize % KEYS.len()];
        let mut script = Script { lead: vec![key], ..Script::default() };
        let named = [b'A'.into(), b'B'.into(), b'C'.into(), prompted::keyed(key)];
        for (track, token) in Track::ALL.into_iter().zip(named) {
            script = script.with(track, [prompted::BLANK; SPOKEN].into_iter().chain([token]));
        }
        let prompt = Vec::from_iter(script.prompt().ok()?.into_iter().chain((0..SPOKEN).map(letter)));
        let row = prompted::logits(Role::Target, &prompt, VOCAB_SIZE);
        let mut ranked = Vec::from_iter((0..).zip(row.iter().map(|&logit| f64::from(logit))));
        ranked.sort_by(|left, right| right.1.total_cmp(&left.1));
        let total = ranked.iter().map(|(_, logit)| logit.exp()).sum::<f64>().ln();
        let top = Vec::from_iter(ranked[..TOP].iter().map(|(_, logit)| logit - total));
        // Each of the two wins in turn.
        let best = ranked[0].0;
        let is_fit =
            ranked[0].1 - ranked[1].1 == f64::from(ECHO) && (best == named[0]) == seed.is_multiple_of(2);
        is_fit.then_some(Self { prompt, best, top })
    }
}

/// The format in which the server gives log-probabilities.
pub(crate) fn measure(asker: &Asker, endpoints: &[Endpoint]) -> anyhow::Result<Dtype> {
    let probes = Vec::from_iter((0..).filter_map(Probe::drawn).take(PROBES));
    if let Some((of_values, of_gaps)) =
        endpoints.iter().find_map(|&endpoint| errors(asker, endpoint, &probes))
    {
        let format_of = |error| ROUNDING.iter().find(|(_, most)| error <= *most).map(|(dtype, _)| *dtype);
        // If only the gaps are right, the model is too, and the rest is for the cases to show.
        if let Some(dtype) = format_of(of_values).or(format_of(of_gaps).map(|_| Dtype::F32)) {
            return Ok(dtype);
        }
        ensure!(
            of_gaps > GROSS,
            "the server's test model is not precise enough: its logits are off by {of_gaps:.2}\n{ADVICE}"
        );
    }
    for probe in &probes {
        let is_right = || -> Result<bool, Trouble> {
            let output = outputs(asker, greedy(probe.prompt.clone(), 1), &at(endpoints[0]))?.remove(0);
            // Only another token that the script names is a sign of imprecision.
            let text = output.text.unwrap_or_default();
            Ok(text == prompted::name(probe.best)
                || !["A", "B", "C", "1", "2", "3", "4"].contains(&text.as_str()))
        };
        let first_right = (0..REPEATS).map(|_| is_right()).find(|outcome| !matches!(outcome, Ok(false)));
        ensure!(
            first_right.transpose().map_err(|trouble| anyhow!("{trouble}"))?.is_some(),
            "the server's test model is not precise enough: it misses a lead of {ECHO} in a logit\n{ADVICE}"
        );
    }
    Ok(Dtype::F32)
}

/// The worst error of a log-probability, and of its distance from the best. None if the server gives none.
fn errors(asker: &Asker, endpoint: Endpoint, probes: &[Probe]) -> Option<(f64, f64)> {
    let (mut of_values, mut of_gaps) = (0.0_f64, 0.0_f64);
    for probe in probes {
        let mut request = greedy(probe.prompt.clone(), 1);
        request.logprobs = Some(TOP);
        let entry = outputs(asker, request, &at(endpoint)).ok()?.remove(0).logprobs?.into_iter().next()?;
        let mut given = Vec::from_iter(entry.top.iter().map(|logprob| f64::from(logprob.value.0)));
        given.sort_by(|left, right| right.total_cmp(left));
        for (value, due) in given.get(..TOP)?.iter().zip(&probe.top) {
            of_values = of_values.max((value - due).abs());
            of_gaps = of_gaps.max((value - given[0] - due + probe.top[0]).abs());
        }
    }
    Some((of_values, of_gaps))
}
