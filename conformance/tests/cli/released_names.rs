//! The ids and the flags that users' baselines and scripts name are all still there.
//!
//! With `FREEZE=release-N`, each test also adds the names that are not frozen yet to that folder of `tests/frozen`.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Write;

use logitmus_fixtures::profiles;
use logitmus_protocol::Rule;

use crate::Desk;
use crate::versions::{frozen, frozen_path};

crate::tests![released_ids_are_kept, released_flags_are_kept];

#[track_caller]
fn assert_kept(today: &BTreeSet<String>, files: &[&str], name: &str) {
    let text = String::from_iter(files.iter().map(|file| frozen(file)));
    let released = BTreeSet::from_iter(text.lines().map(String::from));
    let lost = Vec::from_iter(released.difference(today));
    assert!(lost.is_empty(), "users' baselines and scripts name {lost:?}");
    if let Ok(folder) = std::env::var("FREEZE") {
        let new = String::from_iter(today.difference(&released).map(|name| format!("{name}\n")));
        let file = File::options().create(true).append(true).open(frozen_path(&folder).join(name));
        file.unwrap().write_all(new.as_bytes()).unwrap();
    }
}

fn released_ids_are_kept(_: &Desk) {
    let cases = [logitmus_fixtures::embedded(), logitmus_fixtures::for_servers()].map(Result::unwrap);
    let rules = Rule::ALL.iter().map(|rule| rule.id().into());
    let ids = cases.into_iter().flatten().map(|case| case.id).chain(rules).collect();
    assert_kept(&ids, &["ids.txt", "release-2/ids.txt"], "ids.txt");
}

/// Each spelling of each flag in a command's help, with `_` if it takes a value, and with each value that it lists.
fn flags_of(command: &str, help: &str) -> Vec<String> {
    let mut names = vec![command.to_owned()];
    for line in help.lines().map(str::trim_start).filter(|line| line.starts_with('-')) {
        let (usage, text) = line.split_once("  ").unwrap_or((line, ""));
        let listed = text.split_once("[possible values: ").and_then(|(_, rest)| rest.split_once(']'));
        for flag in usage.split([' ', ',']).filter(|word| word.starts_with('-')) {
            names.push(format!("{command} {flag}{}", if usage.contains('<') { " _" } else { "" }));
            let values = listed.iter().flat_map(|(values, _)| values.split(", "));
            names.extend(values.map(|value| format!("{command} {flag} {value}")));
        }
    }
    names
}

fn released_flags_are_kept(desk: &Desk) {
    let help = desk.expect("-h", 0, &[]);
    let mut names = BTreeSet::from_iter(flags_of("logitmus", &help));
    let commands = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    for command in commands.map_while(|line| line.split_whitespace().next()).filter(|it| *it != "help") {
        names.extend(flags_of(command, &desk.expect(&format!("{command} -h"), 0, &[])));
    }
    names.extend(profiles::names().iter().map(|name| format!("run --profile {name}")));
    names.extend(profiles::server_names().iter().map(|name| format!("run --url _ --profile {name}")));
    assert_kept(&names, &["release-2/flags.txt"], "flags.txt");
}
