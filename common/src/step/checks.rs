//! Checks of the arguments of a step.

use std::collections::BTreeSet;

use logitmus_protocol::{Refusal, Token};

use super::{Error, Result};

/// Refuses an argument unless `holds`.
pub fn require(holds: bool, message: impl FnOnce() -> String) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::InvalidArgument(message())) }
}

/// Refuses logits of other rows × vocabulary than a step needs.
pub fn require_shape(given: [usize; 2], needed: [usize; 2]) -> Result<()> {
    require(given == needed, || {
        format!("the logits are {} × {}, and must be {} × {}", given[0], given[1], needed[0], needed[1])
    })
}

/// Refuses rows that would overlap. `unit` is what they hold.
pub fn require_stride(length: usize, unit: &str, row_stride: usize) -> Result<()> {
    require(row_stride >= length, || format!("rows of {length} {unit} cannot lie {row_stride} apart"))
}

/// Refuses rows that are not `[batch][positions]`.
pub fn require_positions(rows: usize, positions: usize) -> Result<()> {
    require((1..=rows).contains(&positions) && rows.is_multiple_of(positions), || {
        format!("{rows} rows are not a batch with {positions} positions each")
    })
}

/// Refuses a constraint whose vocabulary size or ascending EOS ids are not those of the settings.
pub fn require_fit(compiled: (usize, &[Token]), vocab_size: usize, eos: &[Token]) -> Result<()> {
    let eos = Vec::from_iter(BTreeSet::from_iter(eos.iter().copied()));
    if compiled == (vocab_size, &eos) {
        return Ok(());
    }
    let cause = format!(
        "was compiled for {} tokens and the EOS ids {:?}, but the settings have {vocab_size} and {eos:?}",
        compiled.0, compiled.1
    );
    Err(Refusal::invalid("constraint", cause).into())
}
