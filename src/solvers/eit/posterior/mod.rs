//! The posterior of an image that is a few sharp objects on a smooth background.
//!
//! The number of objects is Poisson with mean 3, and they keep apart unless the data insist. Searches
//! add, remove, split and merge them, turn them into blobs and try a trend across the body. The draws
//! are taken about modes chosen by their evidence.
//! Where the readings are blind, objects are added as often as the prior says, so that an unseen
//! part stays near zero with a wide interval.

pub(super) mod diffuse;
pub(super) mod draws;
pub(super) mod explore;
pub(super) mod fit;
pub(super) mod object;
pub(super) mod particles;
pub(super) mod prediction;
pub(super) mod scene;
pub(super) mod search;
pub(super) mod summary;
