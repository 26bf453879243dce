//! Judges the text of a sequence whose tokens are known, and the stop that it names.

use logitmus_oracle::output::text::Spelled;
use logitmus_protocol::Rule;
use logitmus_protocol::profile::OutputChoices;
use logitmus_protocol::reply::{Finish, Stop};

use super::seen::{Ended, Seen};
use crate::judge::{Finding, Hearing};
use crate::show;

/// The rule that a text breaks, and the cause.
type Slip = (Rule, String);
/// A choice that shapes the text, the rule that it belongs to, and how to leave it open.
type Choice = (&'static str, Rule, fn(&mut OutputChoices, OutputChoices));

const CHOICES: [Choice; 6] = [
    ("eos_text", Rule::TextSpecialTokens, |it, open| it.eos_text = open.eos_text),
    ("stop_sequence_text", Rule::TextStopCut, |it, open| it.stop_sequence_text = open.stop_sequence_text),
    ("overlapping_stops", Rule::TextStopCut, |it, open| it.overlapping_stops = open.overlapping_stops),
    ("invalid_bytes", Rule::TextInvalidBytes, |it, open| it.invalid_bytes = open.invalid_bytes),
    ("broken_end", Rule::TextInvalidBytes, |it, open| it.broken_end = open.broken_end),
    ("leading_space", Rule::TextSpelling, |it, open| it.leading_space = open.leading_space),
];

/// The cause of a difference that a profile could declare.
pub(super) fn undeclared(choice: &str) -> String {
    format!("it would be right under another value of the choice output.{choice}")
}

/// A text that its tokens do not give.
pub(super) struct WrongText<'a> {
    seen: &'a Seen<'a>,
    ended: &'a Ended,
    spelled: Spelled,
    due: String,
    saw: &'a str,
    is_streamed: bool,
}

impl<'a> WrongText<'a> {
    pub(super) fn new(seen: &'a Seen, ended: &'a Ended, saw: &'a str, is_streamed: bool) -> Self {
        let spelled = seen.spelled(ended, seen.choices);
        Self { due: spelled.text(), spelled, seen, ended, saw, is_streamed }
    }

    /// The finding, if the difference is of a kind that shows its cause.
    pub(super) fn explained(&self) -> Option<Finding> {
        let slips =
            [Self::choice, Self::special_tokens, Self::held_back, Self::cut, Self::characters, Self::spaces];
        let (rule, cause) = slips.into_iter().find_map(|slip| slip(self))?;
        Some(self.under(rule).because(cause))
    }

    pub(super) fn unexplained(&self) -> Finding {
        self.under(if self.is_streamed { Rule::StreamJoins } else { Rule::TextSpelling })
    }

    /// Whether it is the right text with something added or lost at one end.
    pub(super) fn differs_at_an_end(&self) -> bool {
        let (due, saw) = (self.due.as_str(), self.saw);
        let is_an_end = |part: &str, whole: &str| whole.starts_with(part) || whole.ends_with(part);
        is_an_end(due, saw) || is_an_end(saw, due)
    }

    pub(super) fn under(&self, rule: Rule) -> Finding {
        let place = self.seen.at(if self.is_streamed { "the joined chunks" } else { "the text" });
        let (due, saw) = show::differing(&self.due, self.saw);
        Finding::new(rule, place, due, saw)
    }

    fn choice(&self) -> Option<Slip> {
        CHOICES.into_iter().find_map(|(name, rule, leave_open)| {
            let mut choices = self.seen.choices;
            leave_open(&mut choices, OutputChoices::open());
            (!self.seen.spellings(self.ended, choices, self.saw).is_empty()).then(|| (rule, undeclared(name)))
        })
    }

    fn special_tokens(&self) -> Option<Slip> {
        let request = self.seen.generation.request;
        let (special, vocabulary) = (&request.text.as_ref()?.special, request.vocabulary.as_ref()?);
        let mut used = self.ended.tokens.clone();
        used.retain(|token| special.contains(token) || request.eos.contains(token));
        let spellings =
            Vec::from_iter(used.iter().map(|&it| String::from_utf8_lossy(&vocabulary[it as usize].0)));
        let without =
            |text: &str| spellings.iter().fold(text.to_string(), |text, it| text.replace(&**it, ""));
        let cause = if self.saw.len() > self.due.len() { "is shown" } else { "is left out" };
        (without(self.saw) == without(&self.due))
            .then(|| (Rule::TextSpecialTokens, format!("a special token {cause}")))
    }

