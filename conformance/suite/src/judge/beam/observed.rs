//! Judges what the hook was given and what the cache held.

use std::collections::HashSet;

use logitmus_protocol::reply::{ObservedRow, ObservedStep};
use logitmus_protocol::{Rule, Token};

use super::{Prompt, Returned};
use crate::judge::Finding;
use crate::show;

type View = fn(&ObservedRow) -> Option<&Vec<Token>>;
const HOOK: View = |row| row.hook.as_ref();
const CACHE: View = |row| row.cache.as_ref();

fn rows_at(observed: &[ObservedStep], number: usize) -> Vec<&ObservedRow> {
    observed.iter().filter(|step| step.step == number).flat_map(|step| &step.rows).collect()
}

/// The first live history that no row shows in every view that the row has.
fn first_missing<'a>(live: &'a [Vec<Token>], rows: &[&ObservedRow]) -> Option<&'a Vec<Token>> {
    let consistent =
        rows.iter().filter(|row| HOOK(row).zip(CACHE(row)).is_none_or(|(hook, cache)| hook == cache));
    let shown: HashSet<&Vec<Token>> = consistent.filter_map(|row| HOOK(row).or(CACHE(row))).collect();
    live.iter().find(|history| !shown.contains(history))
}

pub(crate) fn is_watched(observed: &[ObservedStep]) -> bool {
    observed.iter().flat_map(|step| &step.rows).any(|row| HOOK(row).or(CACHE(row)).is_some())
}

/// However the close calls went, each output's stems were live.
pub(crate) fn stems_by_step(returned: &[Returned]) -> Vec<Vec<Vec<Token>>> {
    let stems = |length| {
        returned.iter().filter(|it| it.tokens.len() > length).map(|it| it.tokens[..length].to_vec()).collect()
    };
    let longest = returned.iter().map(|it| it.tokens.len()).max().unwrap_or(0);
    (0..longest).map(stems).collect()
}

/// Where a row's history comes from, going by the rows of the step before.
#[derive(PartialEq)]
enum Source {
    OwnSlot,
    OtherSlot,
    Nowhere,
}

fn source(view: View, earlier: &[&ObservedRow], slot: usize, history: &[Token]) -> Source {
    let stem = history.split_last().map(|(_, stem)| stem);
    let is_stem = |row: &&ObservedRow| stem.is_some() && view(row).map(Vec::as_slice) == stem;
    if earlier.get(slot).is_some_and(is_stem) {
        Source::OwnSlot
    } else if earlier.iter().any(is_stem) {
        Source::OtherSlot
    } else {
        Source::Nowhere
    }
}

/// Whether a history is ever seen to leave its slot for one that was in use, as a stale history never is.
fn changes_slots(view: View, observed: &[ObservedStep]) -> bool {
    observed.iter().any(|step| {
        let earlier = rows_at(observed, step.step.saturating_sub(1));
        let mut rows = step.rows.iter().take(earlier.len()).enumerate();
        rows.any(|(slot, row)| {
            view(row).is_some_and(|it| source(view, &earlier, slot, it) == Source::OtherSlot)
        })
    })
}

impl Prompt<'_> {
    pub(super) fn agrees(&self, number: usize, live: &[Vec<Token>], observed: &[ObservedStep]) -> bool {
        !is_watched(observed) || first_missing(live, &rows_at(observed, number)).is_none()
    }

    /// The first step at which the engine was not seen to hold the live `histories`.
    pub(super) fn watch(
        &self,
        histories: &[Vec<Vec<Token>>],
        observed: &[ObservedStep],
        returned: &[Returned],
        outputs_are_right: bool,
    ) -> Option<Finding> {
        if !is_watched(observed) {
            return None;
        }
        let width = self.search.request.beam_width;
        (1..).zip(histories).find_map(|(number, live)| {
            let (rows, place) = (rows_at(observed, number), format!("{}step {number}", self.within));
            if let Some(missing) = first_missing(live, &rows) {
                let mut stems = (1..).zip(stems_by_step(returned));
                let outputs = Outputs {
                    are_right: outputs_are_right,
                    belie_the_rows: stems.any(|(number, stems)| !self.agrees(number, &stems, observed)),
                    truly_scored: returned.iter().filter(|one| self.is_truly_scored(one)).collect(),
                };
                let earlier = rows_at(observed, number - 1);
                return Some(
                    Sighting { place, number, observed, live, rows, earlier }.explain(missing, &outputs),
                );
            }
            let distinct = rows.iter().map(|row| (HOOK(row), CACHE(row))).collect::<HashSet<_>>().len();
            let beams = |count| format!("{count} different histories");
            (distinct > width).then(|| {
                Finding::new(
                    Rule::BeamBestCandidates,
                    place,
                    format_args!("at most {}", beams(width)),
                    beams(distinct),
                )
            })
        })
    }
}

