//! Text from an engine or a baseline, made fit for a page.

use logitmus_suite::show::printable;
use maud::{Markup, html};

/// Text in which backquotes mark code, as in a baseline.
pub(super) fn prose(text: &str) -> Markup {
    let text = printable(text);
    let is_paired = text.matches('`').count().is_multiple_of(2);
    html! {
        @if is_paired {
            @for (index, part) in text.split('`').enumerate() {
                @if index % 2 == 1 { code { (part) } } @else { (part) }
            }
        } @else { (text) }
    }
}

/// With a sign that it was cut.
pub(super) fn shortened(text: &str, longest: usize) -> String {
    let kept = text.chars().take(longest).chain(text.chars().nth(longest).map(|_| '…'));
    printable(&String::from_iter(kept))
}

/// A log without the folders of the machine that ran it or built it.
pub(super) fn without_folders(log: &str) -> String {
    let ends_a_path = |letter: char| letter.is_whitespace() || "\"'`()[]<>=,:;".contains(letter);
    log.split_inclusive(ends_a_path).map(file_alone).collect()
}

fn file_alone(word: &str) -> String {
    // An endpoint, or what follows the scheme of a URL, names no folder.
    let is_a_path = word.starts_with('/') && !word.starts_with("/v1/") && !word.starts_with("//");
    let in_a_package = word.rsplit_once("-packages/").filter(|_| !word.starts_with("//"));
    let in_a_folder =
        word.rsplit_once('/').filter(|(folder, _)| is_a_path && folder.matches('/').count() > 1);
    in_a_package.or(in_a_folder).map_or_else(|| word.into(), |(_, file)| format!("…/{file}"))
}
