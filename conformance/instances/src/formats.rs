//! The everyday spelling of each standard format. Engines approximate formats by patterns, and differ on
//! the rest: leap seconds, quoted mailboxes, lower-case `t`.

pub(crate) struct Format {
    /// A pattern for the whole string, to which the validator adds ranges such as the days of a month.
    pub(crate) everyday: String,
    pub(crate) examples: [&'static str; 2],
}

const DATE: &str = "[12][0-9]{3}-[0-9]{2}-[0-9]{2}";
const TIME: &str = r"[0-9]{2}:[0-9]{2}:[0-5][0-9](\.[0-9]{3})?(Z|[+-](0[0-9]|1[0-2]):[03]0)";
const HOST: &str = r"[a-z][a-z0-9]{0,19}(\.[a-z]{2,20}){1,3}";
const PATH: &str = "(/[a-z0-9]+)";

/// `None` if no draft defines the format, which makes it a mere annotation.
pub(crate) fn format(name: &str) -> Option<Format> {
    let (everyday, examples) = match name {
        "date" => (DATE.into(), ["2024-01-15", "1999-12-31"]),
        "time" => (TIME.into(), ["10:30:00Z", "23:59:59+02:00"]),
        "date-time" => (format!("{DATE}T{TIME}"), ["2024-01-15T10:30:00Z", "1999-12-31T23:59:59+02:00"]),
        "duration" => ("P([0-9]{1,3}[YMD]|T[0-9]{1,3}[HMS])".into(), ["P1D", "PT30M"]),
        "email" | "idn-email" => {
            (format!("[a-z][a-z0-9]{{0,19}}@{HOST}"), ["a@example.com", "b2@example.org"])
        }
        "hostname" | "idn-hostname" => (HOST.into(), ["example.com", "www.example.org"]),
        "ipv4" => ("[0-9.]+".into(), ["192.0.2.1", "203.0.113.255"]),
        "ipv6" => {
            ("([0-9a-f]{1,4}:){7}[0-9a-f]{1,4}".into(), ["2001:db8:0:0:0:0:0:1", "2001:db8:1:2:3:4:5:f"])
        }
        "uuid" => (
            "[0-9a-f-]{14}[1-5][0-9a-f]{3}-[89ab][0-9a-f-]{16}".into(),
            ["0a1b2c3d-4e5f-4a6b-8c7d-9e0f1a2b3c4d", "ffffffff-0000-4000-a000-000000000001"],
        ),
        "uri" | "iri" | "uri-template" => {
            (format!("https?://{HOST}{PATH}*"), ["https://example.com", "http://example.org/a"])
        }
        "uri-reference" | "iri-reference" | "json-pointer" => (format!("{PATH}+"), ["/a", "/a/0"]),
        "relative-json-pointer" => (format!("[0-9]{PATH}*"), ["0", "1/a"]),
        "regex" => ("[a-z0-9]+".into(), ["a", "b2"]),
        _ => return None,
    };
    Some(Format { everyday, examples })
}
