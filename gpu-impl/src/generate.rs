//! Greedy, sampled and speculative generation, a step at a time, wholly on the device.

use logitmus_protocol::profile::{Conflict, IgnoredEos, MatchFrom, Minimum};
use logitmus_protocol::reply::{Finish, Output};
use logitmus_protocol::request::{Generate, Hex, Processor, Row, ScriptedModel};
use logitmus_protocol::{Profile, Token, limits};

use crate::constraint::{ConstraintArgs, DeviceConstraint};
use crate::device::{Arena, Device, DevicePtr, Grid, Kernel, Module, SequencesArgs, Stream, module};
use crate::error::{Error, Result, require, row_fault};
use crate::grammar::{Chains, LiveStates, RowTable};
use crate::logits::{Logits, LogitsArgs, require_vocab};
use crate::rows::PipelineArgs;
use crate::stop_strings::StopStringsArgs;

const GENERATE: Module = module!("generate");

/// The settings of a [`Generator`]. Each means what it does in a [`Generate`] request.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct GenerateConfig {
    /// The length of a row of logits.
    pub vocab_size: usize,
    /// The most tokens to generate.
    pub max_new_tokens: usize,
    /// EOS is banned while fewer generated tokens than this precede it.
    pub min_new_tokens: usize,
    /// No EOS id ends a sequence. It excludes a constraint.
    pub ignore_eos: bool,
    /// The ids that end a sequence.
    pub eos: Vec<Token>,
    /// A sequence ends when its generated tokens end with one of these.
    pub stop_sequences: Vec<Vec<Token>>,
    /// A sequence ends when its generated text holds one of these.
    pub stop_strings: Vec<String>,
    /// Each token's bytes. Only stop strings need it.
    pub vocabulary: Option<Vec<Hex>>,
    /// Applied in order to each row, after the minimum length and the constraint.
    pub processors: Vec<Processor>,
    /// The sequences that may be generated. It must have been compiled for this vocabulary and EOS ids.
    pub constraint: Option<DeviceConstraint>,
    /// The tokens drafted for each step. 0 is plain decoding.
    pub draft_length: usize,
    /// The choices on which engines differ.
    pub profile: Profile,
}

impl GenerateConfig {
    /// Plain decoding under the reference profile, which ends only at `max_new_tokens`.
    pub fn new(vocab_size: usize, max_new_tokens: usize) -> Self {
        let (eos, stop_sequences, processors, constraint, profile) = Default::default();
        let (min_new_tokens, draft_length) = (0, 0);
        Self {
            vocab_size,
            max_new_tokens,
            min_new_tokens,
            ignore_eos: false,
            eos,
            stop_sequences,
            stop_strings: Vec::new(),
            vocabulary: None,
            processors,
            constraint,
            draft_length,
            profile,
        }
    }

    fn validate(&self, prompts: &[Vec<Token>]) -> Result<()> {
        require_vocab(self.vocab_size)?;
        limits::check("max_new_tokens", &[self.max_new_tokens], limits::NEW_TOKENS)?;
        limits::check("draft_length", &[self.draft_length], limits::DRAFT_LENGTH)?;
        // One step, since the oracle's limits on a whole request's work do not bind an engine.
        let model = ScriptedModel::new(self.vocab_size, Row::default());
        let mut request = Generate::new(model, prompts.to_vec(), self.max_new_tokens.min(1));
        request.min_new_tokens = self.min_new_tokens;
        request.stop_sequences.clone_from(&self.stop_sequences);
        request.stop_strings.clone_from(&self.stop_strings);
        request.vocabulary.clone_from(&self.vocabulary);
        request.processors.clone_from(&self.processors);
        if self.ignore_eos {
            require(self.constraint.is_none(), || {
                "ignore_eos cannot be given together with a constraint".into()
            })?;
            request.eos.clone_from(&self.eos);
        }
        request.validate_settings()?;
        Ok(())
    }

    /// Settings without EOS ids that do what `ignore_eos` does.
    fn without_eos(&self) -> Self {
        let mut config = Self { eos: Vec::new(), ..self.clone() };
        if self.profile.stop.ignored_eos == IgnoredEos::Banned {
            config.processors.insert(0, Processor::ForbiddenTokens { tokens: self.eos.clone() });
        } else if self.profile.stop.ignored_eos == IgnoredEos::WithStopTokens {
            config.stop_sequences.retain(|sequence| sequence.len() > 1);
        }
        config
    }
}

