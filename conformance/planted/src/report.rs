//! What is reported of a generated sequence beside its tokens.

use logitmus_protocol::Token;
use logitmus_protocol::profile::{CutEntries, EosEntry, EosUsage};
use logitmus_protocol::reply::{Chunk, Finish, LogprobEntry, Output, Usage};
use logitmus_protocol::request::Generate;

use crate::Engine;
use crate::detokenizer::Detokenizer;
use crate::faults::*;
use crate::stopping::Stopping;

/// A sequence as it leaves the batch.
pub(crate) struct Produced {
    pub owner: (usize, usize),
    pub tokens: Vec<Token>,
    pub finish: Finish,
    pub entries: Vec<LogprobEntry>,
    /// Its tokens, and those of its last block that came after the end.
    pub chosen: usize,
}

impl Engine {
    pub(crate) fn report(
        &self,
        request: &Generate,
        stopping: &Stopping,
        all: Vec<Produced>,
        outputs: &mut [Vec<Output>],
    ) {
        for mut produced in all {
            let output = &mut outputs[produced.owner.0][produced.owner.1];
            if !self.has(&ENTRIES_RUN_TO_THE_END_OF_THE_BLOCK) {
                produced.entries.truncate(produced.tokens.len());
            }
            if produced.finish == Finish::Eos && self.profile.output.eos_entry == EosEntry::Absent {
                produced.entries.pop();
            }
            if self.has(&PARTS_OF_A_CHARACTER_SHARE_AN_ENTRY) {
                let is_continued =
                    |it: &LogprobEntry| it.chosen.bytes.iter().any(|it| matches!(it.0[..], [0x80..0xc0, ..]));
                produced.entries.dedup_by(|next, _| is_continued(next));
            }
            if let Some(text) = &request.text {
                self.report_text(
                    &Stopping { constraint: request.constraint_of(produced.owner.0), ..*stopping },
                    &request.prompts[produced.owner.0],
                    text.stream,
                    &mut produced,
                    output,
                );
            }
            output.logprobs = request.logprobs.map(|_| produced.entries);
        }
        if request.text.is_some() && self.habits.is_a_server {
            outputs.iter_mut().for_each(|outputs| self.serve(outputs));
        }
    }

    fn report_text(
        &self,
        stopping: &Stopping,
        prompt: &[Token],
        is_streamed: bool,
        produced: &mut Produced,
        output: &mut Output,
    ) {
        let (choices, mut detokenizer) =
            (self.profile.output, Detokenizer::new(stopping, prompt, is_streamed));
        let Some((&last, earlier)) = produced.tokens.split_last() else { return };
        let mut pieces = Vec::from_iter(earlier.iter().map(|&token| detokenizer.push(token)));
        let ending = detokenizer.finish(last, produced.finish);
        pieces.push(ending.rest);
        let lost = match choices.cut_entries {
            CutEntries::PartlyShown => ending.lost.0,
            CutEntries::None => ending.lost.1,
            _ => 0,
        };
        produced.entries.truncate(produced.entries.len().saturating_sub(lost));
        if is_streamed {
            output.stream = Some(self.chunks(pieces, &produced.entries, output.finish));
        } else {
            let text = pieces.concat();
            output.text = Some(if self.has(&TEXT_IS_TRIMMED) { text.trim_end().into() } else { text });
        }
        if !self.habits.is_closed {
            let length =
                if self.has(&USAGE_COUNTS_THE_WHOLE_BLOCK) { produced.chosen } else { produced.tokens.len() };
            let uncounted = produced.finish == Finish::Eos && choices.eos_usage == EosUsage::Uncounted;
            output.usage = Some(Usage::new(Some(prompt.len()), Some(length - usize::from(uncounted))));
            output.stop = ending.stop;
        }
    }

    /// A chunk for each token, and one for the finish reason.
    fn chunks(
        &self,
        mut pieces: Vec<String>,
        entries: &[LogprobEntry],
        finish: Option<Finish>,
    ) -> Vec<Chunk> {
        if self.has(&REPEATED_CHUNK_IS_DROPPED) {
            pieces.dedup();
        }
        let mut chunks = Vec::from_iter(pieces.into_iter().map(|piece| Chunk::new(piece, None)));
        let last = chunks.len() - 1;
        entries
            .iter()
            .enumerate()
            .for_each(|(index, entry)| chunks[index.min(last)].logprobs.push(entry.clone()));
        if self.has(&FINISH_IS_SENT_TWICE) {
            chunks[last].finish = finish;
        }
        chunks.insert(last + 1 - self.one_if(&LAST_TEXT_FOLLOWS_THE_FINISH), Chunk::new("", finish));
        chunks
    }

    /// Leaves of one prompt's outputs what OpenAI's API gives.
    fn serve(&self, outputs: &mut [Output]) {
        let usages = Vec::from_iter(outputs.iter_mut().filter_map(|output| output.usage.take()));
        if let Some(mut usage) = usages.first().copied() {
            let counted = self.fitted(&USAGE_COUNTS_ONE_SEQUENCE, 1, &usages);
            (usage.generated, usage.outputs) = (counted.iter().map(|it| it.generated).sum(), usages.len());
            if self.has(&PROMPT_IS_COUNTED_FOR_EACH_SEQUENCE) {
                usage.prompt = usages.iter().map(|it| it.prompt).sum();
            }
            outputs[0].usage = Some(usage);
        }
        for output in outputs {
            (output.hides_tokens, output.tokens, output.padding, output.stop) =
                (true, Vec::new(), None, None);
            let chunks =
                output.stream.iter_mut().flatten().map(|chunk| (&mut chunk.finish, &mut chunk.logprobs[..]));
            for (finish, entries) in
                chunks.chain([(&mut output.finish, output.logprobs.as_deref_mut().unwrap_or_default())])
            {
                *finish = finish.map(|it| if it == Finish::Eos { Finish::Stop } else { it });
                for logprob in
                    entries.iter_mut().flat_map(|entry| entry.top.iter_mut().chain([&mut entry.chosen]))
                {
                    logprob.token = None;
                    logprob.value.0 = if logprob.value.0.exp() == 0.0 { -9999.0 } else { logprob.value.0 };
                }
            }
        }
    }
}
