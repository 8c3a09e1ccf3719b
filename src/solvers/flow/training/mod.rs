//! From data to a judged model.
//!
//! Each round is twice as long as the last. Training ends after the first round that lowers the
//! held-out loss too little to be worth the next, or when the next would be too much work.

mod matching;
mod reconstructing;
mod rounds;
mod stages;
mod trial;

pub use stages::{Fit, train};
#[cfg(feature = "files")]
pub(crate) use {
    rounds::Standing,
    stages::{Snapshot, Training},
};
