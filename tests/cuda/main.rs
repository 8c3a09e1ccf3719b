//! The GPU backend's dealings with its driver. `tests/operators` checks the numbers.

mod library;
mod program;
