//! The operations that hold their rows themselves.

use logitmus_common::model::Script;
use logitmus_protocol::request::{Logits, Op, Process, Row, Sample};
use logitmus_protocol::{Real, Request};

use super::sketch::Sketch;

impl Sketch<'_> {
    fn row(&mut self, logits: Vec<f32>) -> Vec<Real> {
        // Penalties treat the signs differently.
        let logits = logits.into_iter().map(|value| value - 1.0).collect();
        let Row::List(values) = self.written(logits, false) else { unreachable!("a written row is a list") };
        values
    }

    /// The first step of the generation.
    pub(super) fn rows(&mut self) -> Request {
        let Request::Generate(whole) = self.in_full() else { unreachable!("only a search is no generation") };
        let script = Script::new(&whole.model);
        let is_written = matches!(whole.model.default, Row::List(_));
        let mut logits = Vec::new();
        for values in whole.prompts.iter().map(|prompt| script.logits(prompt)) {
            logits.push(if is_written { values.into_iter().map(Real).collect() } else { self.row(values) });
        }
        let mut histories = self.twin.prompts.clone();
        if self.has("empty-history") {
            histories[0].clear();
        }
        let (processors, row_processors) = match self.has("row_processors") {
            true => (Vec::new(), self.row_chains()),
            false => (self.twin.processors.clone(), Vec::new()),
        };
        if self.op == Op::Sample {
            let mut sample = Sample::new(logits);
            (sample.histories, sample.processors, sample.row_processors) =
                (histories, processors, row_processors);
            (sample.random, sample.count) = (self.twin.random.clone(), self.twin.count);
            return Request::Sample(sample);
        }
        let with_an_earlier_position = |last: Vec<Real>| vec![last.iter().rev().copied().collect(), last];
        let logits = match self.has("positions") {
            true => Logits::Positions(logits.into_iter().map(with_an_earlier_position).collect()),
            false => Logits::Rows(logits),
        };
        let mut process = Process::new(logits, histories, processors);
        process.row_processors = row_processors;
        Request::Process(process)
    }
}
