//! Finds the line of a field, by reading up to it and failing there: only serde_json's errors have lines.

use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};

use super::Step;
use super::text::without_mark;

/// The line on which the value at the end of `steps` starts.
pub(crate) fn line_of(text: &str, steps: &[Step]) -> Option<usize> {
    let mut reader = serde_json::Deserializer::from_str(without_mark(text));
    Seek(steps).deserialize(&mut reader).err().map(|error| error.line())
}

struct Seek<'a>(&'a [Step]);

impl<'de> DeserializeSeed<'de> for Seek<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, reader: D) -> Result<(), D::Error> {
        // Asked for a Boolean, the reader fails without entering a list or an object.
        if self.0.is_empty() { reader.deserialize_bool(self) } else { reader.deserialize_any(self) }
    }
}

impl<'de> Visitor<'de> for Seek<'_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("the way to a field")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        let [Step::Index(index), rest @ ..] = self.0 else { return Ok(()) };
        for _ in 0..*index {
            items.next_element::<IgnoredAny>()?;
        }
        items.next_element_seed(Seek(rest)).map(drop)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
        let [Step::Key(wanted), rest @ ..] = self.0 else { return Ok(()) };
        while fields.next_key::<String>()?.is_some_and(|key| key != *wanted) {
            fields.next_value::<IgnoredAny>()?;
        }
        fields.next_value_seed(Seek(rest))
    }
}
