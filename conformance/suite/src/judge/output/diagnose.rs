//! Why no conforming sequence gives the text of an output that has no ids: its tokens were spelled wrongly,
//! it ended in the wrong place, or it took a wrong token.

use std::cmp::Ordering;

use logitmus_oracle::arithmetic::maximum;
use logitmus_oracle::sample::Distribution;
use logitmus_oracle::sequence::Sequence;
use logitmus_protocol::reply::{Finish, Stop};
use logitmus_protocol::{Refusal, Rule, Token};

use super::names::Names;
use super::recover::branches;
use super::seen::{Ended, Seen};
use super::text::WrongText;
use super::usage;
use crate::judge::ending::Endings;
use crate::judge::{Finding, Hearing};
use crate::show;

/// An end that the text does not show is put down to an EOS only if at most so many tokens are as likely.
const MOST_RIVALS_OF_EOS: usize = 2;

/// The token with which an output may have left the conforming ones.
struct Departure {
    position: usize,
    token: Token,
    /// Its entry names it; and then how near it is to the best of its row.
    plausibility: (bool, f32),
}

impl Hearing<'_> {
    /// `leading` are the conforming tokens that spell the most of the text.
    pub(super) fn diagnose_text(&mut self, seen: &Seen, leading: &[Token]) -> Result<(), Refusal> {
        let due = self.completed(seen, leading);
        let wrong =
            due.as_ref().ok().map(|due| WrongText::new(seen, due, seen.text(), seen.output.stream.is_some()));
        let misspelled = due.iter().zip(&wrong).find_map(|(due, wrong)| {
            wrong
                .explained()
                .map(|misspelled| ends_elsewhere(seen, due, wrong).unwrap_or(misspelled))
                .or_else(|| goes_on_without_its_stop(seen, due, wrong))
                .or_else(|| seems_to_be(seen, due, wrong).then(|| wrong.unexplained()))
        });
        let finding = match (misspelled, departure(seen, leading)) {
            (Some(finding), _) => Some(finding),
            (None, Some(departure)) => self.wrong_token(seen, leading, &departure, wrong.as_ref())?,
            (None, None) => wrong.as_ref().filter(|_| seen.is_spelled_by(leading)).map(|wrong| {
                wrong
                    .under(Rule::StopOnlyForCause)
                    .because("it ends with no EOS or stop, before max_new_tokens")
            }),
        };
        match (finding.or(wrong.as_ref().map(WrongText::unexplained)), due.as_ref().err()) {
            (None, Some(refusal)) => return Err(refusal.clone()),
            (finding, _) => self.exam.find_any(finding),
        }
        Ok(())
    }

    /// The most promising conforming sequence that begins with `leading`.
    fn completed(&self, seen: &Seen, leading: &[Token]) -> Result<Ended, Refusal> {
        let mut sequence = seen.generation.start(seen.index.0);
        loop {
            let token = match leading.get(sequence.generated().len()) {
                Some(&token) => token,
                None => {
                    let best = Distribution::new(&sequence.row())?.best;
                    let branches = branches(seen, sequence.clone(), 0.0, true);
                    branches.iter().rfind(|branch| self.conforms(seen, branch)).map_or(best, |it| it.token)
                }
            };
            let finish = seen.generation.finish(&sequence, token);
            sequence.push(token);
            if let Some(finish) = finish {
                return Ok(Ended { tokens: sequence.generated().to_vec(), finish });
            }
        }
    }

    /// What the judge of tokens says of a departure, with the texts beside it.
    fn wrong_token(
        &self,
        seen: &Seen,
        leading: &[Token],
        &Departure { position, token, .. }: &Departure,
        wrong: Option<&WrongText>,
    ) -> Result<Option<Finding>, Refusal> {
        let (before, request) = (&leading[..position], seen.generation.request);
        let place = seen.at(format_args!("step {}", position + 1));
        let endings = Endings::of(seen.generation, seen.index.0);
        if let Some((_, finish)) = endings.first(before) {
            // Without ids, an EOS that was passed over looks the same as one that was never taken.
            let or_else = if finish == Finish::Eos { ", or does not take the EOS that is due" } else { "" };
            let overrun = endings.misplaced(&place, &[before, &[token]].concat());
            return Ok(overrun.zip(wrong).map(|(overrun, wrong)| Finding {
                rule: overrun.rule,
                cause: overrun.cause.map(|cause| cause + or_else),
                ..wrong.unexplained()
            }));
        }
        let (sequence, mut aside) = (followed(seen, before), self.aside());
        Distribution::new(&sequence.row())?;
        aside.chooses(seen, &place, &sequence, token);
        let texts = wrong.map(WrongText::unexplained);
        Ok(aside.exam.findings.pop().map(|finding| Finding {
            expected: texts
                .iter()
                .fold(finding.expected.clone(), |it, text| format!("{it}, as in {}", text.expected)),
            saw: format!("{}, in {}", Names(request).token(token), show::quoted(seen.text())),
            ..finding
        }))
    }
}

