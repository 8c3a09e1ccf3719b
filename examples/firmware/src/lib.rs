//! The firmware's work, free of any board so that the host can run and test it too.
#![no_std]
#![forbid(unsafe_code)]

pub mod flow;
pub mod sensor;
pub mod tracker;

/// Runs the snippets in the manual.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/firmware.md")]
struct Manual;
