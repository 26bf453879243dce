//! Names the setting at fault where a wrong reply is the right one to a request that differs only in that setting.

use logitmus_protocol::{Reply, Request, Rule, Token, limits};

use super::processors::{kinds, without};
use crate::judge::{Finding, Judge, Judgement};

/// The settings that end a sequence. A search that gets one wrong merely seems to select wrongly.
struct Endings<'a> {
    eos: &'a mut Vec<Token>,
    min_new_tokens: &'a mut usize,
    /// None in a search.
    ignore_eos: Option<&'a mut bool>,
    stop_sequences: &'a mut Vec<Vec<Token>>,
    stop_strings: &'a mut Vec<String>,
}

impl<'a> Endings<'a> {
    fn of(request: &'a mut Request) -> Option<Self> {
        let (eos, min_new_tokens, ignore_eos, stop_sequences, stop_strings) = match request {
            Request::BeamSearch(it) => {
                (&mut it.eos, &mut it.min_new_tokens, None, &mut it.stop_sequences, &mut it.stop_strings)
            }
            Request::Generate(it) => (
                &mut it.eos,
                &mut it.min_new_tokens,
                Some(&mut it.ignore_eos),
                &mut it.stop_sequences,
                &mut it.stop_strings,
            ),
            _ => return None,
        };
        Some(Self { eos, min_new_tokens, ignore_eos, stop_sequences, stop_strings })
    }
}

/// The rule that each slip breaks, the slip in words, and the slip.
type Slip = (Rule, &'static str, fn(Endings));

const SLIPS: [Slip; 9] = [
    (Rule::StopMinLength, "min_new_tokens were one more", |it| {
        *it.min_new_tokens += usize::from(*it.min_new_tokens > 0)
    }),
    (Rule::StopMinLength, "min_new_tokens were one less", |it| {
        *it.min_new_tokens = it.min_new_tokens.saturating_sub(1)
    }),
    (Rule::StopMinLength, "there were no min_new_tokens", |it| *it.min_new_tokens = 0),
    (Rule::StopNothingAfterEos, "only the first EOS id counted", |it| it.eos.truncate(1)),
    (Rule::StopNothingAfterEos, "token 0 were no EOS id", |it| it.eos.retain(|&id| id != 0)),
    (Rule::StopIgnoreEos, "there were no ignore_eos", |it| {
        it.ignore_eos.into_iter().for_each(|it| *it = false)
    }),
    (Rule::StopIgnoreEos, "ignore_eos banned EOS", |it| {
        if it.ignore_eos.is_some_and(|ignores| *ignores) {
            *it.min_new_tokens = limits::TOKENS;
        }
    }),
    (Rule::StopSequences, "there were no stop sequences", |it| it.stop_sequences.clear()),
    (Rule::StopStrings, "there were no stop strings", |it| it.stop_strings.clear()),
];

/// Puts a rule first in `findings` if slips against it, and against no other, make the whole reply right.
pub(crate) fn blame(
    judge: &Judge,
    request: &Request,
    is_exact: bool,
    reply: &Reply,
    findings: &mut Vec<Finding>,
) {
    // Without ids, another reading of a right text can fit a wrong count by chance.
    if findings.iter().all(|finding| finding.rule == Rule::UsageGenerated.id()) {
        return;
    }
    let explains = |(rule, _, slip): &&Slip| {
        let mut other = request.clone();
        Endings::of(&mut other).map(slip);
        other != *request && fits(judge, *rule, &other, is_exact, reply)
    };
    let fitting = Vec::from_iter(SLIPS.iter().filter(explains));
    let Some((rule, slip, _)) = fitting.first().filter(|first| fitting.iter().all(|it| it.0 == first.0))
    else {
        return;
    };
    put_first(*rule, slip, findings);
}

/// Puts a processor's rule first if a generation took a wrong token, and is right without that processor alone.
/// This finds one that is lost only beside another, or only after an earlier request.
pub(crate) fn blame_ignored_processor(
    judge: &Judge,
    request: &Request,
    is_exact: bool,
    reply: &Reply,
    findings: &mut Vec<Finding>,
) {
    let symptoms = [Rule::SampleGreedy, Rule::SampleSupport, Rule::SampleFrequencies];
    if !matches!(request, Request::Generate(_)) || symptoms.iter().all(|it| findings[0].rule != it.id()) {
        return;
    }
    let mut ignored = kinds(request);
    ignored.retain(|it| fits(judge, it.rule(), &without(request, it.kind()), is_exact, reply));
    // To take away what a wrapper holds takes the wrapper too, so the wrapper is the lesser change.
    ignored.dedup_by(|inner, outer| std::ptr::eq(outer.unwrapped(), *inner));
    if let [culprit] = ignored[..] {
        put_first(culprit.rule(), &format!("there were no {}", culprit.kind()), findings);
    }
}

/// Whether the reply is right for `other`, and `rule` is the engine's to break.
fn fits(judge: &Judge, rule: Rule, other: &Request, is_exact: bool, reply: &Reply) -> bool {
    !judge.greeting.adapter_applies.iter().any(|applied| applied == rule.id())
        && matches!(judge.judge(other, is_exact, reply), Judgement::Examined(exam) if exam.findings.is_empty())
}

fn put_first(rule: Rule, slip: &str, findings: &mut Vec<Finding>) {
    let own = findings.iter().position(|finding| finding.rule == rule.id());
    let finding = own.map(|index| findings.remove(index));
    let finding = finding.unwrap_or_else(|| Finding { rule: rule.id().into(), ..findings[0].clone() });
    findings.insert(0, finding.because(format_args!("the whole reply would be right if {slip}")));
}
