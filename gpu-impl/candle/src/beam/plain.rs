//! The oracle's plain step, for what no backend can run: a user's processors, a stop callback or a grammar.

use std::ops::Range;

use logitmus_oracle::arithmetic::log_softmax;
use logitmus_oracle::beam::{Beam, Search, Step};
use logitmus_oracle::limits;
use logitmus_oracle::processors::{apply_chain, ban, keep_only};
use logitmus_oracle::profile::{MaskStage, Scope};
use logitmus_oracle::request;

use super::{Continuation, Engine, Outcome};
use crate::error::invalid;
use crate::logits::{Logits, Rows};
use crate::{BeamConfig, BoxError, Chain, Constraint, Error, History, Profile, Refusal, Token};

pub type StopCallback<'a> = Box<dyn FnMut(usize, History) -> Result<bool, BoxError> + Send + 'a>;

pub struct Plain<'a> {
    /// The settings as the oracle takes them. Its scripted model is never read.
    request: request::BeamSearch,
    profile: Profile,
    constraint: Option<Constraint>,
    chain: Chain<'a>,
    stop: Option<StopCallback<'a>>,
    searches: Vec<Progress>,
}

/// One prompt's last step, or what ended its search.
type Progress = Result<Step, Fault>;

#[derive(Clone)]
enum Fault {
    BadLogit { step: usize },
    Refused(Refusal),
}

impl<'a> Plain<'a> {
    pub fn new(
        config: &BeamConfig,
        prompts: &[Vec<Token>],
        chain: Chain<'a>,
        stop: Option<StopCallback<'a>>,
    ) -> Result<Self, Error> {
        limits::check("prompts", &[prompts.len()], limits::BATCH)?;
        let request = config.request(prompts);
        let (profile, reference) = (config.profile.clone(), Profile::default());
        let mut search = Search::new(&request, &profile)?;

        if chain.vocab_size() != config.vocab_size {
            let sizes = format!("{} tokens, but the search has {}", chain.vocab_size(), config.vocab_size);
            return Err(invalid("chain", format_args!("is for {sizes}")));
        }
        chain.check_none_truncates()?;
        chain.check_sequences(prompts.len())?;
        // Under other choices, a candidate that the callback is not asked about could still finish.
        if stop.is_some() && (profile.beam, profile.stop) != (reference.beam, reference.stop) {
            return Err(invalid("profile", "a stop callback needs the reference beam and stop choices"));
        }
        search.constraint = config.constraint.clone();
        let (searches, constraint) = (vec![Ok(search.start()); prompts.len()], search.constraint);
        Ok(Self { request, profile, constraint, chain, stop, searches })
    }
}

impl Engine for Plain<'_> {
    fn step(&mut self, rows: Rows) -> Result<Continuation, Error> {
        // The searches change only once no user's code can fail any more.
        let mut searches = self.searches.clone();
        let mut search = Search::new(&self.request, &self.profile)?;
        search.constraint = self.constraint.take();
        let stepped = advance(&search, &mut self.chain, self.stop.as_mut(), &mut searches, rows);
        self.constraint = search.constraint;
        stepped?;
        self.searches = searches;

        let width = self.request.beam_width;
        let mut parents = Vec::from_iter(0..rows.count as u32);
        let mut tokens = vec![0; rows.count];
        for (first, progress) in (0..).step_by(width).zip(&self.searches) {
            for (row, beam) in (first..).zip(live(progress)) {
                parents[row] = (first + beam.parent) as u32;
                tokens[row] = beam.tokens.last().copied().unwrap_or(0);
            }
        }
        Continuation::on_cpu(&parents, &tokens)
    }

    fn is_done(&self) -> Result<bool, Error> {
        Ok(self.searches.iter().all(|progress| live(progress).is_empty()))
    }

    fn results(&self) -> Result<Vec<Outcome>, Error> {
        let search = Search::new(&self.request, &self.profile)?;
        let outcome = |(prompt, progress): (usize, &Progress)| match progress {
            Ok(step) => {
                Ok(step.pool.iter().take(self.request.returned()).map(|it| search.output(it)).collect())
            }
            &Err(Fault::BadLogit { step }) => Err(Error::BadBeamLogit { prompt, step }),
            Err(Fault::Refused(refusal)) => Err(refusal.clone().into()),
        };
        Ok(self.searches.iter().enumerate().map(outcome).collect())
    }
}

