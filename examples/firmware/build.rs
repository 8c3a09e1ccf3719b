//! Gives the linker the memory map of the board.

use std::env::{VarError, var};

fn main() -> Result<(), VarError> {
    println!("cargo::rerun-if-changed=memory");
    if var("CARGO_CFG_TARGET_OS")? == "none" {
        let (package, chip) = (var("CARGO_MANIFEST_DIR")?, var("CARGO_CFG_TARGET_ARCH")?);
        println!("cargo::rustc-link-search={package}/memory/{chip}");
        println!("cargo::rustc-link-arg=-Tlink.x");
    }
    Ok(())
}
