//! From a request to the bodies that ask a server for it.

use logitmus_common::prompted::{self, EOS, Role, SPECIAL, VOCAB_SIZE};
use logitmus_fixtures::http::{Endpoint, Http, MessageForm, PromptForm};
use logitmus_protocol::profile::{Server, ServerField};
use logitmus_protocol::request::{BeamSearch, ConstraintSpec, EarlyStopping, Generate, Processor, Random};
use logitmus_protocol::{Request, Token};
use serde_json::{Map, Value, json};

use crate::call::Call;
use crate::order;

/// The field of a request that this server cannot be asked for, and why.
pub(crate) struct Unaskable(pub &'static str, pub String);

type Outcome<T = ()> = Result<T, Unaskable>;

fn require(holds: bool, field: &'static str, why: &str) -> Outcome {
    if holds { Ok(()) } else { Err(Unaskable(field, why.into())) }
}

/// One HTTP request, and which part of the answer it asks for.
pub(crate) struct Question {
    pub call: Call,
    /// The rows of the batch, each with its prompt.
    pub rows: Vec<(usize, Vec<Token>)>,
    /// The choices for each.
    pub n: usize,
}

pub(crate) struct Translator<'a> {
    pub model: &'a str,
    pub server: &'a Server,
    /// The profile says whether the frequency and presence penalties count the prompt.
    pub knows_what_counts: bool,
    pub http: &'a Http,
}

impl Translator<'_> {
    pub(crate) fn questions(&self, request: &Request) -> Outcome<Vec<Question>> {
        let is_ours = request.model() == Some(&prompted::model(Role::Target, VOCAB_SIZE));
        require(is_ours, "model", "a server has only the test model")?;
        if let Err(refusal) = request.validate() {
            return Err(Unaskable("request", format!("only valid ones are sent: {}", refusal.message)));
        }
        let mut body = Body { fields: Map::new(), translator: self };
        body.set("model", self.model);
        // Defaults differ from server to server.
        body.set("temperature", 0);
        body.set("top_p", 1);
        body.fields.extend(self.server.always.clone());
        match request {
            Request::Generate(generate) => {
                body.generation(generate)?;
                body.message(generate)?;
                self.spread(body.finish(), &generate.prompts, generate.count)
            }
            Request::BeamSearch(search) => {
                body.search(search)?;
                self.spread(body.finish(), &search.prompts, search.returned())
            }
            _ => Err(Unaskable("op", "a server only generates".into())),
        }
    }

    fn endpoint(&self) -> Endpoint {
        self.http.endpoint.unwrap_or_default()
    }

    /// As many requests as it takes to get `count` choices for each prompt.
    fn spread(
        &self,
        body: Map<String, Value>,
        prompts: &[Vec<Token>],
        count: usize,
    ) -> Outcome<Vec<Question>> {
        let n = body.get("n").and_then(Value::as_u64).unwrap_or(1) as usize;
        require(count.is_multiple_of(n), "count", "it is no multiple of `n`")?;
        let is_a_list = matches!(self.http.prompt, Some(PromptForm::Strings | PromptForm::IdLists));
        require(!(is_a_list && self.server.one_prompt), "prompts", "the profile says that it takes no list")?;
        let rows = Vec::from_iter(prompts.iter().cloned().enumerate());
        let mut questions = Vec::new();
        for rows in rows.chunks(if is_a_list { rows.len() } else { 1 }) {
            let (name, prompt) = self.prompt(rows)?;
            for _ in 0..count / n {
                let mut body = body.clone();
                // Servers give the seeds that follow to the further choices of a request.
                if let Some(seed) = body.get("seed").and_then(Value::as_i64) {
                    body["seed"] = seed.wrapping_add((questions.len() * n) as i64).into();
                }
                body.insert(name.into(), prompt.clone());
                questions.push(Question {
                    call: Call::new(self.endpoint(), body.into()),
                    rows: rows.into(),
                    n,
                });
            }
        }
        Ok(questions)
    }

    fn prompt(&self, rows: &[(usize, Vec<Token>)]) -> Outcome<(&'static str, Value)> {
        let ids = Vec::from_iter(rows.iter().map(|(_, prompt)| prompt));
        let texts = || {
            let texts: Option<Vec<String>> = ids.iter().map(|prompt| prompted::text(prompt)).collect();
            texts.ok_or(Unaskable("prompts", "no text has these tokens".into()))
        };
        Ok(match (self.endpoint(), self.http.prompt) {
            (Endpoint::Chat, None) => ("messages", json!([{"role": "user", "content": texts()?[0]}])),
            (Endpoint::Chat, Some(_)) => return Err(Unaskable("prompts", "a chat takes only text".into())),
            (_, None) => ("prompt", json!(texts()?[0])),
            (_, Some(PromptForm::Ids)) => ("prompt", json!(ids[0])),
            (_, Some(PromptForm::Strings)) => ("prompt", json!(texts()?)),
            (_, Some(PromptForm::IdLists)) => ("prompt", json!(ids)),
        })
    }
}

