//! Which choices can change the verdict on a request, so that a probe judges it again only for those.

use logitmus_protocol::profile::{BeamChoices, ProcessChoices, StopChoices};
use logitmus_protocol::request::{ConstraintSpec, Processor};
use logitmus_protocol::{Profile, Request};

/// What a request has.
pub(super) struct Relevance {
    kinds: Vec<&'static str>,
    is_constrained: bool,
    starts_late: bool,
    has_stops: bool,
    has_a_minimum: bool,
    ignores_eos: bool,
    is_a_search: bool,
    is_random: bool,
    gives_masks: bool,
    shows_output: bool,
}

impl Relevance {
    pub(super) fn of(request: &Request) -> Self {
        let (stop_sequences, min_new_tokens) = match request {
            Request::BeamSearch(it) => (it.stop_sequences.len(), it.min_new_tokens),
            Request::Generate(it) => (it.stop_sequences.len(), it.min_new_tokens),
            _ => (0, 0),
        };
        Self {
            kinds: request
                .clone()
                .chains_mut()
                .into_iter()
                .flat_map(|chain| chain.iter().flat_map(Processor::layers).map(Processor::kind))
                .collect(),
            is_constrained: request.constraints().next().is_some(),
            starts_late: request.constraints().any(ConstraintSpec::starts_late),
            has_stops: stop_sequences + request.stop_strings().len() > 0,
            has_a_minimum: min_new_tokens > 0,
            ignores_eos: matches!(request, Request::Generate(it) if it.ignore_eos),
            is_a_search: matches!(request, Request::BeamSearch(_)),
            is_random: request.random().is_some(),
            gives_masks: matches!(request, Request::DraftTree(_) | Request::Matcher(_)),
            shows_output: request.output_field().is_some(),
        }
    }

    pub(super) fn may_differ(&self, left: &Profile, right: &Profile) -> bool {
        if self.gives_masks {
            return left.tree != right.tree
                || (self.starts_late && left.stop.eos_before_marker != right.stop.eos_before_marker);
        }
        self.process_differs(left.process, right.process)
            || self.stop_differs(left.stop, right.stop)
            || (self.is_a_search && self.beam_differs(left.beam, right.beam))
            || (self.shows_output && left.output != right.output)
    }

    /// Each choice that cannot matter is made equal, so one that is not named here counts as mattering.
    fn process_differs(&self, mut left: ProcessChoices, right: ProcessChoices) -> bool {
        let has = |kinds: &[&str]| self.kinds.iter().any(|kind| kinds.contains(kind));
        let (counts, bans) =
            (has(&["frequency_penalty", "presence_penalty"]), has(&["bad_words", "no_repeat_ngram"]));
        equal_unless(counts || bans || has(&["repetition_penalty"]), &mut left.history, right.history);
        equal_unless(counts, &mut left.count_history, right.count_history);
        equal_unless(bans, &mut left.ban_history, right.ban_history);
        equal_unless(has(&["top_k"]), &mut left.top_k_ties, right.top_k_ties);
        equal_unless(has(&["top_p"]), &mut left.top_p_ties, right.top_p_ties);
        equal_unless(has(&["top_p"]), &mut left.top_p_edge, right.top_p_edge);
        equal_unless(has(&["top_k"]) && has(&["top_p"]), &mut left.top_p_mass, right.top_p_mass);
        equal_unless(has(&["typical_p"]), &mut left.typical_p_ties, right.typical_p_ties);
        equal_unless(!self.is_a_search, &mut left.draw_order, right.draw_order);
        left != right
    }

    fn beam_differs(&self, mut left: BeamChoices, right: BeamChoices) -> bool {
        equal_unless(self.is_random, &mut left.drawn_order, right.drawn_order);
        left != right
    }

    fn stop_differs(&self, mut left: StopChoices, right: StopChoices) -> bool {
        equal_unless(self.has_stops, &mut left.match_from, right.match_from);
        equal_unless(self.has_stops && self.has_a_minimum, &mut left.minimum, right.minimum);
        equal_unless(self.ignores_eos, &mut left.ignored_eos, right.ignored_eos);
        equal_unless(self.is_constrained, &mut left.conflict, right.conflict);
        equal_unless(self.starts_late, &mut left.eos_before_marker, right.eos_before_marker);
        equal_unless(self.starts_late, &mut left.before_marker, right.before_marker);
        left != right
    }
}

fn equal_unless<T>(matters: bool, left: &mut T, right: T) {
    if !matters {
        *left = right;
    }
}
