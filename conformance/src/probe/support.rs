//! Which replies speak for a choice's value, and which against.

use logitmus_analysis::texts::{self, Texts};
use logitmus_protocol::reply::Output;
use logitmus_protocol::{Answer, Reply, Request, Token, bitmask};

use super::choices::Choice;
use super::evidence::{Evidence, Exhibit, Hypothesis};

/// The case for a value over one alternative.
pub(crate) struct Support<'a> {
    pub alternative: &'a str,
    /// The exhibits that bear the value out, and not the alternative.
    pub in_favour: Vec<usize>,
    /// How many pass only under the alternative.
    pub against: usize,
}

impl<'a> Support<'a> {
    /// For the value that `held` has, over each alternative in the choice's order.
    pub(crate) fn of(evidence: &Evidence, choice: &'a Choice, held: &Hypothesis) -> Vec<Self> {
        let others: Vec<_> = choice
            .alternatives(&held.profile)
            .filter_map(|value| {
                Some((value, evidence.weigh_near(held, choice.set(&held.profile, value), usize::MAX)?))
            })
            .collect();
        let over = |(alternative, other): &(&'a str, Hypothesis)| {
            // Nothing fails under a lenient value, so it takes a reply that shows the stricter one kept.
            let is_borne_out = |index: usize| match *alternative {
                _ if !other.fits[index].passes() => true,
                "any" if choice.values.len() > 2 => others.iter().any(|(_, it)| !it.fits[index].passes()),
                "any" if choice.id == "tree.padding_bits" => evidence.exhibits[index].has_padding_bits(),
                "any" => other.fits[index].untested_rules > held.fits[index].untested_rules,
                "filler" => evidence.exhibits[index].has_a_short_list(),
                "one_split" => evidence.exhibits[index].allows_several_splits(),
                "dropped" => evidence.exhibits[index].keeps_an_eos(1),
                "dropped_above_width_one" => evidence.exhibits[index].keeps_an_eos(2),
                _ => false,
            };
            let (passing, failing): (Vec<_>, Vec<_>) =
                (0..held.fits.len()).partition(|&index| held.fits[index].passes());
            Self {
                alternative,
                in_favour: passing.into_iter().filter(|&index| is_borne_out(index)).collect(),
                against: failing.into_iter().filter(|&index| other.fits[index].passes()).count(),
            }
        };
        others.iter().map(over).collect()
    }

    /// A fault can look like another choice in a few replies, so a bare majority is not enough.
    pub(crate) fn is_clear(&self) -> bool {
        self.in_favour.len() > 2 * self.against
    }
}

impl Exhibit<'_> {
    fn has_padding_bits(&self) -> bool {
        let Reply::Result(Answer::DraftTree(answer)) = &self.reply else { return false };
        matches!(&self.request, Request::DraftTree(tree) if tree.vocab_size % 32 != 0)
            && answer.masks.iter().any(Option::is_some)
    }

    fn allows_several_splits(&self) -> bool {
        let (Reply::Result(answer), Some(texts)) = (&self.reply, Texts::of(&self.request)) else {
            return false;
        };
        let shows = |index: usize, mask: &[u32]| {
            let mut forced = bitmask::tokens(mask).filter_map(|it| texts.allowed_beside_forced(index, it));
            forced
                .any(|allowed| bitmask::tokens(allowed).filter(|&it| bitmask::contains(mask, it)).count() > 1)
        };
        let mut answer = answer.clone();
        texts::masks(&mut answer)
            .into_iter()
            .enumerate()
            .any(|(at, mask)| mask.is_some_and(|it| shows(at, it)))
    }

    fn has_a_short_list(&self) -> bool {
        let Reply::Result(Answer::BeamSearch(answer)) = &self.reply else { return false };
        let Request::BeamSearch(search) = &self.request else { return false };
        answer.outputs.iter().any(|outputs| outputs.len() < search.returned())
    }

    fn keeps_an_eos(&self, least_width: usize) -> bool {
        let ends_in = |eos: &[Token], outputs: &[Vec<Output>]| {
            outputs.iter().flatten().filter_map(|output| output.tokens.last()).any(|last| eos.contains(last))
        };
        match (&self.request, &self.reply) {
            (Request::BeamSearch(request), Reply::Result(Answer::BeamSearch(answer))) => {
                request.beam_width >= least_width && ends_in(&request.eos, &answer.outputs)
            }
            (Request::Generate(request), Reply::Result(Answer::Generate(answer))) => {
                least_width == 1 && ends_in(&request.eos, &answer.outputs)
            }
            _ => false,
        }
    }
}
