//! The readings, and what a device adds to them.

pub(super) mod background;
pub(super) mod effects;
pub(super) mod likelihood;
pub(super) mod measurements;
pub(super) mod noise;
pub(super) mod protocol;
pub(super) mod weighing;
