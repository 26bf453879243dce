//! The anchors of the page. They are made of names, so a link still works when an engine is added.

use super::Topic;
use crate::reports::causes::Cause;

/// Text that needs no escaping in a URL. Different texts stay different.
fn safe(text: &str) -> String {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-._/".contains(&byte);
    text.bytes().map(|it| if is_plain(it) { char::from(it).into() } else { format!("~{it:02x}") }).collect()
}

/// A name as a short word.
pub(super) fn slug(name: &str) -> String {
    const LONGEST: usize = 60;
    let words = name.split(|letter: char| !letter.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    Vec::from_iter(words).join("-").to_ascii_lowercase().chars().take(LONGEST).collect()
}

/// An engine's cell; or with no `engine`, the row.
pub(super) fn of_topic(engine: &str, topic: Topic) -> String {
    match topic {
        Topic::Feature(feature) => format!("{engine}/feature/{}", feature.id),
        Topic::Rule(id) => format!("{engine}/rule/{}", safe(id)),
    }
}

pub(super) fn of_cause(engine: &str, cause: Cause) -> String {
    match cause {
        Cause::Bug(id) => format!("{engine}/bug/{}", safe(id)),
        Cause::Rule(id) => format!("{engine}/unexplained/{}", safe(id)),
        Cause::Error => format!("{engine}/errors"),
    }
}

pub(super) fn of_case(engine: &str, id: &str) -> String {
    format!("{engine}/case/{}", safe(id))
}