/// `Generation` in generate.cu, which gives the shapes.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
struct GenerationArgs {
    pipeline: PipelineArgs,
    logits: LogitsArgs,
    drafts: DevicePtr<i64>,
    draws: DevicePtr<f64>,
    prompts: SequencesArgs,
    stop_sequences: SequencesArgs,
    stop_strings: StopStringsArgs,
    banned_stops: DevicePtr<Token>,
    generated: DevicePtr<Token>,
    lengths: DevicePtr<u32>,
    tokens: DevicePtr<Token>,
    live: DevicePtr<u32>,
    /// `Progress`: the constraint's state, the finish and the fault.
    progress: DevicePtr<[u32; 3]>,
    max_steps: u32,
    min_steps: u32,
    draft_length: u32,
    banned_stop_count: u32,
    minimum_holds_stops: u32,
    minimum_yields: u32,
    stops_see_prompt: u32,
}

/// A batch of sequences, one a prompt, whose whole state is on the device.
///
/// Its addresses never change, and each sequence counts its own tokens, so a step can be captured in a graph
/// and replayed. Use it on one stream at a time.
///
/// A step is one launch, or three under a grammar. A row that follows a rejected draft never causes a fault.
#[derive(Debug)]
pub struct Generator {
    args: GenerationArgs,
    reset: Kernel,
    step: Kernel,
    grammar: Option<Chains>,
    arena: Arena,
    _constraint: Option<DeviceConstraint>,
}

impl Generator {
    /// Checks the settings, allocates all that the sequences will need, and starts them.
    pub fn new(device: &Device, config: &GenerateConfig, prompts: &[Vec<Token>]) -> Result<Self> {
        config.constraint.iter().try_for_each(|it| it.require_choices(&config.profile))?;
        config.validate(prompts)?;
        let mut banned_stops = Vec::from_iter(config.profile.stop.banned_stops(&config.stop_sequences));
        // The minimum length still bans an EOS that is ignored.
        banned_stops.extend(config.eos.iter().filter(|_| config.ignore_eos));
        let ignoring = config.ignore_eos.then(|| config.without_eos());
        let config = ignoring.as_ref().unwrap_or(config);
        let (sequences, profile, mut arena) = (prompts.len(), &config.profile, Arena::new(device));
        let constraint =
            ConstraintArgs::of(config.constraint.as_ref(), config.vocab_size, &config.eos, &mut arena)?;
        let rows = sequences * (config.draft_length + 1);
        let by_row = RowTable::of(config.constraint.as_ref(), rows, &mut arena)?;
        let constraint = by_row.map_or(constraint, |rows| rows.table);
        let args = GenerationArgs {
            pipeline: PipelineArgs::with_prompts(
                constraint,
                &[&config.processors],
                sequences,
                profile,
                &mut arena,
            )?,
            logits: LogitsArgs::default(),
            drafts: DevicePtr::default(),
            draws: DevicePtr::default(),
            prompts: arena.upload_sequences(prompts)?,
            stop_sequences: arena.upload_sequences(&config.stop_sequences)?,
            stop_strings: StopStringsArgs::upload(
                &config.stop_strings,
                config.vocabulary.as_deref(),
                config.min_new_tokens,
                profile,
                &mut arena,
            )?,
            banned_stops: arena.upload(&banned_stops)?,
            generated: arena.allocate(&[sequences, config.max_new_tokens])?,
            lengths: arena.allocate(&[sequences])?,
            tokens: arena.allocate(&[sequences])?,
            live: arena.allocate(&[sequences])?,
            progress: arena.allocate(&[sequences])?,
            max_steps: config.max_new_tokens as u32,
            min_steps: config.min_new_tokens as u32,
            draft_length: config.draft_length as u32,
            banned_stop_count: banned_stops.len() as u32,
            minimum_holds_stops: (profile.stop.minimum == Minimum::HoldsStops).into(),
            minimum_yields: (profile.stop.conflict == Conflict::MinimumYields).into(),
            stops_see_prompt: (profile.stop.match_from == MatchFrom::Prompt).into(),
        };
        let arrays = [args.generated, args.lengths, args.live];
        let shape = [sequences, config.max_new_tokens, config.draft_length];
        let mut generator = Self {
            args,
            grammar: by_row.map(|rows| Chains::new(rows, arrays, shape, &mut arena)).transpose()?,
            reset: device.kernel(&GENERATE, c"generate_reset")?,
            step: device.kernel(&GENERATE, c"generate_step")?,
            arena,
            _constraint: config.constraint.clone(),
        };
        generator.reset(Stream::DEFAULT)?;
        device.synchronize(Stream::DEFAULT)?;
        Ok(generator)
    }

    /// Queues a fresh start with the same prompts.
    pub fn reset(&mut self, stream: Stream) -> Result<()> {
        // SAFETY: the arena holds the memory.
        unsafe { self.reset.launch(Grid::blocks(self.sequences(), 1), &self.args, stream) }
    }

