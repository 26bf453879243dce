//! `logitmus probe`.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::ensure;
use logitmus_fixtures::Case;
use logitmus_suite::{files, show};

use super::engine::Engine;
use super::offline::Recording;
use super::selection::Selection;
use crate::child::ChildBackend;
use crate::interrupt;
use crate::probe::{Conclusion, Probed, probe, server};

#[derive(clap::Args)]
#[command(mut_arg("profile", |it| it.conflicts_with("command").help("The choices that a built-in backend makes, or a server's extra fields")))]
pub(crate) struct Arguments {
    /// Where to write the profile
    #[arg(long, value_name = "FILE", default_value = "probed-profile.json")]
    output: PathBuf,
    /// Probe the replies to what `logitmus requests` wrote, instead of a running engine
    #[arg(long, value_name = "FILE", conflicts_with_all = ["url", "backend", "command", "profile", "dtype"])]
    replies: Option<PathBuf>,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    engine: Engine,
}

pub(crate) fn run(arguments: &Arguments) -> anyhow::Result<()> {
    let (selection, is_a_server) = (&arguments.selection, arguments.engine.is_a_server());
    let corpus = selection.load(is_a_server)?;
    let mut cases = selection.of(&corpus)?;
    if is_a_server && selection.source().is_none() {
        cases.retain(|case| server::is_telling(case));
    }
    files::check_writable(&arguments.output)?;
    let sources = arguments.replies.iter().chain(arguments.selection.source());
    files::check_apart(std::slice::from_ref(&arguments.output), sources.map(PathBuf::as_path))?;
    interrupt::catch()?;
    let mut opened = match &arguments.replies {
        Some(file) => Recording::ignoring_its_profile(file).open(&corpus, &cases)?,
        None => arguments.engine.open_ignoring_its_profile(&cases)?,
    };
    let (mut out, engine) = (io::stdout(), opened.runner.judge.greeting.engine.clone());
    writeln!(out, "{}", show::line(&format!("Probing {} {}", engine.name, engine.version)))?;
    opened.note.iter().try_for_each(|note| writeln!(out, "{note}"))?;

    let mut probed = probe(&mut opened.runner, &cases, is_a_server)?;
    ensure!(!interrupt::happened(), "interrupted");
    if let Some((_, fault)) = opened.child.iter().flat_map(ChildBackend::dismiss).next() {
        anyhow::bail!("{fault}");
    }
    write!(out, "\n{}", show::inert(&account(&probed)))?;
    let open = Vec::from_iter(probed.choices.iter().filter(|it| !it.rivals.is_empty()).map(|it| &*it.choice));
    ensure!(open.len() < probed.choices.len(), "no choice was settled, so no profile is written");

    let caveat = if open.is_empty() { String::new() } else { format!(" Not settled: {}.", open.join(", ")) };
    probed.profile.description = format!("Probed from {} {}.{caveat}", engine.name, engine.version);
    probed.profile.name = format!("probed-{}", engine.name);
    files::replace(&arguments.output, &(serde_json::to_string_pretty(&probed.profile)? + "\n"))?;
    let (all, file) = (probed.choices.len(), arguments.output.display());
    writeln!(
        out,
        "Settled {} of {all} choices from {} replies. Wrote {file}.",
        all - open.len(),
        probed.replies
    )?;
    Ok(())
}

fn account(probed: &Probed) -> String {
    let mut text = String::from_iter(probed.choices.iter().map(line)) + "\n";
    for (cases, what) in [
        (&probed.unexplained, "fail even under this profile, by a bug or a choice that has no name"),
        (&probed.errors, "ended in an error, and were left out"),
    ] {
        if !cases.is_empty() {
            text += &format!("These {what}: {}\n", first_of(cases));
        }
    }
    text
}

fn line(conclusion: &Conclusion) -> String {
    let Conclusion { choice, value, rivals, in_favour, against } = conclusion;
    let grounds = match rivals.as_slice() {
        [] => format!("shown by {}", first_of(in_favour)),
        _ => format!("NOT SETTLED: may also be {}", rivals.join(" or ")),
    };
    let dissent = if *against > 0 { format!("; {against} against") } else { String::new() };
    format!("{choice:25} {value:24} {grounds}{dissent}\n")
}

fn first_of(cases: &[&Case]) -> String {
    match cases {
        [] => "no case".into(),
        [only] => only.id.clone(),
        [first, others @ ..] => format!("{} and {} more", first.id, others.len()),
    }
}
