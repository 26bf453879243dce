//! Puts requests to a server of a known model, and makes replies of what comes back.

use logitmus_common::prompted::{self, EOS};
use logitmus_fixtures::http::Http;
use logitmus_protocol::profile::{EosInOutput, Server};
use logitmus_protocol::reply::{BeamAnswer, Finish, GenerateAnswer, Output};
use logitmus_protocol::{Answer, Reply, Request};
use logitmus_suite::link::{Heard, Said};

use crate::body::{Question, Translator, Unaskable};
use crate::client::Received;
use crate::message;
use crate::outputs::Reader;
use crate::pool::Pool;
use crate::trouble::Trouble;

pub(crate) struct Asker {
    pub pool: Pool,
    pub model: String,
    pub server: Server,
    pub knows_what_counts: bool,
    pub eos_in_output: EosInOutput,
}

impl Asker {
    /// The error is the reply to a request that cannot be sent.
    pub(crate) fn questions(&self, request: &Request, http: &Http) -> Result<Vec<Question>, Box<Reply>> {
        let translator = Translator {
            model: &self.model,
            server: &self.server,
            knows_what_counts: self.knows_what_counts,
            http,
        };
        translator.questions(request).map_err(|Unaskable(field, why)| Reply::unsupported(field, why).into())
    }

    pub(crate) fn ask(&self, request: &Request, http: &Http) -> Result<Heard, Trouble> {
        let questions = match self.questions(request, http) {
            Ok(questions) => questions,
            Err(unsupported) => return Ok(Heard::from(*unsupported)),
        };
        let calls = Vec::from_iter(questions.iter().map(|question| question.call.clone()));
        let received = self.pool.send(&calls).map_err(|(_, trouble)| trouble)?;
        self.hear(request, questions.iter().zip(received))
    }

    /// The inner error is the reply to a request that cannot be sent.
    pub(crate) fn message(
        &self,
        request: &Request,
        http: &Http,
    ) -> Result<Result<Said, Box<Reply>>, Trouble> {
        let call = match self.questions(request, http) {
            Ok(mut questions) => questions.remove(0).call,
            Err(unsupported) => return Ok(Err(unsupported)),
        };
        let wants_stream = call.body["stream"] == true;
        let received = self.pool.send(&[call]).map_err(|(_, trouble)| trouble)?.remove(0);
        message::read(received, wants_stream, self.pool.client.secret()).map(Ok)
    }

    pub(crate) fn hear<'a>(
        &self,
        request: &Request,
        replies: impl IntoIterator<Item = (&'a Question, Received)>,
    ) -> Result<Heard, Trouble> {
        let (mut outputs, mut flaws) = (Vec::<Vec<Output>>::new(), Vec::new());
        for (question, received) in replies {
            outputs.resize_with(question.rows.iter().map(|(row, _)| row + 1).fold(0, usize::max), Vec::new);
            let secret = self.pool.client.secret();
            let mut reader = Reader { question, server: &self.server, secret, flaws: &mut flaws };
            for (row, output) in reader.outputs(received)? {
                outputs[row].push(output);
            }
        }
        let answer = match request {
            Request::BeamSearch(search) => {
                let beams =
                    |row: &Vec<Output>| row.iter().map(|it| self.beam(it, search.beam_width)).collect();
                Answer::BeamSearch(BeamAnswer::new(outputs.iter().map(beams).collect()))
            }
            _ => Answer::Generate(GenerateAnswer::new(outputs)),
        };
        Ok(Heard { reply: Reply::Result(answer), flaws })
    }

    /// A search is judged by its ids. Its scripts name only the first EOS, and tokens that their text gives back.
    fn beam(&self, output: &Output, width: usize) -> Output {
        let mut tokens = prompted::encode(output.text.as_deref().unwrap_or_default());
        let has_stopped = output.finish == Some(Finish::Stop);
        let keeps_eos = match self.eos_in_output {
            EosInOutput::DroppedAboveWidthOne => width == 1,
            choice => choice == EosInOutput::Kept,
        };
        tokens.extend((has_stopped && keeps_eos).then_some(EOS[0]));
        Output::new(tokens, None, if has_stopped { Some(Finish::Eos) } else { output.finish })
    }
}
