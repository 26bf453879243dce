//! Draws a request that is likely to have the points of a plan.
//!
//! Every request starts as a generation. Features are added to it one by one, each aimed at the tokens that it
//! generates by then. Its rows, trees or calls are taken from it at the end.

mod chain;
mod endings;
mod language;
mod masks;
mod rows;
mod sketch;
mod trees;

use logitmus_fixtures::generate::enlarged::{Enlarged, Spread};
use logitmus_fixtures::generate::words::Words;
use logitmus_protocol::request::{ConstraintSpec, Op, Part};
use logitmus_protocol::{Real, Request};

use crate::Plan;
use sketch::Sketch;

/// Far below every logit that is drawn, and far above.
const LOW: Real = Real(-96.0);
const HIGH: Real = Real(16.0);

/// None if the draw came to nothing, as when its constraint ran out of tokens. The request may still be refused.
pub fn draw(plan: &Plan, words: &mut Words) -> Option<Enlarged> {
    if plan.model.op == Op::ApplyMask {
        return Some(Enlarged::new(masks::apply_mask(plan, words)));
    }
    let mut sketch = Sketch::new(plan, words);
    sketch.choose_eos();
    sketch.spell();
    sketch.randomise();
    sketch.add_broad_processors();
    sketch.constrain()?;
    sketch.clear_margins();
    sketch.add_aimed_processors()?;
    sketch.add_endings()?;
    sketch.write_rows();
    sketch.add_outputs()?;
    let mut request = match plan.model.op {
        Op::BeamSearch => sketch.as_request(),
        Op::Generate => sketch.generate()?,
        Op::Process | Op::Sample => sketch.rows(),
        Op::Verify => sketch.verify()?,
        Op::DraftTree => sketch.draft_tree()?,
        Op::Matcher => sketch.matcher()?,
        Op::ApplyMask | Op::Hello => return None,
    };
    tidy(&mut request);
    let Sketch { prompt, twin, .. } = sketch;
    let vocabulary = spread(plan, twin.model.vocab_size, words);
    let batch = plan.size("large-batch", words).map(|least| least + 3);
    Some(Enlarged { prompt, vocabulary, batch, request })
}

fn spread(plan: &Plan, tokens: usize, words: &mut Words) -> Option<Spread> {
    let at_the_end = |size: usize, fill| {
        let size = size.max(tokens);
        Spread { size, first: size - tokens, step: 1, fill, lists: None }
    };
    // An odd size leaves a last tile and a last word that are partly filled.
    let last = plan.size("last-ids", words).map(|least| at_the_end(least + least / 8 + 3, LOW));
    let buried = plan.size("buried-ids", words).map(|least| at_the_end(least + tokens + 1, HIGH));
    let listed = plan.size("long-lists", words).map(|least| Spread {
        size: 2 * least + 9 + tokens,
        first: least + 4,
        lists: Some(least + 4),
        ..at_the_end(tokens, LOW)
    });
    // Ids that differ by a power of two collide in a narrow integer or a small table.
    let scattered = plan.size("scattered-ids", words).map(|least| {
        let Spread { size, .. } = at_the_end(least + least / 8 + 3, LOW);
        let step = 1 << ((size - 1) / (tokens - 1).max(1)).ilog2();
        // Short histories are padded with token 0, which must be a likely one for that to show.
        let is_padded = plan.has("unequal_batch") && plan.model.op == Op::Sample;
        Spread {
            size,
            first: if is_padded { 0 } else { size - 1 - step * (tokens - 1) },
            step,
            fill: LOW,
            lists: None,
        }
    });
    last.or(buried).or(listed).or(scattered)
}

/// Drops a vocabulary that nothing reads.
pub fn tidy(request: &mut Request) {
    let has_text = request.constraints().any(ConstraintSpec::needs_vocabulary)
        || !request.stop_strings().is_empty()
        || request.output_field().is_some();
    for part in request.parts_mut() {
        if let Part::Vocabulary(spellings) = part {
            spellings.take_if(|_| !has_text);
        }
    }
}
