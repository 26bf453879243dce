use candle_core::Tensor;
use logitmus_oracle::processors;
use logitmus_protocol::profile::ProcessChoices;
use logitmus_protocol::validate::validate_chain;

use crate::error::invalid;
use crate::logits::Logits;
use crate::{BoxError, Error, Processor, Token};

/// The tokens before a row of logits. In beam search they are the beam's own ancestry, whatever row it is in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct History<'a> {
    /// The prompt, without padding.
    pub prompt: &'a [Token],
    /// The tokens generated after it.
    pub generated: &'a [Token],
}

impl<'a> History<'a> {
    /// A prompt and what followed it.
    pub fn new(prompt: &'a [Token], generated: &'a [Token]) -> Self {
        Self { prompt, generated }
    }

    /// The prompt, then the generated tokens.
    pub fn tokens(&self) -> impl DoubleEndedIterator<Item = Token> + use<'a> {
        self.prompt.iter().chain(self.generated).copied()
    }
}

/// A change to logits between the model and the choice of a token. To ban a token, set it to -inf.
pub trait LogitProcessor {
    /// Gives the new values of `logits`, with one history a row.
    ///
    /// In a [`Chain`](crate::Chain), `logits` is a contiguous `[rows, vocab]` tensor of f32 that the processor may
    /// overwrite. The result must have that shape, dtype and device, and no NaN or +inf. Beams change rows
    /// from step to step, so derive whatever belongs to a beam from its history, never from its row.
    fn process(&mut self, logits: &Tensor, histories: &[History]) -> Result<Tensor, BoxError>;

    /// What errors call it.
    fn name(&self) -> &str {
        std::any::type_name::<Self>()
    }

    /// Whether a token's fate depends on the other values in its row. Beam search refuses such a processor.
    fn truncates(&self) -> bool {
        false
    }
}

impl<P: LogitProcessor + ?Sized> LogitProcessor for Box<P> {
    fn process(&mut self, logits: &Tensor, histories: &[History]) -> Result<Tensor, BoxError> {
        (**self).process(logits, histories)
    }

    fn name(&self) -> &str {
        (**self).name()
    }

    fn truncates(&self) -> bool {
        (**self).truncates()
    }
}

/// The kinds of the specification. Outside a chain they take the same ranks and dtypes as a chain does.
impl LogitProcessor for Processor {
    fn process(&mut self, logits: &Tensor, histories: &[History]) -> Result<Tensor, BoxError> {
        let logits = Logits::new("logits", logits, None)?.with_batch(histories.len())?.copyable()?;
        validate_chain("processors", std::slice::from_ref(self), logits.vocab_size).map_err(|refusal| {
            // Its place in a chain is not known here.
            let (path, cause) = refusal.message.split_once(": ").unwrap_or_default();
            let field = path.replacen("processors[0]", self.kind(), 1);
            Error::Refused(logitmus_protocol::Refusal::at(refusal.code, field, cause))
        })?;
        check_histories(histories, logits.vocab_size)?;
        let mut values = logits.read()?;
        for (row, history) in values.chunks_mut(logits.vocab_size).zip(histories) {
            processors::apply(self, &Vec::from_iter(history.tokens()), row, ProcessChoices::default());
        }
        Ok(logits.replaced(values)?)
    }

    fn name(&self) -> &str {
        self.kind()
    }

    fn truncates(&self) -> bool {
        Processor::truncates(self)
    }
}

/// A processor that does not truncate, from a closure that stands for [`LogitProcessor::process`].
pub fn from_fn<F>(name: &'static str, process: F) -> impl LogitProcessor
where
    F: FnMut(&Tensor, &[History]) -> Result<Tensor, BoxError>,
{
    FromFn { name, process }
}

struct FromFn<F> {
    name: &'static str,
    process: F,
}

impl<F: FnMut(&Tensor, &[History]) -> Result<Tensor, BoxError>> LogitProcessor for FromFn<F> {
    fn process(&mut self, logits: &Tensor, histories: &[History]) -> Result<Tensor, BoxError> {
        (self.process)(logits, histories)
    }

    fn name(&self) -> &str {
        self.name
    }
}

pub(crate) fn check_histories(histories: &[History], vocab_size: usize) -> Result<(), Error> {
    for (row, history) in histories.iter().enumerate() {
        if let Some(token) = history.tokens().find(|&token| token as usize >= vocab_size) {
            let cause = format_args!("token {token} is outside the vocabulary of {vocab_size}");
            return Err(invalid(format_args!("histories[{row}]"), cause));
        }
    }
    Ok(())
}
