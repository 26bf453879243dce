//! Rows of logits, processors and draws, and the operations that hold their rows themselves.

use logitmus_common::model::Script;
use logitmus_protocol::request::{Processor, Row, ScriptedModel};
use logitmus_protocol::{Real, Token, known};
use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::sample::subsequence;
use proptest::strategy::Union;
use serde_json::{Value, json};

use super::world::World;
use super::{Part, field, merged, one_of, sometimes};

const BANNED: f32 = f32::NEG_INFINITY;

/// Exact in every dtype.
fn logit() -> BoxedStrategy<f32> {
    (-128..=128_i16).prop_map(|sixteenths| f32::from(sixteenths) / 16.0).no_shrink().boxed()
}

/// A row in which only tokens of the palette stand out. Now and then it bans every token.
pub(crate) fn written_row(world: &World) -> BoxedStrategy<Row> {
    let values = vec(prop::option::weighted(0.8, logit()), world.palette.len());
    let palette = world.palette.clone();
    let sparse = move |(fill, values): (f32, Vec<Option<f32>>)| {
        Row::sparse(fill, palette.iter().zip(values).filter_map(|(&token, value)| Some((token, value?))))
    };
    let rows = (one_of([-12.0, -60.0, BANNED]), values).prop_map(sparse);
    prop_oneof![24 => rows, 1 => Just(Row::sparse(BANNED, []))].no_shrink().boxed()
}

fn values(world: &World) -> BoxedStrategy<Vec<Real>> {
    let vocab = world.sizes.vocab;
    let spell_out = move |row, offset: f32| {
        let logits = Script::new(&ScriptedModel::new(vocab, row)).logits(&[]);
        Vec::from_iter(logits.into_iter().map(|value| Real(half::bf16::from_f32(value + offset).to_f32())))
    };
    // Seeded logits are all positive, and penalties treat the signs differently.
    let seeded = (any::<u32>(), one_of([0.0, -2.0, -2.0, -30.0]))
        .prop_map(move |(seed, offset)| spell_out(Row::Seeded { seed }, offset));
    prop_oneof![2 => seeded, 1 => written_row(world).prop_map(move |row| spell_out(row, 0.0))]
        .no_shrink()
        .boxed()
}

/// Processors of the same kind as `kind`.
fn like(kind: &Processor, world: &World) -> BoxedStrategy<Processor> {
    use known::Processor::*;
    let (amount, vocab) = (one_of([2.0, 0.6, -0.4, -2.0, 0.0]), world.sizes.vocab);
    match kind.known() {
        Temperature { .. } => one_of([2.0, 0.5, 0.7, 1.3, 0.2, 10.0, 1.0])
            .prop_map(|value| Processor::Temperature { value })
            .boxed(),
        TopK { .. } => {
            let ranks = [1, 2, 2, 3, 3, 5, 33, 65, vocab.div_ceil(2), vocab.max(2) - 1, vocab, vocab + 1];
            one_of(ranks).prop_map(|k| Processor::TopK { k }).boxed()
        }
        TopP { .. } => {
            one_of([0.5, 0.9, 0.1, 0.3, 0.7, 0.8, 0.99, 1.0, 0.0]).prop_map(|p| Processor::TopP { p }).boxed()
        }
        MinP { .. } => one_of([0.5, 0.1, 0.02, 0.3, 0.9, 0.0]).prop_map(|p| Processor::MinP { p }).boxed(),
        RepetitionPenalty { .. } => one_of([2.0, 1.3, 0.7, 5.0, 1.0])
            .prop_map(|penalty| Processor::RepetitionPenalty { penalty })
            .boxed(),
        FrequencyPenalty { .. } => amount.prop_map(|penalty| Processor::FrequencyPenalty { penalty }).boxed(),
        PresencePenalty { .. } => amount.prop_map(|penalty| Processor::PresencePenalty { penalty }).boxed(),
        NoRepeatNgram { .. } => {
            one_of([1, 2, 2, 3, 4]).prop_map(|size| Processor::NoRepeatNgram { size }).boxed()
        }
        BadWords { .. } => {
            vec(world.phrase(), 1..4).prop_map(|sequences| Processor::BadWords { sequences }).boxed()
        }
        LogitBias { .. } => {
            let bias =
                btree_map(world.token(), prop_oneof![7 => logit(), 1 => Just(BANNED)].prop_map(Real), 1..4);
            bias.prop_map(|bias| Processor::LogitBias { bias: bias.into_iter().rev().collect() }).boxed()
        }
        AllowedTokens { .. } => {
            let allowed = subsequence(world.palette.clone(), 1..=world.palette.len()).prop_shuffle();
            allowed.prop_map(|tokens| Processor::AllowedTokens { tokens }).boxed()
        }
        ForbiddenTokens { .. } => {
            vec(world.token(), 1..3).prop_map(|tokens| Processor::ForbiddenTokens { tokens }).boxed()
        }
        TypicalP { .. } => one_of([0.5, 0.9, 0.2, 0.7]).prop_map(|p| Processor::TypicalP { p }).boxed(),
        MinKeep { .. } => (one_of([2, 3, 5]), like(&Processor::MinP { p: 0.0 }, world))
            .prop_map(|(count, inner)| Processor::MinKeep { count, processor: inner.into() })
            .boxed(),
        PenaltyWindow { .. } => {
            (one_of([1, 2, 3]), like(&Processor::FrequencyPenalty { penalty: 0.0 }, world))
                .prop_map(|(size, inner)| Processor::PenaltyWindow { size, processor: inner.into() })
                .boxed()
        }
    }
}

