//! The command that a report keeps. Reports get published, so it must hold no secret and no path of this machine.

use std::env;
use std::path::Path;

/// The words of `--report-command`.
#[derive(Clone)]
pub(crate) struct Stated(pub Vec<String>);

pub(crate) fn stated(text: &str) -> Result<Stated, String> {
    let words = shlex::split(text).filter(|words| words.first().is_some_and(|program| program != "--"));
    words.map(Stated).ok_or_else(|| "expected a command, such as 'logitmus run -- python adapter.py'".into())
}

/// The command of this run, if it is sure to be harmless: it has no URL, each path is inside the working folder,
/// and an adapter is given nothing but files and `-m MODULE`.
pub(crate) fn harmless(words: &[String]) -> Option<Vec<String>> {
    let here = env::current_dir().ok().filter(|here| here.parent().is_some())?;
    let relative = |word: &String| match Path::new(word) {
        path if path.is_absolute() => Some(format!("./{}", path.strip_prefix(&here).ok()?.to_str()?)),
        _ => Some(word.clone()),
    };
    let words: Vec<String> = words.iter().map(relative).collect::<Option<_>>()?;
    let (own, adapter) = words.split_at(words.iter().position(|word| word == "--").unwrap_or(words.len()));
    let is_plain = |pair: &[String]| pair.iter().any(|word| word == "-m") || Path::new(&pair[1]).is_file();
    let has_plain_arguments = adapter.windows(2).skip(1).all(is_plain);
    (has_plain_arguments && own.iter().all(|word| word != "--url")).then_some(words)
}