/// The beams that the next step continues: none once the search has ended.
fn live(progress: &Progress) -> &[Beam] {
    progress.as_ref().ok().filter(|step| step.stop.is_none()).map_or(&[], |step| &step.live)
}

fn advance(
    search: &Search,
    chain: &mut Chain,
    mut stop: Option<&mut StopCallback>,
    searches: &mut [Progress],
    rows: Rows,
) -> Result<(), Error> {
    let (mut values, ranges) = read_live_rows(searches, rows)?;
    process(search, chain, searches, &mut values, &ranges)?;
    for (index, (progress, own)) in searches.iter_mut().zip(ranges).enumerate() {
        let Some(previous) = progress.as_mut().ok().filter(|_| !own.is_empty()) else { continue };
        let (prompt, step) = (&search.request.prompts[index], previous.number + 1);
        let stops = stop.as_mut().map(|stop| {
            move |beam: &Beam, token| {
                let generated = [beam.tokens.as_slice(), &[token]].concat();
                stop(index, History::new(prompt, &generated)).map_err(|source| Error::Stop { step, source })
            }
        });
        let values = &mut values[own.start * rows.vocab_size..own.end * rows.vocab_size];
        *progress = match search.step_from(prompt, std::mem::take(previous), values, stops) {
            Err(Error::Refused(refusal)) => Err(Fault::Refused(refusal)),
            stepped => Ok(stepped?),
        };
    }
    Ok(())
}

/// The rows of all live beams, one after another, and which of them are each prompt's.
fn read_live_rows(searches: &mut [Progress], rows: Rows) -> Result<(Vec<f32>, Vec<Range<usize>>), Error> {
    let (width, mut values, mut ranges) = (rows.count / searches.len(), Vec::new(), Vec::new());
    for (index, progress) in searches.iter_mut().enumerate() {
        let (start, count) = (values.len() / rows.vocab_size, live(progress).len());
        if let Ok(previous) = progress
            && count > 0
        {
            match Logits::new("logits", &rows.tensor.narrow(0, index * width, count)?, None)?.read() {
                Err(Error::BadLogit { .. }) => *progress = Err(Fault::BadLogit { step: previous.number + 1 }),
                own => values.extend(own?),
            }
        }
        ranges.push(start..values.len() / rows.vocab_size);
    }
    Ok((values, ranges))
}

/// Turns logits into processed log-probabilities, in the profile's order.
fn process(
    search: &Search,
    chain: &mut Chain,
    searches: &[Progress],
    values: &mut [f32],
    ranges: &[Range<usize>],
) -> Result<(), Error> {
    let (request, choices) = (search.request, search.profile.process);
    let (mut beams, mut histories) = (Vec::new(), Vec::new());
    for (prompt, progress) in request.prompts.iter().zip(searches) {
        let seen: &[Token] = if choices.history == Scope::Generated { &[] } else { prompt };
        beams.extend(live(progress));
        histories.extend(live(progress).iter().map(|beam| History::new(seen, &beam.tokens)));
    }

    let masks_first = search.choices.mask_stage == MaskStage::BeforeSoftmax;
    if !masks_first {
        values.chunks_mut(chain.vocab_size()).for_each(log_softmax);
    }
    chain.run(values, &histories, |prompt| ranges[prompt].clone())?;
    for ((row, beam), history) in values.chunks_mut(chain.vocab_size()).zip(beams).zip(histories) {
        apply_chain(&request.processors, &Vec::from_iter(history.tokens()), row, choices);
        // The oracle's step masks too, but does not renormalise.
        if masks_first {
            if beam.tokens.len() < request.min_new_tokens {
                ban(row, request.eos.iter().copied());
            }
            if let Some((constraint, state)) = search.constraint.as_ref().zip(beam.state.as_ref()) {
                keep_only(row, &constraint.allowed(state));
            }
            log_softmax(row);
        }
    }
    Ok(())
}
