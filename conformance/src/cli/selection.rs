//! Which cases a command works on.

use std::path::PathBuf;

use anyhow::{Context, bail, ensure};
use logitmus_fixtures::{Case, is_in_server_area};
use logitmus_suite::report::Shard;
use wildmatch::WildMatch;

#[derive(clap::Args)]
pub(crate) struct Corpus {
    /// Read the cases from this folder or file, instead of the suite's own
    #[arg(long, value_name = "PATH")]
    pub fixtures: Option<PathBuf>,
}

impl Corpus {
    /// Without the cases for servers, unless a folder has no others.
    pub(crate) fn load(&self) -> anyhow::Result<Vec<Case>> {
        let Some(folder) = &self.fixtures else { return Ok(logitmus_fixtures::embedded()?) };
        let mut cases = logitmus_fixtures::from_folder(folder)?;
        ensure!(!cases.is_empty(), "{} holds no cases", folder.display());
        if cases.iter().any(|case| case.http.is_none()) {
            cases.retain(|case| case.http.is_none());
        }
        Ok(cases)
    }

    pub(crate) fn load_for_servers(&self) -> anyhow::Result<Vec<Case>> {
        let Some(folder) = &self.fixtures else { return Ok(logitmus_fixtures::for_servers()?) };
        let mut cases = logitmus_fixtures::from_folder(folder)?;
        cases.retain(|case| case.http.is_some());
        let what = "which has `http`, or an id that starts with server/";
        ensure!(!cases.is_empty(), "{} holds no case for a server, {what}", folder.display());
        Ok(cases)
    }
}

#[derive(clap::Args)]
pub(crate) struct Selection {
    /// Take only cases whose id matches, such as 'beam/*'; may be repeated
    #[arg(long, value_name = "GLOB")]
    pub filter: Vec<String>,
    #[command(flatten)]
    pub corpus: Corpus,
    /// Make the cases from this JSON Schema, or from each .json file in this folder
    #[arg(long, value_name = "PATH", conflicts_with = "fixtures")]
    schemas: Option<PathBuf>,
    /// Add the very large cases, which are slow
    #[arg(long)]
    pub scale: bool,
    /// Split the cases into N shards, and take the Ith; `logitmus merge` joins the reports
    #[arg(long, value_name = "I/N", value_parser = shard)]
    pub shard: Option<(usize, usize)>,
    /// Leave out the selected cases before this one
    #[arg(long, value_name = "ID")]
    from: Option<String>,
    /// Leave out the selected cases after this one
    #[arg(long, value_name = "ID")]
    until: Option<String>,
}

fn shard(text: &str) -> Result<(usize, usize), String> {
    let numbers = text.split_once('/').and_then(|(index, count)| index.parse().ok().zip(count.parse().ok()));
    numbers
        .filter(|(index, count)| (1..=*count).contains(index))
        .ok_or_else(|| "expected I/N with I from 1 to N, such as 2/4".into())
}

impl Selection {
    /// The corpus. A filter can ask for that of servers where there is none.
    pub(crate) fn load(&self, is_for_a_server: bool) -> anyhow::Result<Vec<Case>> {
        if let Some(path) = &self.schemas {
            return super::instances::cases(path, is_for_a_server);
        }
        match is_for_a_server || self.filter.iter().any(|glob| is_in_server_area(glob)) {
            true => self.corpus.load_for_servers(),
            false => self.corpus.load(),
        }
    }

