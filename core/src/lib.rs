//! Step operators over fixed-capacity particle buffers, with no allocator and no `unsafe`.
//!
//! An operator is a short sequence of primitives on a [`Backend`], and its element-wise
//! arithmetic is a [`Formula`](formula::Formula). Neither is repeated for a device or a precision.
#![no_std]
#![forbid(unsafe_code)]

pub mod attention;
pub mod backend;
#[cfg(feature = "simd")]
pub mod cpu;
mod error;
pub mod formula;
pub mod number;
mod particles;
pub mod rwpo;
pub mod scalar;
pub mod score;
pub mod shrinkage;
#[cfg(feature = "simd")]
pub mod simd;
pub mod simplex;
pub mod symp;
mod workspace;

pub use backend::{Backend, Coefficient, Kernel, Shape};
pub use error::Error;
pub use half::f16;
pub use number::{Element, Real};
pub use particles::Particles;
pub use rwpo::Rwpo;
pub use scalar::Scalar;
pub use workspace::{Carrier, FlowWorkspace, Workspace};
