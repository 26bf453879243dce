//! The device memory of a batch of searches, as beam.cuh describes it.

use logitmus_common::arithmetic::length_divisor;
use logitmus_protocol::Token;

use super::BeamConfig;
use super::choices::ChoicesArgs;
use super::rules::RulesArgs;
use super::shapes::Shapes;
use crate::constraint::ConstraintArgs;
use crate::device::{Arena, DevicePtr, Plain, SequencesArgs};
use crate::error::Result;
use crate::logits::{LogitsArgs, TILE};

/// `Finished` in beam.cuh.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub(super) struct Finished {
    pub score: f32,
    pub sum: f32,
    pub length: u32,
    last: u32,
    pub finish: u32,
}

/// `Search` in beam.cuh.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub(super) struct Search {
    step: u32,
    candidates: u32,
    pub pool_size: u32,
    leader_has_ended: u32,
    pub fault: u32,
}

// SAFETY: both hold only numbers.
unsafe impl Plain for Finished {}
// SAFETY: as above.
unsafe impl Plain for Search {}

/// `Beams` in beam.cuh, which gives the shapes.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub(super) struct BeamsArgs {
    pub logits: LogitsArgs,
    rules: RulesArgs,
    constraint: ConstraintArgs,
    pub prompts: SequencesArgs,
    divisors: DevicePtr<f64>,

    pub steps: DevicePtr<u32>,
    pub live: DevicePtr<u32>,
    pub tokens: DevicePtr<Token>,
    pub parents: DevicePtr<u32>,
    pub histories: DevicePtr<Token>,
    pub indirection: DevicePtr<u32>,
    pub sums: DevicePtr<f32>,
    nodes: DevicePtr<[u32; 4]>,
    lattice: DevicePtr<u32>,
    pub pool: DevicePtr<Finished>,
    pub searches: DevicePtr<Search>,

    ordinary: DevicePtr<u32>,
    specials: DevicePtr<[u32; 2]>,
    tile_summaries: DevicePtr<[u64; 2]>,
    row_summaries: DevicePtr<[u32; 3]>,
    leads: DevicePtr<u64>,
    long_lists: DevicePtr<u64>,
    candidates: DevicePtr<u64>,

    pub width: u32,
    tiles: u32,
    pub max_steps: u32,
    min_steps: u32,
    pub returned: u32,
    pub rules_read_history: u32,
    special_slots: u32,
    lead_slots: u32,
    max_leads_per_row: u32,
    max_candidates: u32,
    reorder_span: u32,
    pub choices: ChoicesArgs,
}

impl BeamsArgs {
    /// Allocates everything for a valid configuration. `beam_reset` must run before any other kernel.
    pub(crate) fn allocate(
        config: &BeamConfig,
        constraint: ConstraintArgs,
        prompts: &[Vec<Token>],
        arena: &mut Arena,
    ) -> Result<(Self, Shapes)> {
        let choices = ChoicesArgs::of(config)?;
        let rules = RulesArgs::upload(config, arena)?;
        let (vocab, width, steps) = (config.vocab_size, config.beam_width, config.max_new_tokens);
        let (batch, rows, tiles) = (prompts.len(), prompts.len() * width, vocab.div_ceil(TILE));
        let longest = prompts.iter().map(Vec::len).max().unwrap_or(0) + steps;
        let divisors: Vec<f64> =
            (0..=longest).map(|length| length_divisor(length, config.length_penalty)).collect();

        let shapes = Shapes::of(config, batch, &rules, choices.depth as usize, longest);

        let args = Self {
            logits: LogitsArgs::default(),
            rules,
            constraint,
            prompts: arena.upload_sequences(prompts)?,
            divisors: arena.upload(&divisors)?,

            steps: arena.allocate(&[batch])?,
            live: arena.allocate(&[batch])?,
            tokens: arena.allocate(&[rows])?,
            parents: arena.allocate(&[rows])?,
            histories: arena.allocate(&[rows, steps])?,
            indirection: arena.allocate(&[rows, steps])?,
            sums: arena.allocate(&[rows])?,
            nodes: arena.allocate(&[rows])?,
            lattice: arena.allocate(&[steps, rows])?,
            pool: arena.allocate(&[rows])?,
            searches: arena.allocate(&[batch])?,

            ordinary: arena.allocate(&[shapes.rule_rows, tiles, TILE / 32])?,
            specials: arena.allocate(&[shapes.rule_rows, rules.tables(), shapes.special_slots])?,
            tile_summaries: arena.allocate(&[rows, tiles])?,
            row_summaries: arena.allocate(&[rows])?,
            leads: arena.allocate(&[batch, shapes.lead_slots])?,
            long_lists: arena.allocate(&[rows, shapes.long_list])?,
            candidates: arena.allocate(&[batch, shapes.max_candidates])?,

            width: width as u32,
            tiles: tiles as u32,
            max_steps: steps as u32,
            min_steps: config.min_new_tokens as u32,
            returned: config.returned() as u32,
            rules_read_history: rules.reads_history().into(),
            special_slots: shapes.special_slots as u32,
            lead_slots: shapes.lead_slots as u32,
            max_leads_per_row: shapes.max_leads_per_row as u32,
            max_candidates: shapes.max_candidates as u32,
            reorder_span: shapes.reorder_span as u32,
            choices,
        };
        Ok((args, shapes))
    }
}
