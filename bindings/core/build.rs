//! `include_dir` does not tell cargo what it embeds.

fn main() {
    println!("cargo::rerun-if-changed=profiles");
}
