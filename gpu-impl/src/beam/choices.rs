//! A profile's choices, as the kernels take them.

use logitmus_protocol::profile::{
    AtCap, Candidates, Conflict, DeadEnd, FinishedBeam, FinishingRanks, Length, MaskStage, StopTest,
};
use logitmus_protocol::request::EarlyStopping;

use super::BeamConfig;
use crate::error::{Error, Result};

/// `StopTest` in beam.cuh.
#[repr(u32)]
#[derive(Clone, Copy, Debug)]
enum DeviceStopTest {
    Never,
    PoolIsFull,
    BestLiveNow,
    BestLiveAtCap,
    BestCandidate,
    LeaderHasEnded,
}

/// The last fields of `Beams` in beam.cuh.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub(super) struct ChoicesArgs {
    considered: u32,
    pub depth: u32,
    stop_test: DeviceStopTest,
    pub masks_before_softmax: u32,
    all_finishers: u32,
    length_with_prompt: u32,
    live_beams_at_cap: u32,
    dead_end_is_fault: u32,
    constraint_wins: u32,
}

impl ChoicesArgs {
    pub(crate) fn of(config: &BeamConfig) -> Result<Self> {
        let width = config.beam_width;
        let choices = config.profile.beam.at_width(width);
        if choices.finished_beam != FinishedBeam::Leaves {
            return Err(unsupported("finished_beam", choices.finished_beam));
        }
        let considered = match choices.candidates {
            Candidates::All => None,
            Candidates::TwiceWidth => Some(2 * width),
            Candidates::WidthPerEos => Some((1 + config.eos.len()).max(2).min(config.vocab_size) * width),
            other => return Err(unsupported("candidates", other)),
        };
        let all_finishers = match choices.finishing_ranks {
            FinishingRanks::AmongFirstK => false,
            FinishingRanks::All => true,
            other => return Err(unsupported("finishing_ranks", other)),
        };
        // Only if an ending candidate counts below rank k do the ordinary ones down there matter.
        let depth = considered.filter(|_| all_finishers).unwrap_or(width);
        let constraint_wins =
            config.profile.stop.conflict == Conflict::ConstraintWins && config.constraint.is_some();
        Ok(Self {
            considered: considered.map_or(u32::MAX, |count| count as u32),
            depth: depth as u32,
            stop_test: stop_test(choices.stop_test, config)?,
            masks_before_softmax: (choices.mask_stage == MaskStage::BeforeSoftmax).into(),
            all_finishers: all_finishers.into(),
            length_with_prompt: (choices.length == Length::WithPromptWithoutEos).into(),
            live_beams_at_cap: (choices.at_cap == AtCap::LiveBeams).into(),
            dead_end_is_fault: (choices.dead_end == DeadEnd::Refused).into(),
            constraint_wins: constraint_wins.into(),
        })
    }
}

fn stop_test(choice: StopTest, config: &BeamConfig) -> Result<DeviceStopTest> {
    Ok(match (choice, config.early_stopping) {
        (StopTest::Never, _) => DeviceStopTest::Never,
        (StopTest::EnoughFinished, _) if config.length_penalty == 0.0 => DeviceStopTest::LeaderHasEnded,
        (StopTest::EnoughFinished, _)
        | (StopTest::BestLive | StopTest::BestCandidate, EarlyStopping::Immediate) => {
            DeviceStopTest::PoolIsFull
        }
        (StopTest::BestLive, EarlyStopping::Never) if config.length_penalty > 0.0 => {
            DeviceStopTest::BestLiveAtCap
        }
        (StopTest::BestLive, _) => DeviceStopTest::BestLiveNow,
        (StopTest::BestCandidate, _) => DeviceStopTest::BestCandidate,
        (other, _) => return Err(unsupported("stop_test", other)),
    })
}

fn unsupported(choice: &str, value: impl std::fmt::Debug) -> Error {
    Error::unsupported(format!("profile.beam.{choice}"), format!("the CUDA kernels do not follow {value:?}"))
}
