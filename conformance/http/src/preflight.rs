//! Whether a server has the test model. These checks are lenient, so that a bug is left for a case to show.

use std::thread;
use std::time::Duration;

use anyhow::{anyhow, bail};
use logitmus_common::prompted::{self, EOS, Role, Script, Track, VERSION, VOCAB_SIZE};
use logitmus_fixtures::http::{Endpoint, Http};
use logitmus_protocol::reply::Output;
use logitmus_protocol::request::{Generate, Text};
use logitmus_protocol::{Answer, Reply, Request, Token};

use crate::asker::Asker;
use crate::trouble::Trouble;

/// No other model would say it. Its middle is enough.
const PASSWORD: &str = "Qz7Kp4Wv";
const TRIES_BEFORE_GIVING_UP: usize = 3;
const PAUSE: Duration = Duration::from_millis(300);

pub(crate) fn greedy(prompt: Vec<Token>, max_new_tokens: usize) -> Generate {
    let mut request = Generate::new(prompted::model(Role::Target, VOCAB_SIZE), vec![prompt], max_new_tokens);
    request.eos = EOS.into();
    request.text.insert(Text::default()).special = prompted::SPECIAL.into();
    request.vocabulary = Some(prompted::spelled_vocabulary(VOCAB_SIZE));
    request
}

pub(crate) fn at(endpoint: Endpoint) -> Http {
    Http { endpoint: Some(endpoint), ..Http::default() }
}

/// The first output of each prompt.
pub(crate) fn outputs(asker: &Asker, request: Generate, http: &Http) -> Result<Vec<Output>, Trouble> {
    match asker.ask(&Request::Generate(request), http)?.reply {
        Reply::Result(Answer::Generate(answer)) => {
            Ok(answer.outputs.into_iter().map(|row| row.into_iter().next().unwrap_or_default()).collect())
        }
        other => unreachable!("a plain request can be sent, and got {other:?}"),
    }
}

fn password(asker: &Asker, http: &Http) -> Result<String, Trouble> {
    let script = Script::default().with(Track::Say, PASSWORD.bytes().map(Token::from).chain([EOS[0]]));
    let request = greedy(script.prompt().expect("it is speakable"), PASSWORD.len() + 2);
    let text = outputs(asker, request, http)?.remove(0).text;
    text.ok_or(Trouble::Garbled("the server's reply has an empty list of `choices`".into()))
}

/// What the server said, if that shows another model.
fn misspoken(asker: &Asker, text: &str) -> Option<String> {
    (!text.contains(&PASSWORD[2..6]))
        .then(|| format!("asked to say \"{PASSWORD}\", it said \"{}\"", asker.pool.client.quote(text)))
}

/// Those of the endpoints that are there. Each has the test model.
pub(crate) fn endpoints(asker: &Asker, wanted: &[Endpoint], advice: &str) -> anyhow::Result<Vec<Endpoint>> {
    let (mut sound, mut refusal) = (Vec::new(), None);
    for &endpoint in wanted {
        let text = match password(asker, &at(endpoint)) {
            Ok(text) => text,
            Err(trouble @ Trouble::Refused { .. }) => {
                refusal = refusal.or(Some(trouble));
                continue;
            }
            Err(trouble @ (Trouble::Failed(_) | Trouble::Garbled(_))) if !sound.is_empty() => bail!(
                "/completions answers, but /chat/completions does not: {trouble}\n\
                 --filter '*/completions*' selects the cases that do not need it"
            ),
            Err(trouble) => bail!("{trouble}"),
        };
        if let Some(said) = misspoken(asker, &text) {
            if !sound.is_empty() {
                bail!(
                    "the test model answers on /completions, but not on /chat/completions: {said}\n\
                     serve it with its own chat template, or select cases by --filter '*/completions*'"
                );
            }
            bail!(
                "the server does not have version {VERSION} of the test model: {said}\n\
                 write the model with `logitmus export-model --prompted --out DIR`, and serve it as it is{advice}"
            );
        }
        sound.push(endpoint);
    }
    match refusal.filter(|_| sound.is_empty()) {
        Some(refusal) => {
            Err(anyhow!("no plain request is answered: {refusal}{}{advice}", asker.pool.client.url.hint()))
        }
        None => Ok(sound),
    }
}

/// Whether the server takes a field without complaint.
pub(crate) fn takes(asker: &Asker, endpoints: &[Endpoint], field: &str, value: serde_json::Value) -> bool {
    let with = serde_json::Map::from_iter([(field.to_owned(), value)]);
    endpoints.iter().all(|&endpoint| password(asker, &Http { with: with.clone(), ..at(endpoint) }).is_ok())
}

/// The error says why the run cannot go on.
pub(crate) fn still_serves(asker: &Asker, endpoint: Endpoint) -> Result<(), String> {
    let mut tries = 1;
    loop {
        let (why, may_pass) = match password(asker, &at(endpoint)) {
            Ok(text) => match misspoken(asker, &text) {
                Some(said) => (format!("the server no longer has the test model: {said}"), true),
                None => return Ok(()),
            },
            Err(trouble) => (
                format!("the server no longer answers a plain request: {trouble}"),
                !matches!(trouble, Trouble::Stalled(_) | Trouble::Busy(_) | Trouble::Final(_)),
            ),
        };
        if !may_pass || tries == TRIES_BEFORE_GIVING_UP {
            return Err(why);
        }
        tries += 1;
        thread::sleep(PAUSE);
    }
}
