//! The checked-in JSON Schemas are those of today's types. `UPDATE_SCHEMAS=1` rewrites them.

use std::path::Path;

#[test]
fn schemas_are_fresh() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../fixtures/schemas");
    for (name, schema) in logitmus::internal::schemas() {
        let (path, text) = (folder.join(format!("{name}.schema.json")), format!("{schema:#}\n"));
        if std::env::var_os("UPDATE_SCHEMAS").is_some() {
            std::fs::write(&path, &text).unwrap();
        }
        let stored = std::fs::read_to_string(&path).unwrap_or_default();
        assert!(
            stored.lines().eq(text.lines()),
            "{} is stale; run this test with UPDATE_SCHEMAS=1",
            path.display()
        );
    }
}
