//! Holds the JSON Schema compiler to the `jsonschema` crate, on seeded random schemas, numbers and formats.

use jsonschema::Validator;
use logitmus_text::{Grammar, Recogniser};
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::{Map, Value, json};

use crate::{Verdict, verdict};

const KEYS: [&str; 4] = ["a", "b", "ab", "\""];
const STRINGS: [&str; 8] = ["", "a", "b", "ab", "ba", "aab", "é\n", "2024-02-29"];
const PATTERNS: [&str; 6] = ["^a", "b$", "a|é", "^[ab]*$", "^.$", r"\W"];
const NUMBERS: [f64; 9] = [-2.0, -0.5, 0.0, 0.25, 1.0, 1.5, 2.0, 3.0, 12.0];
const TYPES: [&str; 7] = ["null", "boolean", "integer", "number", "string", "array", "object"];
const DRAFTS: [&str; 5] = ["draft-04", "draft-06", "draft-07", "draft/2019-09", "draft/2020-12"];

pub(crate) fn validator(schema: &Value) -> Validator {
    jsonschema::options()
        .offline()
        .should_validate_formats(true)
        .build(schema)
        .unwrap_or_else(|it| panic!("{schema}: {it}"))
}

struct Random {
    source: ChaCha8Rng,
    /// An index into `DRAFTS`.
    draft: usize,
}

impl Random {
    fn new(seed: u64) -> Self {
        Self { source: ChaCha8Rng::seed_from_u64(seed), draft: seed as usize % DRAFTS.len() }
    }

    fn below(&mut self, end: usize) -> usize {
        self.source.random_range(0..end)
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        *choices.choose(&mut self.source).unwrap()
    }

