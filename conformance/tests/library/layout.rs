//! The layout is as `docs/architecture.md` says, and the example in the docs is the one that is run.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}

fn dependencies(words: &[&str]) -> BTreeSet<String> {
    let tree = ["tree", "--frozen", "--edges=normal,build", "--prefix=none", "--package"];
    let output = Command::new(env!("CARGO")).current_dir(root()).args(tree).args(words).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout)
        .unwrap()
        .lines()
        .filter_map(|line| line.split(' ').next())
        .map(String::from)
        .collect()
}

#[test]
fn neither_implementation_needs_the_oracle() {
    for words in [&["logitmus-cuda"][..], &["logitmus-cpu", "--no-default-features"], &["logitmus-c"]] {
        let needed = dependencies(words);
        assert!(
            needed.contains("logitmus-protocol") && !needed.contains("logitmus-oracle"),
            "{words:?}: {needed:?}"
        );
    }
}

#[test]
fn the_fast_matcher_and_the_recogniser_share_only_the_parsed_grammar() {
    let ours = dependencies(&["logitmus-pushdown"]).into_iter().filter(|name| name.starts_with("logitmus"));
    assert_eq!(Vec::from_iter(ours), ["logitmus-bnf", "logitmus-pushdown"]);
    assert!(!dependencies(&["logitmus-oracle"]).contains("logitmus-pushdown"));
}

#[test]
fn the_suite_needs_no_backend_and_no_command_line_of_ours() {
    let (needed, direct) =
        (dependencies(&["logitmus-suite"]), dependencies(&["logitmus-suite", "--depth=1"]));
    for heavy in
        ["logitmus-cuda", "logitmus-cpu", "logitmus-planted", "cudarc", "candle-core", "tokenizers", "ureq"]
    {
        assert!(!needed.contains(heavy), "{heavy}");
    }
    // libtest-mimic reads its own flags with clap.
    assert!(direct.contains("libtest-mimic") && !direct.contains("clap"));
}

fn sources(path: &Path) -> String {
    match fs::read_dir(path) {
        Ok(folder) => folder.map(|entry| sources(&entry.unwrap().path())).collect(),
        Err(_) => fs::read_to_string(path).unwrap(),
    }
}

/// For each module at the top of a crate, the others that its code names.
fn uses(folder: &str) -> BTreeMap<String, BTreeSet<String>> {
    let paths = fs::read_dir(root().join(folder).join("src")).unwrap().map(|entry| entry.unwrap().path());
    let mut modules =
        BTreeMap::from_iter(paths.map(|it| (it.file_stem().unwrap().display().to_string(), sources(&it))));
    modules.retain(|name, _| name != "lib" && name != "main");
    let is_outside_a_name = |letter: char| !letter.is_alphanumeric() && letter != '_';
    let named = |own: &str, text: &str| {
        let code = String::from_iter(text.lines().filter(|line| !line.trim_start().starts_with("//")));
        let heads = code.split("crate::").skip(1).flat_map(|rest| match rest.strip_prefix('{') {
            Some(list) => Vec::from_iter(list.split(';').next().unwrap().split(',')),
            None => vec![rest],
        });
        let names = heads.filter_map(|head| head.trim_start().split(is_outside_a_name).next());
        names.filter(|name| *name != own && modules.contains_key(*name)).map(String::from).collect()
    };
    modules.iter().map(|(name, text)| (name.clone(), named(name, text))).collect()
}

#[test]
fn no_modules_use_each_other_in_a_cycle() {
    for folder in [
        "protocol",
        "common",
        "oracle",
        "fixtures",
        "conformance/analysis",
        "conformance/coverage",
        "conformance/http",
        "conformance/suite",
        "conformance",
    ] {
        let mut left = uses(folder);
        // Taking away each module that uses none of the rest leaves only cycles, and their users.
        while let Some(leaf) =
            left.keys().find(|name| left[*name].iter().all(|used| !left.contains_key(used))).cloned()
        {
            left.remove(&leaf);
        }
        assert!(left.is_empty(), "{folder} has a cycle among {left:#?}");
    }
}

#[test]
fn the_page_on_engines_in_rust_shows_the_example_whole() {
    let page = sources(&root().join("docs/rust-engines.md"));
    for file in ["Cargo.toml", "src/lib.rs", "tests/conformance.rs"] {
        assert!(page.contains(&sources(&root().join("examples/engine").join(file))), "{file}");
    }
}