/// What the outputs say of the beams that the engine held, whatever it showed.
struct Outputs<'a> {
    are_right: bool,
    /// One of them descends from a beam that was not shown.
    belie_the_rows: bool,
    /// Those whose score is that of their tokens, so that the model was given these.
    truly_scored: Vec<&'a Returned<'a>>,
}

/// A step at which a live history is missing.
struct Sighting<'a> {
    place: String,
    number: usize,
    observed: &'a [ObservedStep],
    live: &'a [Vec<Token>],
    rows: Vec<&'a ObservedRow>,
    /// The rows of the step before.
    earlier: Vec<&'a ObservedRow>,
}

impl Sighting<'_> {
    fn explain(&self, missing: &Vec<Token>, outputs: &Outputs) -> Finding {
        let (place, expected) = (&self.place, show::list(missing));
        if self.observed.iter().all(|step| step.step < self.number || step.rows.is_empty()) {
            return Finding::new(Rule::BeamStopTest, place, format_args!("{expected} live"), "no such step")
                .because("the search stops too soon");
        }
        // A row whose hook is right and whose cache is not, or the other way round, explains itself.
        let half_right =
            [(HOOK, CACHE, Rule::BeamCacheFollowsParent), (CACHE, HOOK, Rule::BeamHookSeesAncestry)]
                .into_iter()
                .filter_map(|(right, wrong, rule)| {
                    Some((rule, wrong, self.rows.iter().position(|row| right(row) == Some(missing))?))
                });
        // Where two beams swap slots there are both, and the view that stayed with its slot is the wrong one.
        let has_moved = |&(_, view, slot): &(Rule, View, usize)| {
            let stem = view(self.rows[slot]).and_then(|history| Some(history.split_last()?.1));
            self.earlier.get(slot).and_then(|row| view(row)).map(Vec::as_slice) != stem
        };
        if let Some((rule, wrong, slot)) = half_right.min_by_key(has_moved) {
            return self.wrong_slot(rule, wrong, slot, missing);
        }

        let has_hook = self.rows.is_empty() || self.rows.iter().any(|row| HOOK(row).is_some());
        let (view, rule) =
            if has_hook { (HOOK, Rule::BeamHookSeesAncestry) } else { (CACHE, Rule::BeamCacheFollowsParent) };
        let shown = || self.rows.iter().enumerate().filter_map(|(slot, row)| Some((slot, view(row)?)));
        let strangers = || shown().filter(|(_, history)| !self.live.contains(history));
        // Another beam with the same token may simply have been chosen, by a search that went wrong.
        let may_be_stale = !changes_slots(view, self.observed);
        let is_misshown = |&(slot, history): &(usize, &Vec<Token>)| {
            let was_held = || outputs.truly_scored.iter().any(|one| one.tokens.starts_with(history));
            history.last() == missing.last()
                && match source(view, &self.earlier, slot, history) {
                    Source::OwnSlot => outputs.belie_the_rows || (may_be_stale && !was_held()),
                    Source::OtherSlot => outputs.belie_the_rows && outputs.are_right,
                    Source::Nowhere => true,
                }
        };
        if let Some((slot, _)) = strangers().find(is_misshown) {
            return self.wrong_slot(rule, view, slot, missing);
        }
        match strangers().next() {
            // A history of the right length with another last token is another candidate, truly shown.
            Some((slot, history)) if outputs.are_right && history.len() != missing.len() => {
                self.wrong_slot(rule, view, slot, missing)
            }
            Some((slot, history)) => Finding::new(
                Rule::BeamBestCandidates,
                format_args!("{place}, slot {slot}"),
                expected,
                show::list(history),
            )
            .because("it is not among the best candidates of the step before"),
            None => {
                let all: Vec<String> = shown().map(|(_, history)| show::list(history)).collect();
                let rule =
                    if outputs.are_right && (self.rows.is_empty() || self.rows.len() >= self.live.len()) {
                        rule
                    } else {
                        Rule::BeamBestCandidates
                    };
                Finding::new(
                    rule,
                    place,
                    format_args!("{expected} among the histories"),
                    format_args!("only {}", show::list(&all)),
                )
                .because("a live beam is lost, or its slot holds another's history")
            }
        }
    }

    fn wrong_slot(&self, rule: Rule, view: View, slot: usize, missing: &[Token]) -> Finding {
        let saw = view(self.rows[slot]).map_or(&[][..], Vec::as_slice);
        let cause = match (source(view, &self.earlier, slot, saw), saw.last() == missing.last()) {
            (Source::OwnSlot, true) => "the slot's previous beam, plus the new token",
            (Source::OtherSlot, true) => "another beam's history, plus the new token",
            _ if saw.len() != missing.len() => {
                "a history of the wrong length; it holds only the generated tokens"
            }
            _ => "a history that no live beam has",
        };
        Finding::new(rule, format_args!("{}, slot {slot}", self.place), show::list(missing), show::list(saw))
            .because(cause)
    }
}