fn followed<'a>(seen: &'a Seen, tokens: &[Token]) -> Sequence<'a> {
    let mut sequence = seen.generation.start(seen.index.0);
    tokens.iter().for_each(|&token| sequence.push(token));
    sequence
}

/// The finding if the text only seems to be cut in the wrong place: the count of tokens is off in the same direction.
fn ends_elsewhere(seen: &Seen, due: &Ended, wrong: &WrongText) -> Option<Finding> {
    let (count, length) = (seen.own_count().filter(|_| due.finish == Finish::Stop)?, due.tokens.len());
    let (text, saw) = (seen.spelled(due, seen.choices).text(), seen.text());
    let rule = match count.cmp(&length) {
        Ordering::Less if text.starts_with(saw) && saw != text => Rule::StopOnlyForCause,
        Ordering::Greater if saw.starts_with(&text) && saw != text => Rule::StopStrings,
        _ => return None,
    };
    let cause = format!("its count of tokens is {count}, and the stop is complete with token {length}");
    seen.generation.request.stop_sequences.is_empty().then(|| wrong.under(rule).because(cause))
}

/// The finding if the text lacks its stop string, and then has what the model would say next.
fn goes_on_without_its_stop(seen: &Seen, due: &Ended, wrong: &WrongText) -> Option<Finding> {
    let spelled = seen.spelled(due, seen.choices);
    let Stop::String(stop) = spelled.stops.first()? else { return None };
    let next = Distribution::new(&followed(seen, &due.tokens).row()).ok()?.best;
    let onwards =
        [spelled.cut_off().strip_prefix(stop.as_bytes())?, seen.generation.stop_rules.bytes(next)].concat();
    let rest = seen.text().strip_prefix(&spelled.text())?;
    let cause = format!("it takes the stop string {} out of the text, and goes on", show::quoted(stop));
    (!onwards.is_empty() && rest.as_bytes().starts_with(&onwards))
        .then(|| wrong.under(Rule::StopStrings).because(cause))
}

/// Whether the rest of the output says that it has these tokens, whatever its text says.
fn seems_to_be(seen: &Seen, due: &Ended, wrong: &WrongText) -> bool {
    let (names, entries) =
        (Names(seen.generation.request), seen.shown.entries.as_deref().unwrap_or_default());
    let are_named = entries.len() == due.tokens.len()
        && entries
            .iter()
            .zip(&due.tokens)
            .all(|(it, &token)| names.can_check(&it.chosen) && names.fits(&it.chosen, token));
    let are_counted = seen.own_count().is_some_and(|count| usage::counts(due, seen.choices).contains(&count));
    seen.may_have_ended_by(due.finish) && (are_named || (are_counted && wrong.differs_at_an_end()))
}

/// Of the tokens that would spell more of the text than `leading` does, or end it, the most plausible.
fn departure(seen: &Seen, leading: &[Token]) -> Option<Departure> {
    let (generation, request, lead) = (seen.generation, seen.generation.request, seen.lead(leading)?);
    let (mut sequence, mut best) = (followed(seen, &[]), None::<Departure>);
    for position in 0..=leading.len() {
        let (logits, row) = (sequence.logits(), sequence.row());
        let (best_logit, best_value) = (maximum(&logits), maximum(&row));
        for token in (0..logits.len() as Token).rev().filter(|token| leading.get(position) != Some(token)) {
            let (logit, tokens) = (logits[token as usize], [&leading[..position], &[token]].concat());
            let is_named = seen.entry(position).is_some_and(|it| Names(request).fits(&it.chosen, token));
            let is_likely = || {
                (request.random.is_some() && row[token as usize].is_finite())
                    || logits.iter().filter(|&&other| other >= logit).count() <= 1 + MOST_RIVALS_OF_EOS
            };
            let ends_it = |finish: Finish| {
                seen.may_have_ended_by(finish)
                    && !seen
                        .spellings(&Ended { tokens: tokens.clone(), finish }, seen.choices, seen.text())
                        .is_empty()
                    && (is_named || finish == Finish::Length || is_likely())
            };
            let goes_further = seen.lead(&tokens).is_some_and(|further| further > lead);
            if goes_further || generation.finish(&sequence, token).is_some_and(ends_it) {
                let plausibility = (is_named, (logit - best_logit).max(row[token as usize] - best_value));
                best.take_if(|best| best.plausibility <= plausibility);
                best.get_or_insert(Departure { position, token, plausibility });
            }
        }
        leading.get(position).into_iter().for_each(|&token| sequence.push(token));
    }
    best
}
