//! The matrix as tables in GitHub's Markdown.

use logitmus_suite::show::printable;

use super::column::Column;
use super::tally::{State, Tally};
use super::{Matrix, Row, Topic};
use crate::reports::causes::counted;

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
    let stress = if state == State::Fail { "**" } else { "" };
    format!("{}{stress}{}{stress}", state.sign(), state.word())
}

impl Matrix<'_> {
    pub(crate) fn markdown(&self) -> String {
        let mut text = self.markdown_table("Rule", &self.rules) + "\n";
        text += &self.markdown_table("Feature", &self.features);
        text += "\nA cell counts the cases that fail, or if none does those that pass, of all that bear on it.\n\n";
        text.extend(State::ALL.map(|state| format!("- {}: {}\n", label(state), state.meaning())));
        for column in &self.columns {
            let note = |caveat| format!("\nNote: {}\n", literal(&format!("{}: {caveat}", column.title())));
            text.extend(column.caveats().into_iter().map(note));
        }
        text.extend(self.caveat().map(|caveat| format!("\nNote: {caveat}\n")));
        text.extend(self.columns.iter().filter(|column| !column.bugs().is_empty()).map(known_bugs));
        text
    }

    fn markdown_table(&self, noun: &str, rows: &[Row]) -> String {
        let heading = |column: &Column| {
            let marks = String::from_iter(column.gaps().iter().map(|(mark, _)| format!(", **{mark}**")));
            literal(&format!("{}, {}", column.title(), column.conditions())) + &marks
        };
        let mut text = row(noun.into(), self.columns.iter().map(heading));
        text += &row("---".into(), self.columns.iter().map(|_| "---".into()));
        for Row { topic, tallies } in rows {
            let cell = |tally: &Tally| {
                Vec::from_iter([label(tally.state())].into_iter().chain(tally.share())).join(" ")
            };
            let is_plain =
                |id: &str| id.chars().all(|letter| letter.is_ascii_alphanumeric() || ".-".contains(letter));
            let title = match topic {
                Topic::Rule(id) if is_plain(id) => format!("`{id}`"),
                _ => literal(topic.title()),
            };
            text += &row(title, tallies.iter().map(cell));
        }
        text
    }
}

fn known_bugs(column: &Column) -> String {
    let mut text = format!("\nKnown bugs of {}:\n\n", literal(&column.title()));
    for (_, bug, cases) in column.bugs() {
        text += &format!("- **{}**, in {}\n", literal(bug.heading().trim()), counted(cases.len(), "case"));
        text.extend(bug.facts().map(|(label, fact)| format!("  - {label}: {}\n", literal(fact))));
    }
    text
}
