//! Correct engines that differ from the oracle in every way that the specification allows.

use logitmus_fixtures::profiles;
use logitmus_planted::{Engine, Habits, Summation, Ties};
use logitmus_protocol::profile::*;
use logitmus_protocol::{Dtype, Dtypes, Profile};
use logitmus_suite::report::choices::departures;

pub(crate) struct Variant {
    pub name: String,
    pub engine: Engine,
}

pub(crate) fn variants() -> anyhow::Result<Vec<Variant>> {
    let plain = Habits::default();
    let dtypes = |logits, sums| {
        let mut dtypes = Dtypes::default();
        (dtypes.logits, dtypes.sums) = (logits, sums);
        dtypes
    };
    let in_formats = |logits, sums| Habits { dtypes: dtypes(logits, sums), ..plain };
    let disorderly =
        Habits { ties: Ties::Scattered, summation: Summation::Pairwise, shuffles_slots: true, ..plain };
    let mixed = Habits { dtypes: dtypes(Dtype::Bf16, Dtype::F32), ..disorderly };
    let (reference, unusual) = (Profile::default(), unusual_choices());
    let closed =
        Habits { is_closed: true, ties: Ties::HighestIndex, summation: Summation::Backward, ..plain };

    let mut variants = Vec::new();
    let mut add = |name: &str, profile: &Profile, habits| {
        variants.push(Variant {
            name: format!("lawful-{name}"),
            engine: Engine::lawful(profile.clone(), habits),
        });
    };
    add("f16", &reference, in_formats(Dtype::F16, Dtype::F16));
    add("bf16", &reference, in_formats(Dtype::Bf16, Dtype::Bf16));
    add("f16-logits", &reference, in_formats(Dtype::F16, Dtype::F32));
    add("bf16-logits-in-disorder", &profiles::shipped("transformers")?, mixed);
    add(
        "last-of-equals",
        &reference,
        Habits { ties: Ties::HighestIndex, summation: Summation::Forward, ..plain },
    );
    add("shuffled-slots", &reference, disorderly);
    add("padded-json", &reference, Habits { pads_json: true, ..plain });
    add("closed", &reference, closed);
    add("unusual-choices", &unusual, disorderly);
    add("server", &unusual_output(), Habits { is_a_server: true, ..in_formats(Dtype::Bf16, Dtype::Bf16) });
    let mut unknown = reference.clone();
    (unknown.name, unknown.output) = ("open".into(), OutputChoices::open());
    add("unknown-server", &unknown, Habits { is_a_server: true, ..disorderly });
    for name in profiles::names() {
        let profile = profiles::shipped(name)?;
        if name == reference.name || !departures(&profile).is_empty() {
            add(name, &profile, Habits { draw_budget: (name != reference.name).then_some(10_000), ..plain });
        }
    }
    Ok(variants)
}

/// Filler, and the values that no shipped profile has.
fn unusual_choices() -> Profile {
    let mut profile = Profile::default();
    profile.name = "unusual-choices".into();
    profile.beam.short_list = ShortList::Filler;
    (profile.stop.eos_in_output, profile.stop.conflict) =
        (EosInOutput::DroppedAboveWidthOne, Conflict::ConstraintWins);
    (profile.stop.eos_before_marker, profile.stop.before_marker) =
        (EosBeforeMarker::Allowed, StopsBeforeMarker::Wait);
    (profile.process.top_k_ties, profile.process.top_p_ties) = (TopKTies::Cut, TopPTies::Kept);
    (profile.process.draw_order, profile.stop.ignored_eos) = (DrawOrder::Any, IgnoredEos::Banned);
    (profile.process.count_history, profile.process.ban_history) = (OwnScope::Generated, OwnScope::Generated);
    (profile.process.top_p_mass, profile.stop.minimum) = (TopPMass::BeforeTopK, Minimum::HoldsStops);
    profile.beam.finishing_ranks = FinishingRanks::BeforeKLive;
    (profile.tree.rejected_row, profile.tree.eos_row) = (DeadRow::Ones, DeadRow::EosOnly);
    (profile.tree.cut_off_row, profile.tree.padding_bits) = (DeadRow::Any, PaddingBits::Any);
    let output = &mut profile.output;
    (output.special_tokens, output.eos_text) = (SpecialTokens::Kept, EosText::Shown);
    (output.stop_sequence_text, output.broken_end) = (StopSequenceText::Kept, BrokenEnd::IncompleteDropped);
    (output.logprobs, output.cut_entries) = (LogprobsStage::Untruncated, CutEntries::PartlyShown);
    profile
}

/// The other choices of what an output shows.
fn unusual_output() -> Profile {
    let mut profile = Profile::default();
    profile.name = "unusual-output".into();
    let output = &mut profile.output;
    (output.overlapping_stops, output.leading_space) = (OverlappingStops::FirstToEnd, LeadingSpace::Dropped);
    (output.invalid_bytes, output.broken_end) = (InvalidBytes::EachByte, BrokenEnd::InvalidDropped);
    (output.logprobs, output.cut_entries) = (LogprobsStage::Processed, CutEntries::None);
    (output.eos_entry, output.eos_usage) = (EosEntry::Absent, EosUsage::Uncounted);
    profile
}
