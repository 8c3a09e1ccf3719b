//! Makes doctests of the manual's Rust examples. `examples/firmware` does so for its own page.

#[cfg(feature = "cuda")]
#[doc = include_str!("../docs/cuda.md")]
mod cuda {}

#[doc = include_str!("../docs/rust.md")]
mod rust {}
