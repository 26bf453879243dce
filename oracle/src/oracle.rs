use logitmus_protocol::{
    Answer, Backend, Greeting, LogitsVia, Profile, ProfileSource, Refusal, Reply, Request, known,
};

use crate::generate::Generation;
use crate::verify::Verification;
use crate::{beam, mask, processors, sample, tree};

/// The backend that defines the right answer.
#[derive(Clone, Debug, Default)]
pub struct Oracle {
    profile: Profile,
}

impl Oracle {
    /// An oracle that makes the choices of `profile`.
    pub fn new(profile: Profile) -> Self {
        Self { profile }
    }

    /// The right answer to a request, or why it has none.
    pub fn answer(&self, request: &Request) -> Result<Answer, Refusal> {
        let profile = &self.profile;
        Ok(match request.under(profile).known() {
            known::Request::Hello(_) => Answer::Hello(self.greeting()),
            known::Request::BeamSearch(search) => {
                Answer::BeamSearch(beam::Search::new(search, profile)?.answer()?)
            }
            known::Request::DraftTree(draft) => Answer::DraftTree(tree::run(draft, profile.tree)?.0),
            known::Request::Process(process) => Answer::Process(processors::run(process, profile.process)?),
            known::Request::Sample(sample) => Answer::Sample(sample::run(sample, profile.process)?),
            known::Request::Generate(generate) => {
                Answer::Generate(Generation::new(generate, profile)?.answer()?)
            }
            known::Request::Verify(verify) => Answer::Verify(Verification::new(verify, profile)?.answer()?),
            known::Request::ApplyMask(masks) => Answer::ApplyMask(mask::apply(masks)?),
            known::Request::Matcher(matcher) => Answer::Matcher(mask::run_script(matcher)?),
        })
    }

    fn greeting(&self) -> Greeting {
        let mut greeting = Greeting::new("oracle", env!("CARGO_PKG_VERSION"), Request::OPS);
        greeting.profile = Some(ProfileSource::of(&self.profile));
        greeting.logits_via = Some(LogitsVia::Model);
        greeting
    }
}

impl Backend for Oracle {
    fn call(&mut self, request: &Request) -> Reply {
        self.answer(request).into()
    }
}
