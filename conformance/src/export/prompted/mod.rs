//! `logitmus export-model --prompted`: the test model as a stock Llama. See `docs/spec/test-model.md`.

mod gguf;
mod network;
mod transformers;

use std::path::Path;

use candle_core::DType;
use logitmus_common::prompted::{Role, VERSION};
use logitmus_suite::files;

use crate::builtin::LogitsDtype;

/// Above every vocabulary in wide use. Each of the four files grows by 8 KiB a token in f32.
pub(crate) const MAX_VOCAB_SIZE: usize = 300_000;

/// It adds nothing to a user's message, so that the script stays at the end of the prompt. Some servers learn the
/// format of reasoning and calls from how it writes an assistant's.
const CHAT_TEMPLATE: &str = include_str!("chat.jinja");

/// Writes both models in both formats, and returns a summary. Loaders look only at the top of a folder, so the
/// other three go below it.
pub(crate) fn write(folder: &Path, vocab_size: usize, dtype: LogitsDtype) -> anyhow::Result<String> {
    let dtype = match dtype {
        LogitsDtype::F32 => DType::F32,
        LogitsDtype::F16 => DType::F16,
        LogitsDtype::Bf16 => DType::BF16,
    };
    let descriptions = transformers::descriptions(vocab_size, dtype);
    let places =
        [(Role::Target, folder.to_owned(), "model.gguf"), (Role::Draft, folder.join("draft"), "draft.gguf")];
    for (role, checkpoint, gguf_name) in places {
        let weights = network::weights(role, vocab_size, dtype)?;
        files::replace(&checkpoint.join("model.safetensors"), &transformers::safetensors(&weights)?)?;
        for (name, content) in &descriptions {
            files::replace(&checkpoint.join(name), &format!("{content:#}\n"))?;
        }
        files::replace(&folder.join("gguf").join(gguf_name), &gguf::file(&weights, role, vocab_size)?)?;
    }
    Ok(format!(
        "version {VERSION} of the test model, with {vocab_size} tokens, in {}.\n\
         Serve that folder, or {}. The draft model is {}, or {}.",
        dtype.as_str(),
        folder.join("gguf/model.gguf").display(),
        folder.join("draft").display(),
        folder.join("gguf/draft.gguf").display(),
    ))
}