    /// From one to `most` distinct choices.
    fn some(&mut self, choices: &[&'static str], most: usize) -> Vec<&'static str> {
        let count = 1 + self.below(most);
        choices.choose_multiple(&mut self.source, count).copied().collect()
    }

    fn number(&mut self) -> Value {
        let number = self.pick(&NUMBERS);
        if number.fract() == 0.0 && self.below(4) > 0 { json!(number as i64) } else { json!(number) }
    }

    fn value(&mut self, depth: usize) -> Value {
        match self.below(if depth == 0 { 5 } else { 11 }) {
            0 => json!(self.pick(&[None, Some(true), Some(false)])),
            1 | 2 => self.number(),
            3 | 4 => json!(self.pick(&STRINGS)),
            5 | 6 => (0..self.below(4)).map(|_| self.value(depth - 1)).collect(),
            _ => (0..self.below(4)).map(|_| (self.pick(&KEYS), self.value(depth - 1))).collect(),
        }
    }

    fn schema(&mut self, depth: usize) -> Value {
        if self.draft > 0 && self.below(12) == 0 {
            return json!(self.below(2) == 0);
        }
        // The keywords of one subschema mostly concern one type, so that they meet.
        let theme = self.below(4);
        (0..=self.below(3)).flat_map(|_| self.keyword(theme, depth)).collect()
    }

    fn schemas(&mut self, depth: usize) -> Value {
        (0..=self.below(3)).map(|_| self.schema(depth)).collect()
    }

    /// For a value inside another, where a reference makes no endless loop.
    fn inner(&mut self, depth: usize) -> Value {
        match self.below(8) {
            0 => json!({"$ref": self.pick(&["#", "#/definitions/d"]), "maxLength": 1}),
            _ => self.schema(depth),
        }
    }

    fn table(&mut self, keys: &[&'static str], depth: usize) -> Value {
        self.some(keys, 2).into_iter().map(|key| (key, self.inner(depth))).collect()
    }

    fn keyword(&mut self, theme: usize, depth: usize) -> Vec<(&'static str, Value)> {
        const GENERAL: [&str; 9] = ["type", "type", "enum", "const", "allOf", "anyOf", "oneOf", "not", "if"];
        const THEMES: [&str; 4] = [
            "minimum maximum exclusiveMinimum exclusiveMaximum multipleOf minLength maxLength pattern format",
            "minItems maxItems items prefixItems additionalItems contains unevaluatedItems",
            "required properties properties additionalProperties patternProperties",
            "required minProperties maxProperties properties propertyNames dependencies dependentRequired \
             dependentSchemas unevaluatedProperties",
        ];
        let themed = Vec::from_iter(THEMES[theme].split(' '));
        let name = if self.below(5) < 2 { self.pick(&GENERAL) } else { self.pick(&themed) };
        let argument = match (name, depth.checked_sub(1)) {
            ("type", _) => json!(self.some(&TYPES, 3)),
            ("enum", _) => json!([self.value(1), "aab!"]),
            ("const", _) => self.value(2),
            ("exclusiveMinimum", _) if self.draft == 0 => {
                return vec![(name, json!(true)), ("minimum", self.number())];
            }
            ("exclusiveMaximum", _) if self.draft == 0 => {
                return vec![(name, json!(true)), ("maximum", self.number())];
            }
            ("minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum", _) => self.number(),
            ("multipleOf", _) => json!(self.pick(&[0.5, 1.0, 1.5, 2.0])),
            _ if name.starts_with("min") || name.starts_with("max") => json!(self.below(3)),
            ("pattern", _) => json!(self.pick(&PATTERNS)),
            ("format", _) => json!("date"),
            ("required", _) => json!(self.some(&KEYS, 2)),
            ("dependencies" | "dependentRequired", _) => json!({self.pick(&KEYS): self.some(&KEYS, 2)}),
            (_, None) => return Vec::new(),
            ("allOf" | "anyOf" | "oneOf" | "prefixItems", Some(depth)) => self.schemas(depth),
            ("items", Some(depth)) if self.draft < 4 && self.below(2) == 0 => self.schemas(depth),
            ("if", Some(depth)) => return [name, "then", "else"].map(|it| (it, self.schema(depth))).into(),
            ("not", Some(depth)) => self.schema(depth),
            ("dependentSchemas", Some(depth)) => json!({self.pick(&KEYS): self.schema(depth)}),
            ("properties", Some(depth)) => self.table(&KEYS, depth),
            ("patternProperties", Some(depth)) => self.table(&PATTERNS, depth),
            ("additionalProperties", _) if self.below(2) == 0 => json!(false),
            (_, Some(depth)) => self.inner(depth),
        };
        vec![(name, argument)]
    }

    fn document(&mut self) -> Value {
        let mut keywords = Map::new();
        let scheme = if self.draft < 3 { "http" } else { "https" };
        keywords.insert(
            "$schema".into(),
            json!(format!("{scheme}://json-schema.org/{}/schema", DRAFTS[self.draft])),
        );
        keywords.insert("definitions".into(), json!({"d": self.schema(1)}));
        for _ in 0..2 {
            keywords.extend(self.schema(2).as_object().cloned().unwrap_or_default());
        }
        keywords.into()
    }

    /// A member that is reached by random allowed bytes, those of `favourites` more often, unless it grows too long.
    fn walk(&mut self, grammar: &Grammar, favourites: &[u8]) -> Option<Vec<u8>> {
        let (mut state, mut text) = (grammar.start()?, Vec::new());
        let mut bytes = Vec::from_iter(0..=u8::MAX);
        bytes.shuffle(&mut self.source);
        while text.len() < 120 {
            let closers = if text.len() > 40 { &b"\"]}"[..] } else { &[] };
            let likely = Vec::from_iter((0..12).map(|_| self.pick(favourites)));
            bytes.rotate_left(self.below(256));
            let mut candidates = closers.iter().chain(&likely).chain(&bytes);
            let next = candidates.find_map(|&byte| Some((byte, grammar.step(&state, byte)?)));
            if grammar.is_match(&state) && (next.is_none() || self.below(12) == 0) {
                return Some(text);
            }
            let (byte, next) = next.unwrap_or_else(|| panic!("a dead end after {}", text.escape_ascii()));
            text.push(byte);
            state = next;
        }
        None
    }
}

/// The compact spellings of a value, in every order of its keys.
fn spellings(value: &Value) -> Vec<String> {
    let joined = |heads: Vec<String>, tails: Vec<String>| {
        let join = |head: &str, tail: &str| {
            format!("{}{head}{}{}", &tail[..1], if tail.len() > 2 { "," } else { "" }, &tail[1..])
        };
        Vec::from_iter(heads.iter().flat_map(|head| tails.iter().map(|tail| join(head, tail))))
    };
    match value {
        Value::Array(items) if !items.is_empty() => {
            joined(spellings(&items[0]), spellings(&json!(items[1..])))
        }
        Value::Object(members) if !members.is_empty() => {
            Vec::from_iter(members.iter().flat_map(|(key, member)| {
                let rest = members.clone().into_iter().filter(|(other, _)| other != key).collect();
                joined(
                    spellings(member).iter().map(|it| format!("{}:{it}", json!(key))).collect(),
                    spellings(&rest),
                )
            }))
        }
        _ => vec![value.to_string()],
    }
}

/// Compares the two on the values and on some walks. Gives how many values are valid, and how many walks ended.
fn compare(
    schema: &Value,
    grammar: &Grammar,
    values: &[Value],
    random: &mut Random,
    favourites: &[u8],
) -> [usize; 2] {
    let validator = validator(schema);
    for value in values {
        let is_accepted = spellings(value).iter().any(|text| verdict(grammar, text) == Verdict::Member);
        assert_eq!(is_accepted, validator.is_valid(value), "{schema} on {value}");
    }
    let texts = Vec::from_iter((0..20).filter_map(|_| random.walk(grammar, favourites)));
    for text in &texts {
        let is_valid = serde_json::from_slice(text).is_ok_and(|value: Value| validator.is_valid(&value));
        assert!(is_valid, "{schema} accepts {}", String::from_utf8_lossy(text));
    }
    [values.iter().filter(|value| validator.is_valid(value)).count(), texts.len()]
}

/// `SCHEMA_SEEDS` asks for a longer run.
fn seeds(usual: u64) -> u64 {
    std::env::var("SCHEMA_SEEDS").map_or(usual, |count| count.parse().unwrap())
}

#[test]
fn random_schemas_agree_with_the_validator() {
    let (mut compiled, mut valid, mut walks) = (0, 0, 0);
    for seed in 0..seeds(300) {
        let mut random = Random::new(seed);
        let schema = random.document();
        let grammar = match Grammar::from_json_schema(&schema) {
            Err(error) if error.is_unsupported() || error.is_over_limit() => continue,
            other => other.unwrap(),
        };
        let values = Vec::from_iter((0..60).map(|index| random.value(1 + index % 2)));
        let counts = compare(&schema, &grammar, &values, &mut random, b"{{{[[]}\"\"\"\",,:aabb0123.-nt\\");
        (compiled, valid, walks) = (compiled + 1, valid + counts[0], walks + counts[1]);
    }
    println!("{compiled} schemas, {valid} valid values, {walks} walks");
    assert!(compiled > seeds(300) as usize * 3 / 4 && walks > compiled * 10);
    assert!((compiled * 15..compiled * 45).contains(&valid));
}

#[test]
fn bounds_agree_with_the_validator_at_every_magnitude() {
    for seed in 0..seeds(40) {
        let mut random = Random::new(seed);
        let mut bound = || match random.below(4) {
            0 => json!(random.source.random::<i64>() >> random.below(64)),
            1 => json!(random.pick(&[0.0, 0.1, -1e-7, 1e16, 1e-5, 5e-324, 1e300, 18446744073709551616.0])),
            2 => json!(random.source.random_range(-9.0..9.0) * 10_f64.powi(random.below(600) as i32 - 300)),
            _ => json!(random.below(2000) as f64 / 100.0 - 10.0),
        };
        let mut bounds = [bound(), bound()];
        bounds.sort_by(|one, other| one.as_f64().partial_cmp(&other.as_f64()).unwrap());
        let schema = json!({
            "type": random.pick(&["number", "number", "integer"]),
            random.pick(&["minimum", "exclusiveMinimum"]): bounds[0],
            random.pick(&["maximum", "exclusiveMaximum"]): bounds[1],
        });
        let mut values = vec![json!(0), json!(-0.0), json!(u64::MAX), json!(i64::MIN), json!(f64::MAX)];
        let mut favourites = b"0099.e-".to_vec();
        for bound in &bounds {
            let float = bound.as_f64().unwrap();
            let near = [
                float,
                float.next_up(),
                float.next_down(),
                -float,
                float * 10.0,
                float / 10.0,
                float.round(),
            ];
            values.extend(near.map(Value::from));
            values.extend(
                [-1, 0, 1].map(|step| json!(bound.as_i64().unwrap_or(float as i64).saturating_add(step))),
            );
            favourites.extend(bound.to_string().bytes());
        }
        compare(&schema, &Grammar::from_json_schema(&schema).unwrap(), &values, &mut random, &favourites);
    }
}

#[test]
fn formats_agree_with_the_validator_near_valid_strings() {
    let long_host = ["a".repeat(63), "b".repeat(63), "c".repeat(63), "d".repeat(61)].join(".");
    let long_mailbox = format!("{}@{}", "a".repeat(64), &long_host[64..]);
    let formats: [(&str, &[&str]); 16] = [
        ("date", &["2000-02-29", "1900-02-28", "2023-12-31", "2024-04-30"]),
        ("time", &["23:59:59.5+02:00", "00:00:00z"]),
        ("date-time", &["1999-12-31T23:59:59Z", "2024-02-29t10:30:00-11:30"]),
        ("duration", &["P1Y2M3DT4H5M6S", "P2W", "PT30M"]),
        ("email", &["a.b+c@example.com", "x@y", &long_mailbox]),
        ("hostname", &["a-b.example.com", "1", &long_host]),
        ("ipv4", &["192.0.2.255", "0.10.199.249"]),
        ("ipv6", &["::", "1:2:3:4:5:6:7::", "::ffff:192.0.2.1", "2001:db8:0:0:0:0:A:1", "1::3:4:5:6:7:8"]),
        ("uuid", &["0a1b2c3d-4e5f-4a6b-8c7d-9E0F1A2B3C4D"]),
        ("uri", &["https://u:p@example.com:80/a%20b?c=d#e", "urn:a:b", "a://[::1]/", "a://[v1.x]", "a:/b"]),
        ("uri-reference", &["", "//a/b", "../a:b?c", "a:b#c"]),
        ("iri", &["https://é.example/😀?\u{E000}#é"]),
        ("iri-reference", &["é/a?b", "//é"]),
        ("uri-template", &["/a%20{b}/{+c.d:12,e*}é"]),
        ("json-pointer", &["", "/a~0/~1é/"]),
        ("relative-json-pointer", &["0#", "10/a~0"]),
    ];
    let mut random = Random::new(0);
    for (format, examples) in formats {
        let schema = json!({"type": "string", "format": format});
        let mut values = Vec::from_iter(examples.iter().map(|example| json!(example)));
        assert!(values.iter().all(|value| validator(&schema).is_valid(value)), "{format}");
        let alphabet = Vec::from_iter(
            examples.concat().chars().filter(|it| !it.is_lowercase()).chain("a019-.:% é".chars()),
        );
        for _ in 0..seeds(150) {
            let mut text = Vec::from_iter(random.pick(examples).chars());
            let at = random.below(text.len() + 1);
            let end = text.len().min(at + random.below(2));
            text.splice(at..end, (random.below(4) > 0).then(|| random.pick(&alphabet)));
            values.push(json!(String::from_iter(text)));
        }
        // Our limit on the length of an address is the RFC's, which is below the validator's.
        values.retain(|value| format != "email" || value.as_str().unwrap().len() <= 254);
        let grammar = Grammar::from_json_schema(&schema).unwrap();
        let [valid, walks] = compare(
            &schema,
            &grammar,
            &values,
            &mut random,
            examples[0].as_bytes().iter().chain(b"\"a").copied().collect::<Vec<_>>().as_slice(),
        );
        assert!(valid < values.len() && walks > 0, "{format}");
    }
}