pub(crate) fn chain(world: &World, may_truncate: bool) -> BoxedStrategy<Vec<Processor>> {
    let kinds = Processor::of_each_kind();
    let any_kind = |truncates: bool| {
        Union::new(kinds.iter().filter(|kind| kind.truncates() == truncates).map(|kind| like(kind, world)))
    };
    let processor = match may_truncate {
        true => prop_oneof![2 => any_kind(false), 1 => any_kind(true)].boxed(),
        false => any_kind(false).boxed(),
    };
    prop_oneof![4 => vec(processor.clone(), 1..=2), 1 => vec(processor, 3..=5)].boxed()
}

/// One chain for the whole batch, or one for each member.
pub(crate) fn chains(world: &World) -> Part {
    let own = vec(prop_oneof![1 => Just(vec![]), 4 => chain(world, true)], world.sizes.batch).boxed();
    prop_oneof![4 => field("processors", chain(world, true)), 1 => field("row_processors", own)].boxed()
}

/// `random` and `count`, for a request that needs at most `draws_each` draws for a repeat of a row.
pub(crate) fn randomness(world: &World, draws_each: usize, most_repeats: usize) -> Part {
    let batch = world.sizes.batch;
    // Only many repeats can show a bias.
    let many = match world.sizes.work() * draws_each {
        ..=64 => most_repeats,
        65..=256 => most_repeats.min(300),
        _ => 4,
    };
    let seeded = (any::<u32>().no_shrink(), one_of([1, 1, 1, 1, 2, 3, 5, many]))
        .prop_map(|(seed, count)| json!({"random": {"seed": seed}, "count": count}));
    let draw = prop_oneof![
        6 => (0..1000_u16).prop_map(|thousandths| f64::from(thousandths) / 1000.0),
        1 => one_of([0.0, 1.0_f64.next_down()]),
    ];
    let given = (vec(draw.no_shrink(), 1..24), one_of([1, 1, 2, 5])).prop_map(move |(cycle, count)| {
        let of_row = |row| Value::from_iter(cycle.iter().copied().cycle().skip(row).take(count * draws_each));
        json!({"random": {"draws": Value::from_iter((0..batch).map(of_row))}, "count": count})
    });
    prop_oneof![seeded, given].boxed()
}

fn histories(world: &World) -> Part {
    let shortened = |prompts: Vec<Vec<Token>>, by: usize| {
        Vec::from_iter(prompts.into_iter().map(|prompt| prompt[by..].to_vec()))
    };
    let prompts = world.prompts.clone();
    field("histories", one_of([0, 0, 1]).prop_map(move |by| shortened(prompts.clone(), by)).boxed())
}

pub(crate) fn process(world: &World) -> Part {
    let batch = world.sizes.batch;
    let positions = |count: usize| field("logits", vec(vec(values(world), count), batch).boxed());
    let rank_two = field("logits", vec(values(world), batch).boxed());
    let logits = prop_oneof![10 => rank_two, 1 => positions(1), 1 => positions(3)].boxed();
    merged(vec![logits, histories(world), sometimes(0.98, chains(world))])
}

pub(crate) fn sample(world: &World) -> Part {
    merged(vec![
        field("logits", vec(values(world), world.sizes.batch).boxed()),
        sometimes(0.7, histories(world)),
        sometimes(0.8, chains(world)),
        sometimes(0.7, randomness(world, 1, 2000)),
    ])
}

pub(crate) fn apply_mask(world: &World) -> Part {
    let (width, batch) = (world.sizes.vocab, world.sizes.batch);
    let word = prop_oneof![2 => any::<u32>(), 1 => one_of([0, u32::MAX, u32::MAX, 1, 1 << 31])].no_shrink();
    // The columns that the engine is not given, the words that its masks lack or have too many, and those
    // that it is not given.
    let layout = (one_of([0, 0, 0, 0, 1, 33]), one_of([0, 0, 0, 0, 0, 0, 1, -1]), one_of([0, 0, 0, 0, 1]));
    let masks = (layout, vec(word, 1..8)).prop_map(move |((unseen, misfit, spare), cycle)| {
        let columns = width.saturating_sub(unseen).max(1);
        let words = columns.div_ceil(32).saturating_add_signed(misfit).max(1);
        let mask = |row| Value::from_iter(cycle.iter().copied().cycle().skip(row).take(words + spare));
        let mut fields = json!({"masks": Value::from_iter((0..batch).map(mask))});
        if columns < width {
            fields["columns"] = columns.into();
        }
        if spare > 0 {
            fields["mask_words"] = words.into();
        }
        fields
    });
    let indices = subsequence(Vec::from_iter(0..batch), 1..=batch).prop_shuffle().boxed();
    // The last row is a guard, in which a stray write shows.
    let logits = field("logits", vec(values(world), batch + 1).boxed());
    merged(vec![logits, masks.boxed(), sometimes(0.25, field("indices", indices))])
}
