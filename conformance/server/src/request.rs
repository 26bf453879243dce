//! From a body to the request that a backend answers.

use std::iter;

use logitmus_common::prompted::{self, BLANK, EOS, Role, SPECIAL, VOCAB_SIZE, WINDOW};
use logitmus_protocol::request::{BeamSearch, EarlyStopping, Generate, Hex, Processor, Random};
use logitmus_protocol::{Real, Token};

use crate::body::{Body, Failure, require};
use crate::format;

/// The least that a request may have.
const LEAST_TEMPERATURE: f64 = 1e-6;

/// `spare_seed` serves a body that samples, and has none.
pub(crate) fn generation(body: &Body, spare_seed: u32) -> Result<Generate, Failure> {
    // The test model is defined only after a whole script, so a shorter prompt is read as if blanks came first.
    let padded = |prompt: Vec<Token>| {
        iter::repeat_n(BLANK, WINDOW.saturating_sub(prompt.len())).chain(prompt).collect()
    };
    let prompts = body.prompts().into_iter().map(padded).collect();
    let mut request = Generate::new(prompted::model(Role::Target, VOCAB_SIZE), prompts, body.cap());
    (request.eos, request.count) = (EOS.into(), body.candidates());
    request.min_new_tokens = body.min_tokens.unwrap_or(0);
    request.ignore_eos = body.ignore_eos == Some(true);
    request.stop_strings = body.stops();
    request.stop_sequences = body.stop_token_ids.iter().flatten().map(|&id| vec![id]).collect();
    request.processors = processors(body)?;

    let mut vocabulary = prompted::vocabulary(VOCAB_SIZE);
    if body.skip_special_tokens == Some(false) {
        SPECIAL.into_iter().for_each(|token| vocabulary[token as usize] = Hex(prompted::spelling(token)));
    }
    request.vocabulary = Some(vocabulary);

    request.constraint = format::constraint(body)?;

    let seed = body.seed.map_or(spare_seed, |seed| (seed ^ (seed >> 32).wrapping_mul(0x9e37_79b9)) as u32);
    request.random = (body.temperature != Some(0.0)).then_some(Random::Seed(seed));
    Ok(request)
}

/// In vLLM's order, and then typical-p.
fn processors(body: &Body) -> Result<Vec<Processor>, Failure> {
    let entry = |(id, &amount): (&String, &f32)| match id.parse::<Token>() {
        Ok(token) => Ok((token, Real(amount))),
        Err(_) => Err(Failure::of_field("logit_bias", format_args!("{id:?} is no token id"))),
    };
    let bias: Vec<_> = body.logit_bias.iter().flatten().map(entry).collect::<Result<_, _>>()?;
    let unless = |neutral: f64, value: Option<f64>| value.filter(|&value| value != neutral);
    let temperature = unless(0.0, unless(1.0, body.temperature));
    let chain = [
        (!bias.is_empty()).then_some(Processor::LogitBias { bias }),
        unless(1.0, body.repetition_penalty).map(|penalty| Processor::RepetitionPenalty { penalty }),
        unless(0.0, body.frequency_penalty).map(|penalty| Processor::FrequencyPenalty { penalty }),
        unless(0.0, body.presence_penalty).map(|penalty| Processor::PresencePenalty { penalty }),
        temperature.map(|value| Processor::Temperature { value: value.max(LEAST_TEMPERATURE) }),
        unless(0.0, body.min_p).map(|p| Processor::MinP { p }),
        body.top_k.filter(|&k| k > 0).map(|k| Processor::TopK { k: k as usize }),
        unless(1.0, body.top_p).map(|p| Processor::TopP { p }),
        unless(1.0, body.typical_p).map(|p| Processor::TypicalP { p }),
    ];
    Ok(chain.into_iter().flatten().map(|processor| wrapped(body, processor)).collect())
}

fn wrapped(body: &Body, processor: Processor) -> Processor {
    use Processor::*;
    match (&processor, body.min_keep, body.repeat_last_n) {
        (TopP { .. } | MinP { .. } | TypicalP { .. }, Some(count @ 1..), _) => {
            MinKeep { count, processor: processor.into() }
        }
        (RepetitionPenalty { .. } | FrequencyPenalty { .. } | PresencePenalty { .. }, _, Some(size)) => {
            PenaltyWindow { size, processor: processor.into() }
        }
        _ => processor,
    }
}

/// The search that a body asks for in place of `generation`, if it does. `n` is its width.
pub(crate) fn search(body: &Body, generation: &Generate) -> Result<Option<BeamSearch>, Failure> {
    if body.use_beam_search != Some(true) {
        return require(body.length_penalty.is_none(), "length_penalty", "it needs `use_beam_search`")
            .map(|()| None);
    }
    require(body.best_of.is_none(), "best_of", "it excludes `use_beam_search`")?;
    require(!generation.ignore_eos, "ignore_eos", "it excludes `use_beam_search`")?;
    let it = generation.clone();
    let mut search = BeamSearch::new(it.model, it.prompts, it.count, it.max_new_tokens);
    (search.eos, search.min_new_tokens, search.processors) = (it.eos, it.min_new_tokens, it.processors);
    (search.stop_sequences, search.stop_strings) = (it.stop_sequences, it.stop_strings);
    (search.constraint, search.vocabulary) = (it.constraint, it.vocabulary);
    (search.length_penalty, search.early_stopping) =
        (body.length_penalty.unwrap_or(1.0), EarlyStopping::Never);
    Ok(Some(search))
}
