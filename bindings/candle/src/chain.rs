use std::fmt;
use std::ops::Range;

use candle_core::{DType, Device, Tensor};

use crate::check::Named;
use crate::error::invalid;
use crate::logits::Logits;
use crate::processor::check_histories;
use crate::{Error, History, LogitProcessor};

/// Processors that run in the order in which they were added. The first error stops the chain.
///
/// Logits are `[batch, vocab]`, or `[batch, position, vocab]` of which only the last position is read or
/// changed. They are f32, f16 or bf16. The chain works in f32, and rounds once, at its end.
pub struct Chain<'a> {
    vocab_size: usize,
    stages: Vec<Stage<'a>>,
}

struct Stage<'a> {
    processor: Box<dyn LogitProcessor + Send + 'a>,
    /// The one sequence of the batch that it is for, if it is not for all.
    sequence: Option<usize>,
}

impl<'a> Chain<'a> {
    /// A chain that changes nothing, for rows of `vocab_size` logits.
    pub fn new(vocab_size: usize) -> Self {
        Self { vocab_size, stages: Vec::new() }
    }

    /// Adds a processor for every row.
    #[must_use]
    pub fn then(mut self, processor: impl LogitProcessor + Send + 'a) -> Self {
        self.stages.push(Stage { processor: Box::new(processor), sequence: None });
        self
    }

    /// Adds a processor that is given one row of the batch, or in beam search the beams of one prompt.
    #[must_use]
    pub fn then_for(mut self, sequence: usize, processor: impl LogitProcessor + Send + 'a) -> Self {
        self.stages.push(Stage { processor: Box::new(processor), sequence: Some(sequence) });
        self
    }

    /// A processed copy of `logits`, with any strides, in their shape and dtype.
    pub fn apply(&mut self, logits: &Tensor, histories: &[History]) -> Result<Tensor, Error> {
        let logits = self.checked(logits, histories)?.copyable()?;
        logits.replaced(self.process(logits, histories)?)
    }

    /// Processes contiguous `logits` in place, at a cost that does not grow with the positions.
    /// After an error they are as they were.
    pub fn apply_in_place(&mut self, logits: &Tensor, histories: &[History]) -> Result<(), Error> {
        let logits = self.checked(logits, histories)?;
        logits.named.contiguous()?;
        logits.write(self.process(logits, histories)?)
    }

    pub(crate) fn vocab_size(&self) -> usize {
        self.vocab_size
    }

    pub(crate) fn checked<'t>(&self, logits: &'t Tensor, histories: &[History]) -> Result<Logits<'t>, Error> {
        let logits = Logits::new("logits", logits, Some(self.vocab_size))?.with_batch(histories.len())?;
        check_histories(histories, self.vocab_size)?;
        self.check_sequences(histories.len())?;
        Ok(logits)
    }

    /// The processed last position of a batch in which every sequence has one row.
    pub(crate) fn process(&mut self, logits: Logits, histories: &[History]) -> Result<Vec<f32>, Error> {
        let mut values = logits.read()?;
        self.run(&mut values, histories, |sequence| sequence..sequence + 1)?;
        Ok(values)
    }

    pub(crate) fn check_sequences(&self, batch: usize) -> Result<(), Error> {
        self.refuse_any(|stage| {
            let sequence = stage.sequence.filter(|&sequence| sequence >= batch)?;
            Some(format!("is for sequence {sequence}, but the batch has {batch}"))
        })
    }

    pub(crate) fn check_none_truncates(&self) -> Result<(), Error> {
        self.refuse_any(|stage| {
            stage.processor.truncates().then(|| "truncates, which beam search does not allow".into())
        })
    }

    fn refuse_any(&self, objection: impl Fn(&Stage) -> Option<String>) -> Result<(), Error> {
        self.stages.iter().enumerate().try_for_each(|(index, stage)| {
            let refuse = |cause| {
                Err(invalid(
                    format_args!("processors[{index}]"),
                    format_args!("{} {cause}", stage.processor.name()),
                ))
            };
            objection(stage).map_or(Ok(()), refuse)
        })
    }

    /// Runs every stage on `values`, which has a row for each history. `rows_of` gives a sequence's rows.
    pub(crate) fn run(
        &mut self,
        values: &mut [f32],
        histories: &[History],
        rows_of: impl Fn(usize) -> Range<usize>,
    ) -> Result<(), Error> {
        let vocab_size = self.vocab_size;
        for (index, Stage { processor, sequence }) in self.stages.iter_mut().enumerate() {
            let rows = sequence.map_or(0..histories.len(), &rows_of);
            if rows.is_empty() {
                continue;
            }
            let values = &mut values[rows.start * vocab_size..rows.end * vocab_size];
            let input = Tensor::from_slice(values, (rows.len(), vocab_size), &Device::Cpu)?;
            let name = processor.name().to_owned();
            let output_name = format!("the output of processor {index} ({name})");
            let output = processor.process(&input, &histories[rows]).map_err(|source| Error::Processor {
                index,
                name,
                source,
            })?;
            Named::on_cpu(&output_name, &output)?.rank(&[2])?.dtype(&[DType::F32])?;
            let output = Logits::new(&output_name, &output, Some(vocab_size))?.with_batch(input.dims()[0])?;
            values.copy_from_slice(&output.read()?);
        }
        Ok(())
    }
}

impl fmt::Debug for Chain<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let stages = Vec::from_iter(self.stages.iter().map(|stage| (stage.processor.name(), stage.sequence)));
        formatter
            .debug_struct("Chain")
            .field("vocab_size", &self.vocab_size)
            .field("stages", &stages)
            .finish()
    }
}