    /// Cases are dealt out in turn, so that slow families are spread. Only a shard can be empty.
    pub(crate) fn of<'a>(&self, corpus: &'a [Case]) -> anyhow::Result<Vec<&'a Case>> {
        let (index, count) = self.shard.unwrap_or((1, 1));
        let cases = Vec::from_iter(self.of_all_shards(corpus)?.into_iter().skip(index - 1).step_by(count));
        let place = |id: &String| {
            let place = cases.iter().position(|case| case.id == *id);
            place
                .with_context(|| format!("no selected case has the id {id:?}; `logitmus list` shows the ids"))
        };
        let first = self.from.as_ref().map(place).transpose()?.unwrap_or(0);
        let end = self.until.as_ref().map(place).transpose()?.map_or(cases.len(), |last| last + 1);
        ensure!(first < end || cases.is_empty(), "the case of --from comes after that of --until");
        Ok(cases[first..end].into())
    }

    /// How many cases `--filter`, `--from` and `--until` leave out.
    pub(crate) fn filtered_out(&self, corpus: &[Case]) -> anyhow::Result<usize> {
        let (index, count) = self.shard.unwrap_or((1, 1));
        let all = corpus.iter().filter(|case| self.scale || !case.scale).count();
        let matching = self.of_all_shards(corpus)?.len();
        Ok(all - matching + (index - 1..matching).step_by(count).count() - self.of(corpus)?.len())
    }

    /// The file or folder that the cases come from.
    pub(crate) fn source(&self) -> Option<&PathBuf> {
        self.schemas.as_ref().or(self.corpus.fixtures.as_ref())
    }

    /// The flag that names the schemas, to go before an engine's words.
    pub(crate) fn words_for_schemas(&self) -> Vec<String> {
        self.schemas.iter().flat_map(|path| ["--schemas".into(), path.to_string_lossy().into()]).collect()
    }

    /// The flags that select these cases of the corpus.
    pub(crate) fn words_for(cases: &[&Case]) -> Vec<String> {
        let filters = cases.iter().flat_map(|case| ["--filter".into(), case.id.clone()]);
        filters.chain(cases.iter().any(|case| case.scale).then(|| "--scale".into())).collect()
    }

    /// The flags that select a stretch of this selection.
    pub(crate) fn words_between(&self, first: &Case, last: &Case) -> Vec<String> {
        let filters = self.filter.iter().map(|glob| ("--filter", glob.clone()));
        let shard = self.shard.map(|(index, count)| ("--shard", format!("{index}/{count}")));
        let flags = filters.chain(shard).chain([("--from", first.id.clone()), ("--until", last.id.clone())]);
        flags
            .flat_map(|(flag, value)| [flag.into(), value])
            .chain(self.scale.then(|| "--scale".into()))
            .collect()
    }

    /// What a report must say for `merge` to know that it has every part of one run.
    pub(crate) fn shard_of(&self, corpus: &[Case]) -> anyhow::Result<Option<Shard>> {
        let Some((index, count)) = self.shard else { return Ok(None) };
        let selection = Shard::digest(self.of_all_shards(corpus)?.iter().map(|case| case.id.as_str()));
        Ok(Some(Shard { index, count, selection }))
    }

    /// A filter that matches nothing is an error, since it is most likely misspelt.
    fn of_all_shards<'a>(&self, corpus: &'a [Case]) -> anyhow::Result<Vec<&'a Case>> {
        let mut cases: Vec<&Case> = corpus.iter().filter(|case| self.scale || !case.scale).collect();
        let filters: Vec<WildMatch> = self.filter.iter().map(|glob| WildMatch::new(glob)).collect();
        for (glob, filter) in self.filter.iter().zip(&filters) {
            if !cases.iter().any(|case| filter.matches(&case.id)) {
                let needs_scale = corpus.iter().any(|case| filter.matches(&case.id));
                let hint = match corpus.iter().all(|case| is_in_server_area(&case.id)) {
                    _ if needs_scale => " without --scale",
                    true => "; `logitmus list --filter 'server/*'` shows the ids",
                    false => "; `logitmus list` shows the ids",
                };
                bail!("no case matches {glob:?}{hint}");
            }
        }
        cases.retain(|case| filters.is_empty() || filters.iter().any(|filter| filter.matches(&case.id)));
        ensure!(!cases.is_empty(), "every case needs --scale");
        Ok(cases)
    }
}
