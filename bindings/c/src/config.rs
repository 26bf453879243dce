//! The settings of a search. They are set by name, so a new one changes no struct.

use std::ffi::c_char;

use logitmus_bindings::{BeamSettings, Exclusive, parse_json};

use crate::arguments::{create, free, object, text};
use crate::constraint::{LogitmusConstraint, LogitmusVocabulary};
use crate::status::{LogitmusStatus, guarded};

/// The settings of a batch of beam searches. They are checked together when a stepper is made.
pub struct LogitmusBeamConfig(pub(crate) Exclusive<BeamSettings>);

/// `constraint` and `vocabulary` may be NULL. Only stop strings need the vocabulary. The EOS ids default to the
/// constraint's, or else the vocabulary's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn logitmus_beam_config_new(
    vocab_size: usize,
    beam_width: usize,
    max_new_tokens: usize,
    constraint: *const LogitmusConstraint,
    vocabulary: *const LogitmusVocabulary,
    out: *mut *mut LogitmusBeamConfig,
) -> LogitmusStatus {
    create(out, || {
        let mut settings = BeamSettings::new(vocab_size, beam_width, max_new_tokens);
        settings.constraint = constraint.as_ref().map(|it| it.0.clone());
        settings.vocabulary = vocabulary.as_ref().map(|it| it.0.clone());
        Ok(LogitmusBeamConfig(Exclusive::new("config", settings)))
    })
}

/// Sets a field of a beam_search request to a JSON value: num_return, min_new_tokens, length_penalty, early_stopping,
/// eos, stop_sequences, stop_strings or processors; or threads; or profile, to a name, a path or an object of choices.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn logitmus_beam_config_set(
    config: *mut LogitmusBeamConfig,
    name: *const c_char,
    json: *const c_char,
) -> LogitmusStatus {
    guarded(|| {
        let name = text("name", name)?;
        object("config", config)?.0.enter()?.set(name, &parse_json(name, text("json", json)?)?)
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn logitmus_beam_config_free(config: *mut LogitmusBeamConfig) {
    free(config)
}