    /// A stream lacks one piece: the beginning of a stop, or as much at the end as a stop is long.
    fn held_back(&self) -> Option<Slip> {
        let (due, saw, request) = (self.due.as_bytes(), self.saw.as_bytes(), self.seen.generation.request);
        let lost = due.len().checked_sub(saw.len()).filter(|_| self.is_streamed)?;
        let rules = &self.seen.generation.stop_rules;
        let sequences =
            request.stop_sequences.iter().map(|it| it.iter().flat_map(|&token| rules.bytes(token)));
        let strings = request.stop_strings.iter().map(|it| it.as_bytes().to_vec());
        let stops = Vec::from_iter(strings.chain(sequences.map(|bytes| bytes.copied().collect())));
        let longest = stops.iter().map(Vec::len).max().unwrap_or(0);
        let (before, after) = show::shared_ends(due, saw);
        let is_a_beginning =
            |start: usize| stops.iter().any(|stop| stop.starts_with(&due[start..start + lost]));
        if before == saw.len() && lost < longest && self.seen.may_have_ended_by(self.ended.finish) {
            let end = if self.ended.finish == Finish::Length {
                "at max_new_tokens"
            } else {
                "when the sequence ends"
            };
            return Some((Rule::StreamReleases, format!("what was held back is not sent {end}")));
        }
        (saw.len() - after..=before)
            .any(is_a_beginning)
            .then(|| (Rule::StreamReleases, "text that began like a stop is never sent".into()))
    }

    fn cut(&self) -> Option<Slip> {
        if self.ended.finish != Finish::Stop || !self.seen.may_have_ended_by(Finish::Stop) {
            return None;
        }
        let uncut = [self.spelled.shown(), self.spelled.cut_off()].concat();
        if !String::from_utf8_lossy(&uncut).starts_with(self.saw) {
            return None;
        }
        let stop = spell(self.spelled.stops.first());
        Some(match self.saw.len() > self.due.len() {
            true if self.is_streamed => {
                (Rule::StreamHoldsBack, format!("it sends text from the stop {stop} on"))
            }
            true => (Rule::TextStopCut, format!("it keeps text from the stop {stop} on")),
            false => (Rule::TextStopCut, format!("it also cuts text before the stop {stop}")),
        })
    }

    /// Only what is not ASCII differs, or what shares a token with it.
    fn characters(&self) -> Option<Slip> {
        let is_ascii_alike =
            |saw: &str| saw.bytes().filter(u8::is_ascii).eq(self.due.bytes().filter(u8::is_ascii));
        if let Err(error) = str::from_utf8(self.spelled.shown()) {
            let rules = &self.seen.generation.stop_rules;
            let ends = self.ended.tokens.iter().scan(0, |end, &token| {
                *end += rules.bytes(token).len();
                Some(*end)
            });
            let sound = ends.take_while(|&end| end <= error.valid_up_to()).last().unwrap_or(0);
            let ends_early = self.due.starts_with(self.saw) && self.saw.len() >= sound;
            let cause = "it differs at bytes that are no character";
            return (is_ascii_alike(self.saw) || ends_early).then(|| (Rule::TextInvalidBytes, cause.into()));
        }
        let rule = if self.is_streamed { Rule::StreamWholeCharacters } else { Rule::TextSpelling };
        (is_ascii_alike(self.saw) && splits_a_character(self.seen, self.ended))
            .then(|| (rule, "a character whose bytes span tokens is not put together".into()))
    }

    fn spaces(&self) -> Option<Slip> {
        let words = |text: &str| String::from_iter(text.split_whitespace());
        let rule = if self.is_streamed { Rule::StreamJoins } else { Rule::TextSpelling };
        (words(self.saw) == words(&self.due)).then(|| (rule, "only white space differs".into()))
    }
}

