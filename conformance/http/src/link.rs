//! A server as the runner asks it, and when it is given up.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use logitmus_fixtures::http::{Endpoint, Http};
use logitmus_fixtures::{Case, Member};
use logitmus_protocol::request::Generate;
use logitmus_protocol::{Answer, Greeting, Reply, Request};
use logitmus_suite::link::{Breakdown, ErrorKind, Flaw, Heard, Link, Said};

use crate::asker::Asker;
use crate::call::Call;
use crate::preflight;
use crate::trouble::Trouble;

/// Each costs the whole time limit, so the run ends at this many.
const MOST_STALLS: usize = 3;

/// The runner has one clone as its link, and whoever drives the runner keeps another.
#[derive(Clone)]
pub struct ServerLink(Arc<Mutex<Session>>);

struct Session {
    asker: Asker,
    greeting: Greeting,
    /// An endpoint that answered the preflight.
    sound_endpoint: Endpoint,
    http: Http,
    flaws: Vec<Flaw>,
    stalls: usize,
    /// Why nothing more is sent.
    ended: Option<String>,
}

impl ServerLink {
    pub(crate) fn new(asker: Asker, greeting: Greeting, sound_endpoint: Endpoint) -> Self {
        let (http, flaws) = Default::default();
        let session = Session { asker, greeting, sound_endpoint, http, flaws, stalls: 0, ended: None };
        Self(Arc::new(Mutex::new(session)))
    }

    fn session(&self) -> MutexGuard<'_, Session> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Why the run cannot go on, if it cannot.
    pub fn ended(&self) -> Option<String> {
        self.session().ended.clone()
    }

    /// Ends the run unless the server still has the test model: the wrong answers may have been another model's.
    pub fn check_model_again(&self) {
        let session = &mut *self.session();
        if session.ended.is_none() {
            session.ended = preflight::still_serves(&session.asker, session.sound_endpoint).err();
        }
    }

    /// A command for each request of a case; of those that differ only in their seed, for the one that gave `output`.
    pub fn curls(&self, case: &Case, output: usize) -> Vec<String> {
        let asker = &self.session().asker;
        let questions =
            asker.questions(&case.request(), &case.http.clone().unwrap_or_default()).unwrap_or_default();
        let curl = |alike: &[crate::body::Question]| {
            let index = (output / alike[0].n).min(alike.len() - 1);
            let note = (alike.len() > 1).then(|| format!(" # number {} of {}", index + 1, alike.len()));
            alike[index].call.curl(&asker.pool.client) + &note.unwrap_or_default()
        };
        questions.chunk_by(|one, next| one.rows == next.rows).map(curl).collect()
    }
}

impl Link for ServerLink {
    fn turn_to(&mut self, case: &Case) {
        self.session().http = case.http.clone().unwrap_or_default();
    }

    fn ask(&mut self, request: &Request) -> Result<Reply, Breakdown> {
        let session = &mut *self.session();
        if let Request::Hello(_) = request {
            return Ok(Reply::Result(Answer::Hello(session.greeting.clone())));
        }
        session.check_open()?;
        let heard = session.asker.ask(request, &session.http);
        let heard = heard.or_else(|trouble| session.weigh(trouble).map(Heard::from))?;
        session.flaws = heard.flaws;
        Ok(heard.reply)
    }

    fn flaws(&self) -> Vec<Flaw> {
        self.session().flaws.clone()
    }

    fn ask_for_message(
        &mut self,
        request: &Generate,
        http: &Http,
    ) -> Result<Result<Said, String>, Breakdown> {
        let session = &mut *self.session();
        session.check_open()?;
        let declined = match session.asker.message(&Request::Generate(request.clone()), http) {
            Ok(Ok(said)) => return Ok(Ok(said)),
            Ok(Err(unsupported)) => *unsupported,
            Err(trouble) => session.weigh(trouble)?,
        };
        let Reply::Unsupported { field, message } = declined else { unreachable!("it is declined") };
        Ok(Err(format!("{field}: {message}")))
    }

    fn ask_together(&mut self, crowd: &[Member]) -> Result<Vec<(usize, Heard)>, (usize, Breakdown)> {
        let session = &mut *self.session();
        session.check_open().map_err(|breakdown| (0, breakdown))?;
        if session.asker.pool.concurrency == 1 {
            return Ok(vec![(0, Reply::unsupported("crowd", "--concurrency is 1").into())]);
        }
        let (mut heard, numbered) = (Vec::new(), Vec::from_iter(crowd.iter().enumerate()));
        for wave in numbered.chunk_by(|(_, one), (_, next)| one.wave == next.wave) {
            match session.ask_wave(wave) {
                Ok(more) => heard.extend(more),
                Err((number, trouble)) => {
                    let declined = session.weigh(trouble).map_err(|breakdown| (number, breakdown))?;
                    return Ok(vec![(number, declined.into())]);
                }
            }
        }
        Ok(heard)
    }
}

impl Session {
    fn check_open(&self) -> Result<(), Breakdown> {
        self.ended.clone().map_or(Ok(()), |message| Err(Breakdown { kind: ErrorKind::NotRestarted, message }))
    }

    /// Each member is one request. One that is dropped has no reply.
    fn ask_wave(&self, wave: &[(usize, &Member)]) -> Result<Vec<(usize, Heard)>, (usize, Trouble)> {
        let (mut asked, mut calls) = (Vec::new(), Vec::new());
        for &(number, member) in wave {
            let request = member.case.request();
            let question = match self.asker.questions(&request, &member.case.http.clone().unwrap_or_default())
            {
                Ok(mut questions) => questions.remove(0),
                Err(unsupported) => return Ok(vec![(number, Heard::from(*unsupported))]),
            };
            let delay = Duration::from_millis(member.delay_ms);
            calls.push(Call { delay, most_events: member.dropped_after, ..question.call.clone() });
            asked.push((number, request, question));
        }
        let received = self.asker.pool.send(&calls).map_err(|(index, trouble)| (wave[index].0, trouble))?;
        let kept = asked.iter().zip(received).zip(&calls).filter(|(_, call)| call.most_events.is_none());
        kept.map(|(((number, request, question), received), _)| {
            let heard =
                self.asker.hear(request, [(question, received)]).map_err(|trouble| (*number, trouble))?;
            Ok((*number, heard))
        })
        .collect()
    }

    /// What a trouble makes of its case, and whether the run can go on. A server that has broken down may still
    /// refuse requests politely, so it must answer a plain one before a refusal is believed.
    fn weigh(&mut self, trouble: Trouble) -> Result<Reply, Breakdown> {
        let message = trouble.to_string();
        if matches!(trouble, Trouble::Final(_) | Trouble::Busy(_)) {
            self.ended = Some(message.clone());
            return Err(Breakdown { kind: ErrorKind::NotRestarted, message });
        }
        self.stalls += usize::from(matches!(trouble, Trouble::Stalled(_)));
        self.ended = match self.stalls {
            MOST_STALLS => Some(format!("the server has stalled {MOST_STALLS} times")),
            _ => preflight::still_serves(&self.asker, self.sound_endpoint).err(),
        };
        match trouble {
            Trouble::Refused { field, message } if self.ended.is_none() => {
                Ok(Reply::unsupported(field.unwrap_or("request".into()), message))
            }
            Trouble::Failed(_) | Trouble::Garbled(_) => Err(Breakdown { kind: ErrorKind::Reported, message }),
            _ => Err(Breakdown { kind: ErrorKind::Lost, message }),
        }
    }
}
