//! The oracle's plain step, for what no backend can run: a user's processors or a stop callback.

use std::collections::BTreeSet;
use std::ops::Range;

use logitmus_oracle::arithmetic::log_softmax;
use logitmus_oracle::beam::{Beam, Model, Rules, Step};
use logitmus_oracle::processors::{Past, ban, keep_only};
use logitmus_protocol::limits;
use logitmus_protocol::profile::{MaskStage, Scope};

use super::{Continuation, Engine, Outcome, stops};
use crate::error::invalid;
use crate::logits::{Logits, Rows};
use crate::{BeamConfig, BoxError, Chain, Error, History, Profile, Refusal, Token};

pub(crate) type StopCallback<'a> = Box<dyn FnMut(usize, History) -> Result<bool, BoxError> + Send + 'a>;

pub(crate) struct Plain<'a> {
    config: BeamConfig,
    prompts: Vec<Vec<Token>>,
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
    pub(crate) fn new(
        config: &BeamConfig,
        prompts: &[Vec<Token>],
        chain: Chain<'a>,
        stop: Option<StopCallback<'a>>,
    ) -> Result<Self, Error> {
        limits::check("prompts", &[prompts.len()], limits::BATCH)?;
        let searches = vec![Ok(Rules::new(config, prompts)?.start()); prompts.len()];
        let (profile, reference) = (&config.profile, Profile::default());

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
        Ok(Self { config: config.clone(), prompts: prompts.into(), chain, stop, searches })
    }
}

impl Engine for Plain<'_> {
    fn step(&mut self, rows: Rows) -> Result<Continuation, Error> {
        // The searches change only once no user's code can fail any more.
        let mut searches = self.searches.clone();
        let rules = Rules::new(&self.config, &self.prompts)?;
        advance(&rules, &self.prompts, &mut self.chain, self.stop.as_mut(), &mut searches, rows)?;
        self.searches = searches;

        let width = self.config.beam_width;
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
        let rules = Rules::new(&self.config, &self.prompts)?;
        let outcome = |(prompt, progress): (usize, &Progress)| match progress {
            Ok(step) => {
                Ok(step.pool.iter().take(self.config.returned()).map(|it| rules.output(it)).collect())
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
    rules: &Rules,
    prompts: &[Vec<Token>],
    chain: &mut Chain,
    mut stop: Option<&mut StopCallback>,
    searches: &mut [Progress],
    rows: Rows,
) -> Result<(), Error> {
    let (mut values, ranges) = read_live_rows(searches, rows)?;
    process(rules, prompts, chain, searches, &mut values, &ranges)?;
    for (index, (progress, own)) in searches.iter_mut().zip(ranges).enumerate() {
        let Some(previous) = progress.as_mut().ok().filter(|_| !own.is_empty()) else { continue };
        let (prompt, step) = (&prompts[index], previous.number + 1);
        let stops = stop.as_mut().map(|stop| {
            move |beam: &Beam, token| {
                let generated = [beam.tokens.as_slice(), &[token]].concat();
                stop(index, History::new(prompt, &generated)).map_err(|source| Error::Stop { step, source })
            }
        });
        let values = &mut values[own.start * rows.vocab_size..own.end * rows.vocab_size];
        *progress = match step_from(rules, prompt, std::mem::take(previous), values, stops) {
            Err(Error::Refused(refusal)) => Err(Fault::Refused(refusal)),
            stepped => Ok(stepped?),
        };
    }
    Ok(())
}

/// The values of one prompt's live beams, and the candidates that the callback ends.
struct Given<'a> {
    rows: Vec<&'a mut [f32]>,
    stopped: BTreeSet<(usize, Token)>,
}

impl Model for Given<'_> {
    fn values(&self, rank: usize, _: &Beam) -> Result<Vec<f32>, Refusal> {
        Ok(self.rows[rank].to_vec())
    }

    fn stops(&self, rank: usize, token: Token) -> bool {
        self.stopped.contains(&(rank, token))
    }
}

/// `values` are the processed log-probabilities of the live beams, one after another.
fn step_from(
    rules: &Rules,
    prompt: &[Token],
    previous: Step,
    values: &mut [f32],
    stop: Option<impl FnMut(&Beam, Token) -> Result<bool, Error>>,
) -> Result<Step, Error> {
    let mut rows: Vec<&mut [f32]> = values.chunks_mut(rules.settings.vocab_size).collect();
    previous.live.iter().zip(&mut rows).try_for_each(|(beam, row)| rules.mask(beam, row))?;
    let stopped = stop.map(|stop| stops::ask(rules, prompt, &previous.live, &rows, stop)).transpose()?;
    Ok(rules.step(prompt, previous, &Given { rows, stopped: stopped.unwrap_or_default() })?)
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
    rules: &Rules,
    prompts: &[Vec<Token>],
    chain: &mut Chain,
    searches: &[Progress],
    values: &mut [f32],
    ranges: &[Range<usize>],
) -> Result<(), Error> {
    let (settings, choices) = (rules.settings, rules.profile.process);
    let (mut beams, mut histories) = (Vec::new(), Vec::new());
    for (prompt, progress) in prompts.iter().zip(searches) {
        let seen: &[Token] = if choices.history == Scope::Generated { &[] } else { prompt };
        beams.extend(live(progress).iter().map(|beam| (prompt, beam)));
        histories.extend(live(progress).iter().map(|beam| History::new(seen, &beam.tokens)));
    }

    let masks_first = rules.choices.mask_stage == MaskStage::BeforeSoftmax;
    if !masks_first {
        values.chunks_mut(chain.vocab_size()).for_each(log_softmax);
    }
    chain.run(values, &histories, |prompt| ranges[prompt].clone())?;
    for (row, (prompt, beam)) in values.chunks_mut(chain.vocab_size()).zip(beams) {
        let past = Past { history: &[&prompt[..], &beam.tokens].concat(), prompt_length: prompt.len() };
        past.apply_chain(settings.processors, row, choices);
        // The step masks too, but does not renormalise.
        if masks_first {
            ban(row, rules.too_early(beam));
            rules.allowed(beam).inspect(|allowed| keep_only(row, allowed));
            log_softmax(row);
        }
    }
    Ok(())
}