/// The fields that the requests of one case share.
struct Body<'a> {
    fields: Map<String, Value>,
    translator: &'a Translator<'a>,
}

impl Body<'_> {
    fn set(&mut self, name: &str, value: impl serde::Serialize) {
        self.fields.insert(name.into(), json!(value));
    }

    /// A setting that OpenAI's API lacks.
    fn extra(&mut self, name: &'static str, field: &Option<ServerField>, value: Value) -> Outcome {
        let field = field.as_ref().ok_or(Unaskable(name, "the profile names no field for it".into()))?;
        self.fields.extend(field.holding(&value));
        Ok(())
    }

    fn finish(mut self) -> Map<String, Value> {
        let http = self.translator.http;
        self.fields.extend(http.with.clone());
        self.fields.retain(|name, _| !http.without.contains(name));
        // The same request may be asked again without streaming.
        if self.fields.get("stream") != Some(&Value::Bool(true)) {
            self.fields.shift_remove("stream_options");
        }
        self.fields
    }

    fn generation(&mut self, request: &Generate) -> Outcome {
        let Translator { server, http, .. } = self.translator;
        let text = request.text.as_ref().ok_or(Unaskable("text", "a server gives only text".into()))?;
        require(request.eos == EOS, "eos", "a server has those of the test model")?;
        let spell = if text.special == SPECIAL { prompted::spelled_vocabulary } else { prompted::vocabulary };
        let is_its_own = request.vocabulary == Some(spell(VOCAB_SIZE))
            && (text.special == SPECIAL || text.special.is_empty());
        require(is_its_own, "vocabulary", "a server has the tokenizer of the test model")?;
        require(request.draft.is_none(), "draft", "whether a server drafts is settled when it starts")?;
        require(request.row_constraints.is_empty(), "row_constraints", "all prompts are sent with one body")?;
        self.set("max_tokens", request.max_new_tokens);
        match &request.random {
            None => {
                let has_temperature = request.processors.iter().any(|it| it.kind() == "temperature");
                require(!has_temperature, "processors", "a server is greedy only at temperature 0")?;
            }
            Some(Random::Seed(seed)) => {
                self.set("temperature", 1);
                self.set("seed", seed);
            }
            Some(_) => return Err(Unaskable("random", "a server takes no given draws".into())),
        }
        if let Some(why) = order::objection(&request.processors, server, http.any_order) {
            return Err(Unaskable("processors", why));
        }
        request.processors.iter().try_for_each(|it| self.processor(it.unwrapped()))?;
        self.wrappers(&request.processors)?;
        request.constraint.iter().try_for_each(|constraint| self.constraint(constraint))?;
        self.endings(request)?;
        match (request.logprobs, self.translator.endpoint()) {
            (None, _) => {}
            (Some(top), Endpoint::Completions) => self.set("logprobs", top),
            (Some(top), Endpoint::Chat) => {
                self.set("logprobs", true);
                self.set("top_logprobs", top);
            }
        }
        if let Some(keeps) = text.keep_special {
            self.extra("skip_special_tokens", &server.fields.skip_special_tokens, json!(!keeps))?;
        }
        if text.stream {
            self.set("stream", true);
        }
        Ok(())
    }

    /// A server that parses neither reasoning nor calls is correct, so the profile must say that it does.
    fn message(&mut self, request: &Generate) -> Outcome {
        let Translator { server, http, .. } = self.translator;
        let Some(form) = http.message else { return Ok(()) };
        let is_one = request.prompts.len() == 1 && request.count == 1 && request.random.is_none();
        let why = "it is judged only in a greedy chat with one choice";
        require(is_one && self.translator.endpoint() == Endpoint::Chat, "http.message", why)?;
        let why = "the profile does not say that the server parses calls";
        require(server.tools || !http.with.contains_key("tools"), "tools", why)?;
        if form == MessageForm::AfterReasoning {
            let why = "the profile does not say that the server splits it off";
            self.fields.extend(server.reasoning.clone().ok_or(Unaskable("reasoning", why.into()))?);
        }
        Ok(())
    }

    fn endings(&mut self, request: &Generate) -> Outcome {
        let fields = &self.translator.server.fields;
        if !request.stop_strings.is_empty() {
            self.set("stop", &request.stop_strings);
        }
        if !request.stop_sequences.is_empty() {
            let are_single = request.stop_sequences.iter().all(|sequence| sequence.len() == 1);
            require(are_single, "stop_sequences", "a server stops only on single ids")?;
            self.extra("stop_ids", &fields.stop_ids, json!(request.stop_sequences.concat()))?;
        }
        if request.ignore_eos {
            self.extra("ignore_eos", &fields.ignore_eos, json!(true))?;
        }
        if request.min_new_tokens > 0 {
            // Servers hold back their stops too, where the specification holds back only EOS.
            let has_stops = !request.stop_strings.is_empty() || !request.stop_sequences.is_empty();
            require(!has_stops, "min_new_tokens", "servers differ in what it does to a stop")?;
            self.extra("min_new_tokens", &fields.min_new_tokens, json!(request.min_new_tokens))?;
        }
        Ok(())
    }

    fn processor(&mut self, processor: &Processor) -> Outcome {
        let (kind, fields) = (processor.kind(), &self.translator.server.fields);
        match processor {
            // It would lift the prompt's own tokens to the top, if the server counts them.
            Processor::FrequencyPenalty { penalty } | Processor::PresencePenalty { penalty }
                if *penalty < 0.0 && !self.translator.knows_what_counts =>
            {
                return Err(Unaskable(kind, "the profile does not say whether it counts the prompt".into()));
            }
            Processor::Temperature { value }
            | Processor::TopP { p: value }
            | Processor::FrequencyPenalty { penalty: value }
            | Processor::PresencePenalty { penalty: value } => self.set(kind, value),
            Processor::LogitBias { bias } => {
                let is_lawful = |amount: f32| amount.abs() <= 100.0 && amount.fract() == 0.0;
                require(
                    bias.iter().all(|(_, it)| is_lawful(it.0)),
                    kind,
                    "the API takes integers up to 100",
                )?;
                let entries = bias.iter().map(|(token, amount)| (token.to_string(), json!(amount.0 as i32)));
                self.set(kind, Map::from_iter(entries));
            }
            Processor::TopK { k } => self.extra(kind, &fields.top_k, json!(k))?,
            Processor::MinP { p } => self.extra(kind, &fields.min_p, json!(p))?,
            Processor::TypicalP { p } => self.extra(kind, &fields.typical_p, json!(p))?,
            Processor::RepetitionPenalty { penalty } => {
                self.extra(kind, &fields.repetition_penalty, json!(penalty))?
            }
            _ => return Err(Unaskable(kind, "no server is asked for it".into())),
        }
        Ok(())
    }

    /// A server takes one least count for all its truncations but top-k, and one window for all its penalties.
    fn wrappers(&mut self, chain: &[Processor]) -> Outcome {
        let fields = &self.translator.server.fields;
        for (wrapper, field, wraps) in [
            ("min_keep", &fields.min_keep, ["top_p", "min_p", "typical_p"]),
            (
                "penalty_window",
                &fields.penalty_window,
                ["repetition_penalty", "frequency_penalty", "presence_penalty"],
            ),
        ] {
            let mut sizes =
                chain.iter().filter(|it| wraps.contains(&it.unwrapped().kind())).map(|it| match it {
                    Processor::MinKeep { count: size, .. } | Processor::PenaltyWindow { size, .. } => {
                        Some(*size)
                    }
                    _ => None,
                });
            let first = sizes.next().flatten();
            require(sizes.all(|size| size == first), wrapper, "a server takes one for the whole chain")?;
            first.into_iter().try_for_each(|size| self.extra(wrapper, field, json!(size)))?;
        }
        Ok(())
    }

    fn constraint(&mut self, constraint: &ConstraintSpec) -> Outcome {
        let Translator { server: Server { fields, .. }, http, .. } = self.translator;
        match constraint {
            _ if http.with.contains_key("response_format") || http.with.contains_key("tools") => Ok(()),
            _ if !http.choice.is_empty() => self.extra("choice", &fields.choice, json!(http.choice)),
            ConstraintSpec::Regex { pattern } => self.extra("regex", &fields.regex, json!(pattern)),
            ConstraintSpec::Grammar { gbnf } => self.extra("grammar", &fields.grammar, json!(gbnf)),
            _ => Err(Unaskable("constraint", "no server is asked for this kind".into())),
        }
    }

    fn search(&mut self, request: &BeamSearch) -> Outcome {
        let fields = &self.translator.server.fields;
        let mut plain = BeamSearch::new(
            request.model.clone(),
            request.prompts.clone(),
            request.beam_width,
            request.max_new_tokens,
        );
        (plain.eos, plain.length_penalty) = (EOS.into(), request.length_penalty);
        plain.early_stopping = EarlyStopping::Never;
        let why = "a server is asked only for a width and a length penalty, without early stopping";
        require(*request == plain, "beam_search", why)?;
        self.set("max_tokens", request.max_new_tokens);
        self.set("temperature", 1);
        self.set("n", request.beam_width);
        self.extra("beam_width", &fields.beam_width, json!(request.beam_width))?;
        self.extra("length_penalty", &fields.length_penalty, json!(request.length_penalty))
    }
}
