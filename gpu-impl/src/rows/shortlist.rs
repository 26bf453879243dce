//! Plans and launches the kernels that sample a long row from a shortlist.

use logitmus_protocol::request::Processor;

use super::{RowsArgs, SamplerConfig};
use crate::device::{Arena, DevicePtr, Grid, Kernel, Module, Stream, module};
use crate::error::Result;

const SHORTLIST: Module = module!("row_shortlist");
/// As in row_parts.cuh.
const PART_GROUPS: usize = 256;
const PART: usize = 32 * PART_GROUPS;
/// The groups that are listed for top-p and min-p. The rest of the room is for ties.
const OPEN_DEPTH: usize = 192;

/// How a chain is shortlisted.
struct Plan {
    head: usize,
    depth: usize,
    needs_weight: bool,
}

impl Plan {
    /// None if the chain has no truncation that can ban a token, or the first keeps too many.
    fn of(chain: &[Processor], vocab_size: usize) -> Option<Self> {
        let plan = chain.iter().enumerate().find_map(|(head, processor)| {
            let least = if let Processor::MinKeep { count, .. } = processor { *count } else { 0 };
            let (depth, needs_weight) = match *processor.unwrapped() {
                Processor::TopK { k } if k < vocab_size => (k, false),
                Processor::TopP { p } if p < 1.0 => (least.max(OPEN_DEPTH), true),
                Processor::MinP { p } if p > 0.0 => (least.max(OPEN_DEPTH), false),
                _ => return None,
            };
            Some(Self { head, depth, needs_weight })
        });
        plan.filter(|plan| plan.depth <= PART_GROUPS)
    }
}

/// The processor from which row_listed.cuh may take a shortlist, and its depth. The leads must fit shared memory.
pub(super) fn within_a_block(chain: &[Processor], vocab_size: usize) -> Option<(usize, usize)> {
    let plan = Plan::of(chain, vocab_size).filter(|_| (PART + 1..=32 * PART).contains(&vocab_size))?;
    let follows_temperature = matches!(chain[..plan.head], [.., Processor::Temperature { .. }]);
    Some((plan.head - usize::from(follows_temperature), plan.depth))
}

/// `Shortlisting` in row_shortlist.cu, which gives the shapes.
#[repr(C)]
struct ShortlistingArgs {
    rows: RowsArgs,
    tables: Tables,
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
struct Tables {
    /// `Plan`: the head and the depth.
    plans: DevicePtr<[u32; 2]>,
    leads: DevicePtr<u32>,
    slice_bests: DevicePtr<u32>,
    slice_weights: DevicePtr<u64>,
    slices: u64,
}

#[derive(Debug)]
pub(super) struct Shortlists {
    tables: Tables,
    settled: DevicePtr<u32>,
    launches: Vec<(Kernel, Grid)>,
}

impl Shortlists {
    /// None if a row is no longer than a shortlist, or no chain has a use for one.
    pub(super) fn new(
        chains: &[&[Processor]],
        config: &SamplerConfig,
        arena: &mut Arena,
    ) -> Result<Option<Self>> {
        let SamplerConfig { rows, vocab_size, .. } = *config;
        let plans = chains.iter().map(|chain| Plan::of(&config.profile.process.in_order(chain), vocab_size));
        let (plans, slices) = (Vec::from_iter(plans), vocab_size.div_ceil(PART));
        if slices == 1 || plans.iter().all(Option::is_none) {
            return Ok(None);
        }
        let encode =
            |plan: &Option<Plan>| plan.as_ref().map_or([0; 2], |it| [it.head as u32, it.depth as u32]);
        let tables = Tables {
            plans: arena.upload(&Vec::from_iter(plans.iter().map(encode)))?,
            leads: arena.allocate(&[rows, slices, PART_GROUPS])?,
            slice_bests: arena.allocate(&[rows, slices])?,
            slice_weights: arena.allocate(&[rows, slices])?,
            slices: slices as u64,
        };
        let weighs = plans.iter().flatten().any(|plan| plan.needs_weight);
        let mut launches = Vec::new();
        for (name, blocks) in [
            Some((c"shortlist_scan", rows * slices)),
            weighs.then_some((c"shortlist_weigh", rows * slices)),
            Some((c"shortlist_settle", rows)),
        ]
        .into_iter()
        .flatten()
        {
            launches.push((arena.device().kernel(&SHORTLIST, name)?, Grid::blocks(blocks, PART_GROUPS)));
        }
        Ok(Some(Self { tables, settled: arena.allocate(&[rows])?, launches }))
    }

    /// Queues the kernels, and points `rows` to the flags of the rows that they settle.
    ///
    /// # Safety
    /// The pointers of `rows` must cover their shapes until the kernels have run.
    pub(super) unsafe fn settle(&self, rows: &mut RowsArgs, stream: Stream) -> Result<()> {
        rows.settled = self.settled;
        let args = ShortlistingArgs { rows: *rows, tables: self.tables };
        // SAFETY: as the caller promises, and the sampler's arena holds the tables.
        self.launches.iter().try_for_each(|(kernel, grid)| unsafe { kernel.launch(*grid, &args, stream) })
    }
}
