//! What differs in the probe of a server: few choices can show, and few cases show them.

use logitmus_fixtures::Case;
use logitmus_protocol::Profile;

use super::Conclusion;
use super::choices::Choice;

/// A reply without ids is slow to judge, and each is judged under many profiles.
const TELLING: [&str; 15] = [
    "server/extra/repetition-penalty-and-prompt/",
    "server/extra/stop-ids/",
    "server/logprobs/before-a-stop/",
    "server/logprobs/names/",
    "server/order/top-k-then-top-p/",
    "server/pair/logit-bias-logprobs/",
    "server/pair/logprobs-stop/",
    "server/pair/temperature-logprobs/",
    "server/pair/top-p-logprobs/",
    "server/penalty/frequency-lowest/",
    "server/text/half-a-character-at-eos/",
    "server/text/half-a-character-at-the-cap/",
    "server/text/leading-space/",
    "server/text/special-token/",
    "server/usage/at-eos/",
];

/// Whether one of the suite's own cases is worth asking.
pub(crate) fn is_telling(case: &Case) -> bool {
    TELLING.iter().any(|start| case.id.starts_with(start))
}

pub(super) fn can_show(choice: &Choice) -> bool {
    choice.id.starts_with("output.")
        || ["process.history", "process.count_history", "process.top_p_mass"].contains(&choice.id.as_str())
}

/// The profile that the server was asked under, with each choice that is settled.
pub(super) fn amended(given: &Profile, choices: &[Choice], conclusions: &[Conclusion]) -> Profile {
    let settled = choices.iter().zip(conclusions).filter(|(_, it)| it.rivals.is_empty());
    settled.fold(given.clone(), |profile, (choice, conclusion)| choice.set(&profile, &conclusion.value))
}
