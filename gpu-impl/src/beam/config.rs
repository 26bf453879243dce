//! What a beam search is asked to do.

use logitmus_protocol::Token;

use crate::constraint::DeviceConstraint;
use crate::device::Device;
use crate::error::{Result, supported_up_to};

/// The widest beam. A later release may raise it.
pub const MAX_WIDTH: usize = 1024;

/// The settings of a batch of searches.
pub type BeamConfig = logitmus_common::step::BeamConfig<DeviceConstraint>;

pub(super) fn validate(device: &Device, config: &BeamConfig, prompts: &[Vec<Token>]) -> Result<()> {
    config.validate(prompts)?;
    supported_up_to("beam_width", config.beam_width, MAX_WIDTH)?;
    config.constraint.iter().try_for_each(|it| it.require_choices(&config.profile))?;
    config.constraint.iter().try_for_each(|it| it.require_fit(device, config.vocab_size, &config.eos))
}
