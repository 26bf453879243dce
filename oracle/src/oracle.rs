use crate::generate::Generation;
use crate::verify::Verification;
use crate::{
    Answer, Backend, Greeting, LogitsVia, Profile, ProfileSource, Refusal, Reply, Request, beam, tree,
};
use crate::{mask, processors, sample};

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
        Ok(match request {
            Request::Hello(_) => Answer::Hello(self.greeting()),
            Request::BeamSearch(search) => Answer::BeamSearch(beam::Search::new(search, profile)?.answer()?),
            Request::DraftTree(draft) => Answer::DraftTree(tree::run(draft, profile.tree)?.0),
            Request::Process(process) => Answer::Process(processors::run(process, profile.process)?),
            Request::Sample(sample) => Answer::Sample(sample::run(sample, profile.process)?),
            Request::Generate(generate) => Answer::Generate(Generation::new(generate, profile)?.answer()?),
            Request::Verify(verify) => Answer::Verify(Verification::new(verify, profile)?.answer()?),
            Request::ApplyMask(masks) => Answer::ApplyMask(mask::apply(masks)?),
            Request::Matcher(matcher) => Answer::Matcher(mask::run_script(matcher)?),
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
