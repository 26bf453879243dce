//! The matrix as a table in GitHub's Markdown.

use logitmus_suite::report::Report;
use logitmus_suite::show::printable;

use super::{Cell, State, caveats, conditions, rules};

/// Text on one line that no renderer takes for markup. CommonMark lets any ASCII punctuation be escaped.
pub(crate) fn literal(text: &str) -> String {
    let text = printable(text).replace('\n', " ");
    let (mut escaped, mut letters) = (String::new(), text.chars().peekable());
    while let Some(letter) = letters.next() {
        // Within a word or a version these mean nothing, and the source stays readable.
        let is_harmless = match letter {
            '-' | ',' => letters.peek().is_some_and(|next| next.is_alphanumeric() || letter == ','),
            '.' => letters.peek().is_none_or(char::is_ascii_digit),
            _ => !letter.is_ascii_punctuation(),
        };
        escaped.extend((!is_harmless).then_some('\\').into_iter().chain([letter]));
    }
    escaped
}

fn row(first: String, cells: impl Iterator<Item = String>) -> String {
    cells.fold(format!("| {first} |"), |row, cell| format!("{row} {cell} |")) + "\n"
}

fn label(state: State) -> String {
    match state {
        State::Pass => "✓ pass".into(),
        State::Choice => "◆ choice".into(),
        State::Fail => "✗ **fail**".into(),
        State::Untested => "untested".into(),
    }
}

pub(crate) fn markdown(reports: &[Report]) -> String {
    let heading = |report: &Report| literal(&format!("{}, {}", report.title(), conditions(report)));
    let mut text = row("Rule".into(), reports.iter().map(heading));
    text += &row("---".into(), reports.iter().map(|_| "---".into()));
    for rule in rules(reports) {
        let cell = |report| {
            let cell = Cell::of(report, rule);
            Vec::from_iter([label(cell.state())].into_iter().chain(cell.share())).join(" ")
        };
        let is_plain = rule.chars().all(|letter| letter.is_ascii_alphanumeric() || ".-".contains(letter));
        text += &row(if is_plain { format!("`{rule}`") } else { literal(rule) }, reports.iter().map(cell));
    }
    text += "\nA cell counts the cases in its state, of all that bear on the rule.\n\n";
    text.extend(State::ALL.map(|state| format!("- {}: {}\n", label(state), state.meaning())));
    text.extend(caveats(reports).iter().map(|caveat| format!("\nNote: {}\n", literal(caveat))));
    text.extend(reports.iter().filter(|report| !report.bugs.is_empty()).map(known_bugs));
    text
}

fn known_bugs(report: &Report) -> String {
    let mut text = format!("\nKnown bugs of {}:\n\n", literal(&report.title()));
    for (id, bug) in &report.bugs {
        let count = report.cases.iter().filter(|case| case.bugs.contains(id)).count();
        text += &format!("- **{}**, in {count} cases\n", literal(bug.heading().trim()));
        text.extend(bug.facts().map(|(label, fact)| format!("  - {label}: {}\n", literal(fact))));
    }
    text
}