    /// Queues one step: one launch, and two more under a grammar, with no allocation and no wait. It adds the
    /// drafted tokens that the model agrees with, and one more, and does nothing to a sequence that has ended.
    ///
    /// - `logits`, `[sequences × (draft_length + 1)]` rows: after each sequence, and after each of its drafts.
    ///   They are not changed.
    /// - `drafts`, `[sequences][draft_length]`, if that is not 0. Pad a shorter chain with -1.
    /// - `draws`, `[sequences][max_new_tokens]`, with two values a position if there are drafts. Each token
    ///   takes those of its position. Without them decoding is greedy.
    ///
    /// # Safety
    /// All three must be memory of this device, of those shapes, until the step has run.
    pub unsafe fn step(
        &mut self,
        logits: &Logits,
        drafts: Option<DevicePtr<i64>>,
        draws: Option<DevicePtr<f64>>,
        stream: Stream,
    ) -> Result<()> {
        let (draft_length, pipeline) = (self.args.draft_length as usize, self.args.pipeline);
        require(drafts.is_some() == (draft_length > 0), || {
            format!("draft_length is {draft_length}: give drafts exactly when it is not 0")
        })?;
        let logits = logits.shaped(self.sequences() * (draft_length + 1), pipeline.vocab_size())?;
        let draws_shape = [self.sequences(), self.args.max_steps as usize, 1 + draft_length.min(1)];
        drafts.map_or(Ok(()), |drafts| drafts.require("drafts", &[self.sequences(), draft_length]))?;
        draws.map_or(Ok(()), |draws| draws.require("draws", &draws_shape))?;
        let (drafts, draws) = (drafts.unwrap_or_default(), draws.unwrap_or_default());
        // SAFETY: the caller vouches for the drafts, and the arena holds the rest.
        self.grammar.iter().try_for_each(|chains| unsafe { chains.write_masks(drafts, stream) })?;
        let args = GenerationArgs { logits, drafts, draws, ..self.args };
        // SAFETY: the caller vouches for the pointers, and the arena holds the rest.
        unsafe { self.step.launch(pipeline.grid(self.sequences()), &args, stream) }
    }

    /// `[sequences]`: each sequence's newest token, the model's next input; at first, its prompt's last.
    pub fn tokens(&self) -> DevicePtr<Token> {
        self.args.tokens
    }

    /// `[sequences][max_new_tokens]`: the generated tokens, as far as [`Self::lengths`].
    pub fn histories(&self) -> DevicePtr<Token> {
        self.args.generated
    }

    /// `[sequences]`: how many tokens each has generated.
    pub fn lengths(&self) -> DevicePtr<u32> {
        self.args.lengths
    }

    /// `[sequences]`: 1, or 0 once a sequence has ended.
    pub fn live(&self) -> DevicePtr<u32> {
        self.args.live
    }

    /// What its next step needs, for [`DeviceConstraint::collect_states`].
    pub fn live_states(&self) -> LiveStates {
        self.grammar.as_ref().map(Chains::live_states).unwrap_or_default()
    }

    /// Waits for the stream, and says whether every sequence has ended. Ask as rarely as you like.
    pub fn is_done(&self, stream: Stream) -> Result<bool> {
        // SAFETY: the array is ours, and of this length.
        let live = unsafe { self.arena.device().download(self.live(), self.sequences(), stream) }?;
        Ok(live.iter().all(|&live| live == 0))
    }

    /// Waits for the stream, and gives each sequence so far, or the [`Error::Row`] that ended it. One that goes
    /// on has no finish.
    pub fn results(&self, stream: Stream) -> Result<Vec<Result<Output>>> {
        let (device, sequences, capacity) =
            (self.arena.device(), self.sequences(), self.args.max_steps as usize);
        // SAFETY: the arrays are ours, and of these lengths.
        let (generated, lengths, progress) = unsafe {
            (
                device.download(self.histories(), sequences * capacity, stream)?,
                device.download(self.lengths(), sequences, stream)?,
                device.download(self.args.progress, sequences, stream)?,
            )
        };
        let output = |(row, [_, finish, fault]): (usize, [u32; 3])| {
            if let Some(fault) = row_fault(fault) {
                return Err(Error::Row { row, fault });
            }
            let finish = [None, Some(Finish::Eos), Some(Finish::Stop), Some(Finish::Length)][finish as usize];
            Ok(Output::new(generated[row * capacity..][..lengths[row] as usize].to_vec(), None, finish))
        };
        Ok(progress.into_iter().enumerate().map(output).collect())
    }

    fn sequences(&self) -> usize {
        self.args.prompts.count as usize
    }
}
