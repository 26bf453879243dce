//! The header that is checked in is the one that the source gives.

use std::path::Path;

#[test]
fn the_header_is_fresh() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let config = cbindgen::Config::from_file(root.join("cbindgen.toml")).unwrap();
    let (mut fresh, path) = (Vec::new(), root.join("include/logitmus.h"));
    let builder = cbindgen::Builder::new().with_config(config).with_src(root.join("src/lib.rs"));
    builder.generate().unwrap().write(&mut fresh);
    if std::env::var_os("UPDATE_HEADER").is_some() {
        std::fs::write(&path, &fresh).unwrap();
    }
    let is_fresh = std::fs::read(path).unwrap() == fresh;
    assert!(is_fresh, "include/logitmus.h is stale; run UPDATE_HEADER=1 cargo test --test header");
}
