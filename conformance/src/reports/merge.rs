//! Joins shards into the report that one run would have given.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, bail, ensure};
use logitmus_suite::report::{Report, Shard};

/// Refuses all but each part of one run, once. One report of a whole run is its only part.
pub(crate) fn join(parts: Vec<(&Path, Report)>) -> anyhow::Result<Report> {
    let (first_path, first) = parts.first().context("there are no reports")?;
    let mut paths = BTreeMap::new();
    for (path, part) in &parts {
        let name = path.display();
        ensure!(!part.interrupted, "{name} is of a run that was interrupted, or stopped by --fail-fast");
        let Some(shard) = &part.shard else {
            ensure!(parts.len() == 1, "{name} is of a whole run, not of a shard");
            continue;
        };
        if let Some(what) = mismatch(first, part) {
            bail!("{} and {name} are not of one run: they differ in {what}", first_path.display());
        }
        if let Some(other) = paths.insert(shard.index, path) {
            bail!("{} and {name} are both shard {}/{}", other.display(), shard.index, shard.count);
        }
    }
    let shard = first.shard.clone();
    if let Some(Shard { count, .. }) = shard
        && let Some(missing) = (1..=count).find(|index| !paths.contains_key(index))
    {
        bail!("shard {missing}/{count} is missing");
    }

    let mut whole = Report { shard: None, objections: Vec::new(), cases: Vec::new(), ..first.clone() };
    whole.cases = parts.into_iter().flat_map(|(_, part)| part.cases).collect();
    whole.settle();
    let selection = Shard::digest(whole.cases.iter().map(|case| case.id.as_str()));
    ensure!(
        shard.is_none_or(|shard| shard.selection == selection),
        "the shards do not hold each case of their run exactly once"
    );
    Ok(whole)
}

fn mismatch(left: &Report, right: &Report) -> Option<&'static str> {
    let (left_shard, right_shard) = (left.shard.as_ref()?, right.shard.as_ref()?);
    let agreements = [
        ("the version of logitmus", left.suite.version == right.suite.version),
        ("the suite's cases", left.suite.corpus == right.suite.corpus),
        ("the engine or its version", left.greeting.engine == right.greeting.engine),
        ("the profile", left.judged_under == right.judged_under),
        ("the engine's handshake", left.greeting == right.greeting),
        ("the number of shards", left_shard.count == right_shard.count),
        ("--filter or --scale", left_shard.selection == right_shard.selection),
    ];
    agreements.into_iter().find(|(_, agrees)| !agrees).map(|(what, _)| what)
}