fn splits_a_character(seen: &Seen, ended: &Ended) -> bool {
    let first_bytes =
        ended.tokens.iter().filter_map(|&token| seen.generation.stop_rules.bytes(token).first());
    first_bytes.into_iter().any(|byte| (0x80..0xc0).contains(byte))
}

fn spell(stop: Option<&Stop>) -> String {
    match stop {
        Some(Stop::String(string)) => show::quoted(string),
        Some(Stop::Tokens(tokens)) => show::list(tokens),
        _ => "none".into(),
    }
}

impl Hearing<'_> {
    /// Gives the ways to spell the sequence that fit its text, or else the first that the profile admits.
    pub(super) fn text(&mut self, seen: &Seen, ended: &Ended) -> Vec<Spelled> {
        let is_streamed = seen.output.stream.is_some();
        let whole = seen.output.text.as_deref().filter(|_| is_streamed);
        let mut fitting = Vec::new();
        for (text, is_streamed) in
            whole.map(|text| (text, false)).into_iter().chain([(seen.text(), is_streamed)])
        {
            fitting = seen.spellings(ended, seen.choices, text);
            if fitting.is_empty() {
                let wrong = WrongText::new(seen, ended, text, is_streamed);
                self.exam.find(wrong.explained().unwrap_or_else(|| wrong.unexplained()));
                return vec![wrong.spelled];
            }
        }
        if let Some(whole) = whole.filter(|&whole| whole != seen.text()) {
            let (due, saw) = show::differing(whole, seen.text());
            self.exam.find(Finding::new(Rule::StreamJoins, seen.at("the joined chunks"), due, saw));
        }
        self.note_text(seen, ended, &fitting[0]);
        self.matched_stop(seen, ended, &fitting);
        fitting
    }

    /// The rules that a right text was held to.
    fn note_text(&mut self, seen: &Seen, ended: &Ended, spelled: &Spelled) {
        let (request, is_streamed) = (seen.generation.request, seen.output.stream.is_some());
        let is_special =
            |token| request.eos.contains(token) || request.text.iter().any(|it| it.special.contains(token));
        let is_spelled = |token: &u32| request.vocabulary.iter().any(|it| !it[*token as usize].0.is_empty());
        let is_cut = !spelled.cut_off().is_empty();
        let subjects = [
            (Rule::TextSpelling, true),
            (Rule::TextInvalidBytes, str::from_utf8(spelled.shown()).is_err()),
            (
                Rule::TextSpecialTokens,
                ended.tokens.iter().any(|token| is_special(token) && is_spelled(token)),
            ),
            (Rule::TextStopCut, ended.finish == Finish::Stop),
            (Rule::StreamJoins, is_streamed),
            (Rule::StreamHoldsBack, is_streamed && is_cut),
            (Rule::StreamWholeCharacters, is_streamed && splits_a_character(seen, ended)),
        ];
        subjects.into_iter().filter(|(_, is_there)| *is_there).for_each(|(rule, _)| self.exam.check(rule));
        let has_stops = !(request.stop_strings.is_empty() && request.stop_sequences.is_empty());
        self.exam.expose((is_streamed && has_stops).then_some(Rule::StreamReleases));
    }

    fn matched_stop(&mut self, seen: &Seen, ended: &Ended, fitting: &[Spelled]) {
        let Some(named) = &seen.output.stop else {
            self.exam.passed_over.insert(Rule::TextMatchedStop, "the engine does not name the stop");
            return;
        };
        let eos =
            ended.tokens.last().filter(|_| ended.finish == Finish::Eos).map(|&id| Stop::Tokens(vec![id]));
        let mut due = fitting.iter().flat_map(|spelled| &spelled.stops).chain(&eos).peekable();
        let first = due.peek().copied();
        if due.any(|stop| stop == named) {
            return self.exam.check(Rule::TextMatchedStop);
        }
        self.exam.find(Finding::new(
            Rule::TextMatchedStop,
            seen.at("the stop"),
            spell(first),
            spell(Some(named)),
        ));
    }
}
