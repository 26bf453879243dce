//! The formats that are enforced, as patterns after the grammars of their RFCs.

use super::automaton::Automaton;
use super::document::Draft;
use super::{Result, Steps};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Format {
    Date,
    Time,
    DateTime,
    Duration,
    Email,
    /// From draft 7 on, a label with `--` in its third and fourth places must be valid Punycode.
    Hostname {
        has_punycode: bool,
    },
    Ipv4,
    Ipv6,
    Uuid,
    Uri {
        is_international: bool,
        may_be_relative: bool,
    },
    UriTemplate,
    Pointer,
    RelativePointer,
}

const DATE: &str = "(?x:
    [0-9]{4}-((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8]) | (0[13-9]|1[0-2])-(29|30) | (0[13578]|1[02])-31)
    | ([0-9]{2}(0[48]|[2468][048]|[13579][26]) | ([02468][048]|[13579][26])00)-02-29)";
const TIME: &str = r"(?x:
    ([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9](\.[0-9]+)? ([Zz] | [+-]([01][0-9]|2[0-3]):[0-5][0-9])
    | 23:59:60(\.[0-9]+)? ([Zz] | [+-]00:00))";
const LABEL: &str = "[A-Za-z0-9]([A-Za-z0-9-]{0,61}[A-Za-z0-9])?";
const RESERVED_LABEL: &str = r"([^.@]*[.@])*[^.@]{2}--[^@]*";
const ATOM: &str = "[A-Za-z0-9!#$%&'*+/=?^_`{|}~-]+";
const OCTET: &str = "(25[0-5]|2[0-4][0-9]|1[0-9]{2}|[1-9]?[0-9])";
const HEX: &str = "[0-9A-Fa-f]";
const POINTER: &str = "(/([^~/]|~[01])*)*";

impl Format {
    /// The format, and whether its automaton has every valid string. `None` if no draft defines it.
    ///
    /// A format of a later draft is enforced too, as some validators do.
    pub(super) fn named(name: &str, draft: Draft) -> Option<(Self, bool)> {
        let uri = |is_international, may_be_relative| Self::Uri { is_international, may_be_relative };
        let (format, since) = match name {
            "date" => (Self::Date, Draft::V4),
            "time" => (Self::Time, Draft::V4),
            "date-time" => (Self::DateTime, Draft::V4),
            "duration" => (Self::Duration, Draft::V2019),
            "email" => (Self::Email, Draft::V4),
            "hostname" => (Self::Hostname { has_punycode: draft >= Draft::V7 }, Draft::V4),
            "ipv4" => (Self::Ipv4, Draft::V4),
            "ipv6" => (Self::Ipv6, Draft::V4),
            "uuid" => (Self::Uuid, Draft::V2019),
            "uri" => (uri(false, false), Draft::V4),
            "uri-reference" => (uri(false, true), Draft::V6),
            "iri" => (uri(true, false), Draft::V7),
            "iri-reference" => (uri(true, true), Draft::V7),
            "uri-template" => (Self::UriTemplate, Draft::V6),
            "json-pointer" => (Self::Pointer, Draft::V6),
            "relative-json-pointer" => (Self::RelativePointer, Draft::V7),
            _ => return None,
        };
        let lacks_rare_forms = matches!(
            format,
            Self::Time | Self::DateTime | Self::Email | Self::Hostname { has_punycode: true }
        );
        Some((format, draft >= since && !lacks_rare_forms))
    }

    pub(super) fn automaton(self, steps: &Steps) -> Result<Automaton> {
        let pattern = |pattern: &str| Automaton::of_pattern(pattern, steps);
        let mut strings = pattern(&self.pattern())?;
        if matches!(self, Self::Email | Self::Hostname { has_punycode: true }) {
            strings = strings.filter(&pattern(RESERVED_LABEL)?, false, steps)?;
        }
        match self {
            Self::Email => strings.filter(&pattern("[!-?A-~]{1,64}@.*")?, true, steps)?.filter(
                &Automaton::of_length(0, 254, steps)?,
                true,
                steps,
            ),
            Self::Hostname { .. } => strings.filter(&Automaton::of_length(0, 253, steps)?, true, steps),
            _ => Ok(strings),
        }
    }

