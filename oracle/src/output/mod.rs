//! What an output shows of its tokens, as in `docs/spec/output.md`.

pub mod logprobs;
pub mod message;
pub mod stream;
pub mod text;

use logitmus_protocol::profile::EosUsage;
use logitmus_protocol::reply::{Finish, GenerateAnswer, Output, Usage};
use logitmus_protocol::{Refusal, Token};

use crate::generate::{Generated, Generation};
use text::Spelled;

impl Generation<'_> {
    /// Generates for every prompt.
    pub fn answer(&self) -> Result<GenerateAnswer, Refusal> {
        let outputs = |index| {
            let output = |it: Generated| of(self, index, it.tokens, it.finish);
            self.repeats(index).map(|generated| generated.map(output)).collect()
        };
        (0..self.request.prompts.len()).map(outputs).collect::<Result<_, _>>().map(GenerateAnswer::new)
    }
}

/// The output for `tokens`, which ended for the reason `finish`, with all that the request asks for.
pub fn of(generation: &Generation, prompt_index: usize, tokens: Vec<Token>, finish: Finish) -> Output {
    let prompt = &generation.request.prompts[prompt_index];
    let (request, choices) = (generation.request, generation.profile.output);
    let spelled =
        request.text.as_ref().map(|_| Spelled::new(generation, prompt_index, &tokens, finish, choices));
    let mut output = Output::new(tokens, None, Some(finish));
    output.logprobs = request.logprobs.map(|top| {
        let entered = logprobs::entered(output.tokens.len(), finish, spelled.as_ref(), choices);
        logprobs::entries(generation, prompt_index, &output.tokens[..entered], top)
    });
    if let Some(spelled) = spelled {
        if request.text.as_ref().is_some_and(|text| text.stream) {
            let entries = output.logprobs.as_deref().unwrap_or_default();
            output.stream = Some(stream::chunks(request, &spelled, entries, finish));
        }
        let uncounted = finish == Finish::Eos && choices.eos_usage == EosUsage::Uncounted;
        output.usage =
            Some(Usage::new(Some(prompt.len()), Some(output.tokens.len() - usize::from(uncounted))));
        output.text = Some(spelled.text());
        output.stop = spelled.stops.into_iter().next();
    }
    output
}
