//! A file of replies, as a backend.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use anyhow::{Context, bail};
use logitmus_fixtures::Case;
use logitmus_protocol::wire::{self, Line, MAX_LINE_BYTES};
use logitmus_protocol::{Reply, Request};
use logitmus_suite::link::{Breakdown, ErrorKind, Link};
use serde_json::Value;

use super::{HELLO, digest, questions_of};

struct Recorded {
    number: usize,
    id: String,
    line: Vec<u8>,
    /// The number of a later line that answers the same request in another way.
    contradicted_by: Option<usize>,
}

#[derive(Default)]
pub(crate) struct Replies {
    /// By the digest of the request, or `HELLO`.
    recorded: HashMap<String, Recorded>,
    /// For each reason to ignore a line, the lines and what was wrong with the first.
    ignored: BTreeMap<&'static str, (Vec<usize>, String)>,
    /// The request of a sequence that is being asked.
    turn: Option<String>,
}

impl Replies {
    pub(crate) fn read(path: &Path, corpus: &[Case]) -> anyhow::Result<Self> {
        let read = || {
            let mut input = BufReader::new(File::open(path)?);
            let (mut replies, ids) = (Self::default(), corpus.iter().map(|case| case.id.as_str()).collect());
            for number in 1.. {
                match wire::read_line(&mut input)? {
                    Line::End => break,
                    Line::TooLong => bail!("line {number} is over the limit of {MAX_LINE_BYTES} bytes"),
                    Line::Whole(line) if line.trim_ascii().is_empty() => {}
                    Line::Whole(line) => replies.take(number, line, &ids)?,
                }
            }
            anyhow::Ok(replies)
        };
        read().with_context(|| path.display().to_string())
    }

    fn take(&mut self, number: usize, line: Vec<u8>, case_ids: &HashSet<&str>) -> anyhow::Result<()> {
        let fields = match wire::parse_object(&line) {
            Ok(fields) => fields,
            Err(cause) => {
                self.ignore("unreadable", number, cause);
                return Ok(());
            }
        };
        let given = fields.get("id").unwrap_or(&Value::Null);
        let id = given.as_str().unwrap_or_default();
        let key = match id.rsplit_once('@') {
            _ if id == HELLO && fields.contains_key("op") && !fields.contains_key("result") => {
                bail!("line {number} is a request; this should be the file of the engine's replies")
            }
            _ if id == HELLO => id,
            Some((case, digest)) if case_ids.contains(Case::whole_id(case)) => digest,
            _ => {
                let shown: String = given.to_string().chars().take(100).collect();
                self.ignore("unknown", number, format!("the id {shown} names no case of this corpus"));
                return Ok(());
            }
        };
        match self.recorded.get_mut(key) {
            None => {
                self.recorded
                    .insert(key.into(), Recorded { number, id: id.into(), line, contradicted_by: None });
            }
            Some(first) if wire::parse_object(&first.line).as_ref() == Ok(&fields) => {
                let cause = format!("it says the same as line {}", first.number);
                self.ignore("repeated", number, cause);
            }
            Some(first) => _ = first.contradicted_by.get_or_insert(number),
        }
        Ok(())
    }

    fn ignore(&mut self, reason: &'static str, number: usize, cause: String) {
        self.ignored.entry(reason).or_insert((Vec::new(), cause)).0.push(number);
    }

    /// Fails if the file answers none of `cases`, or one of them in a form that it does not have here.
    pub(crate) fn check_against(&self, cases: &[&Case]) -> anyhow::Result<()> {
        let digests =
            |case: &Case| Vec::from_iter(questions_of(case, |_| true).into_iter().map(|it| it.digest));
        let due: HashMap<&str, Vec<String>> = cases.iter().map(|case| (&*case.id, digests(case))).collect();
        let is_stale = |recorded: &&Recorded| {
            let (case, given) = recorded.id.rsplit_once('@').unwrap_or_default();
            due.get(Case::whole_id(case)).is_some_and(|digests| digests.iter().all(|digest| digest != given))
        };
        const HINT: &str = "judge with the logitmus, --fixtures and --filter that wrote the requests";
        if let Some(Recorded { number, id, .. }) =
            self.recorded.values().filter(is_stale).min_by_key(|it| it.number)
        {
            bail!("line {number}, {id}, answers a request from another corpus; {HINT}");
        }
        if !due.values().flatten().any(|digest| self.recorded.contains_key(digest)) {
            let hint = if self.ignored.contains_key("unreadable") { "some are unreadable" } else { HINT };
            let notes = self.notes().map(|notes| format!("\n{notes}"));
            bail!("no line answers any of the selected cases; {hint}{}", notes.unwrap_or_default());
        }
        Ok(())
    }

    /// What was ignored, a line for each reason.
    pub(crate) fn notes(&self) -> Option<String> {
        let note = |(reason, (numbers, cause)): (_, &(Vec<usize>, String))| {
            let others =
                if numbers.len() > 1 { format!(" and {} more", numbers.len() - 1) } else { String::new() };
            format!("Ignored {reason} line {}{others}: {cause}", numbers[0])
        };
        Some(Vec::from_iter(self.ignored.iter().map(note)).join("\n")).filter(|notes| !notes.is_empty())
    }
}

impl Link for Replies {
    fn turn_to(&mut self, case: &Case) {
        self.turn = case.is_in_a_sequence().then(|| case.id.clone());
    }

    fn ask(&mut self, request: &Request) -> Result<Reply, Breakdown> {
        let key = if matches!(request, Request::Hello(_)) {
            HELLO.into()
        } else {
            digest(request, self.turn.as_deref())
        };
        let reply = match self.recorded.get(&key) {
            None => Err(format!("no line's id ends in {key}")),
            Some(Recorded { number, contradicted_by: Some(other), .. }) => {
                Err(format!("lines {number} and {other} answer the same request differently"))
            }
            Some(Recorded { number, id, line, .. }) => wire::parse_reply(line, &id.as_str().into(), request)
                .map_err(|cause| format!("line {number} is no reply: {cause}")),
        };
        reply.map_err(|cause| Breakdown {
            kind: ErrorKind::NotRecorded,
            message: format!("the file has no usable reply: {cause}"),
        })
    }
}