    fn pattern(self) -> String {
        match self {
            Self::Date => DATE.into(),
            Self::Time => TIME.into(),
            Self::DateTime => format!("{DATE}[Tt]{TIME}"),
            Self::Duration => {
                let (time, date) = ("T(nH(nM(nS)?)?|nM(nS)?|nS)", "(nY(nM(nD)?)?|nM(nD)?|nD)");
                format!("P({date}({time})?|{time}|nW)").replace('n', "[0-9]+")
            }
            Self::Email => format!(r"{ATOM}(\.{ATOM})*@{LABEL}(\.{LABEL})*"),
            Self::Hostname { .. } => format!(r"{LABEL}(\.{LABEL})*"),
            Self::Ipv4 => format!(r"{OCTET}(\.{OCTET}){{3}}"),
            Self::Ipv6 => ipv6(),
            Self::Uuid => format!("{HEX}{{8}}(-{HEX}{{4}}){{3}}-{HEX}{{12}}"),
            Self::Uri { is_international, may_be_relative } => uri(is_international, may_be_relative),
            Self::UriTemplate => {
                let name = format!("([A-Za-z0-9_]|%{HEX}{{2}})+");
                let variable = format!(r"{name}(\.{name})*(:[1-9][0-9]{{0,3}}|\*)?");
                let literal = r#"[^\x00-\x20"<>%\\^`{|}\x7F]"#;
                format!(r"({literal}|%{HEX}{{2}}|\{{[+#./;?&=,!@|]?{variable}(,{variable})*\}})*")
            }
            Self::Pointer => POINTER.into(),
            Self::RelativePointer => format!("(0|[1-9][0-9]*)(#|{POINTER})"),
        }
    }
}

fn ipv6() -> String {
    let group = format!("{HEX}{{1,4}}");
    let last_two = format!("({group}:{group}|{})", Format::Ipv4.pattern());
    let mut forms = vec![format!("({group}:){{6}}{last_two}")];
    for after in 0..=7 {
        let head =
            if after == 7 { String::new() } else { format!("(({group}:){{0,{}}}{group})?", 6 - after) };
        forms.push(match after {
            0 => format!("{head}::"),
            1 => format!("{head}::{group}"),
            _ => format!("{head}::({group}:){{{}}}{last_two}", after - 2),
        });
    }
    format!("({})", forms.join("|"))
}

fn uri(is_international: bool, may_be_relative: bool) -> String {
    const PLAIN: &str = r"A-Za-z0-9._~!$&'()*+,;=\-";
    let (mut wide, mut private) = (String::new(), "");
    if is_international {
        wide.push_str(r"\xA0-\x{D7FF}\x{F900}-\x{FDCF}\x{FDF0}-\x{FFEF}\x{E1000}-\x{EFFFD}");
        wide.extend((1..=13).map(|plane| format!(r"\x{{{plane:X}0000}}-\x{{{plane:X}FFFD}}")));
        private = r"\x{E000}-\x{F8FF}\x{F0000}-\x{FFFFD}\x{100000}-\x{10FFFD}";
    }
    let with = |more: &str| format!("([{PLAIN}{wide}{more}]|%{HEX}{{2}})");
    let host = format!(r"(\[({}|[Vv]{HEX}+\.[{PLAIN}:]+)\]|{}*)", ipv6(), with(""));
    let segments = format!("(/{}*)?", with(":@/"));
    let authority = format!("//({}*@)?{host}(:[0-9]*)?{segments}", with(":"));
    let rooted = format!("{authority}|/({}+{segments})?|", with(":@"));
    let mut start = format!("[A-Za-z][A-Za-z0-9+.-]*:({rooted}|{}+{segments})", with(":@"));
    if may_be_relative {
        start = format!("{start}|{rooted}|{}+{segments}", with("@"));
    }
    format!(r"({start})(\?{}*)?(#{}*)?", with(&format!(":@/?{private}")), with(":@/?"))
}
