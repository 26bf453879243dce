//! `logitmus requests` and `logitmus judge`.

use std::collections::HashSet;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use logitmus_fixtures::{Case, profiles};
use logitmus_protocol::request::Hello;
use logitmus_protocol::{Profile, Request, wire};
use logitmus_suite::reach::beyond_reach;
use logitmus_suite::runner::Runner;
use logitmus_suite::{files, show};

use super::engine::Opened;
use super::selection::Selection;
use crate::offline::{HELLO, Question, Replies, questions_of};

#[derive(clap::Args)]
pub(crate) struct Requests {
    /// Where to write them [default: standard output]
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// A file of replies that holds the engine's handshake; leave out the requests that it does not support
    #[arg(long, value_name = "FILE")]
    greeting: Option<PathBuf>,
    #[command(flatten)]
    selection: Selection,
}

impl Requests {
    pub(crate) fn write(&self) -> anyhow::Result<()> {
        let corpus = self.selection.load(false)?;
        let cases = self.selection.of(&corpus)?;
        self.output.as_deref().map(files::check_writable).transpose()?;
        let sources = self.greeting.iter().chain(self.selection.source());
        files::check_apart(self.output.as_slice(), sources.map(PathBuf::as_path))?;
        let greet = |path| Runner::greet(Replies::read(path, &corpus)?, Some(Profile::default()));
        let greeting = self.greeting.as_deref().map(greet).transpose()?.map(|runner| runner.judge.greeting);
        let is_in_reach = |request: &Request| greeting.iter().all(|it| beyond_reach(it, request).is_none());

        let mut text = wire::line(&HELLO.into(), &Request::Hello(Hello::default())) + "\n";
        let mut written = HashSet::new();
        for case in cases {
            for Question { asker, digest, request } in questions_of(case, is_in_reach) {
                if written.insert(digest.clone()) {
                    text += &(wire::line(&format!("{asker}@{digest}").into(), &request) + "\n");
                }
            }
        }
        ensure!(!written.is_empty(), "every selected case is beyond the handshake's operations and limits");
        let Some(path) = &self.output else { return Ok(io::stdout().write_all(text.as_bytes())?) };
        files::replace(path, &text)?;
        Ok(writeln!(io::stdout(), "Wrote {} requests to {}.", written.len() + 1, path.display())?)
    }
}

#[derive(clap::Args)]
pub(crate) struct Recording {
    /// The engine's replies to what `logitmus requests` wrote, a line each, in any order
    #[arg(value_name = "REPLIES")]
    replies: PathBuf,
    /// The engine's profile [default: the one that its handshake names]
    #[arg(long, value_name = "NAME|FILE")]
    profile: Option<String>,
}

impl Recording {
    pub(crate) fn ignoring_its_profile(replies: &Path) -> Self {
        Self { replies: replies.into(), profile: Some(Profile::default().name) }
    }

    /// The files that opening it may read.
    pub(crate) fn sources(&self) -> Vec<&Path> {
        self.profile.iter().map(Path::new).chain([self.replies.as_path()]).collect()
    }

    pub(crate) fn open(&self, corpus: &[Case], cases: &[&Case]) -> anyhow::Result<Opened> {
        let profile = self.profile.as_deref().map(profiles::find).transpose()?;
        let replies = Replies::read(&self.replies, corpus)?;
        replies.check_against(cases).with_context(|| self.replies.display().to_string())?;
        let note = replies.notes().map(|notes| show::inert(&notes));
        let options = self.profile.iter().flat_map(|name| ["--profile".into(), name.clone()]);
        let words = options.chain([self.replies.to_string_lossy().into_owned()]).collect();
        let mut runner = Runner::greet(replies, profile)?;
        // The requests were written in full.
        runner.judge.greeting.draw_budget.clear();
        Ok(Opened { runner, note, verb: "judge", words, child: None, server: None, is_the_oracle: false })
    }
}
