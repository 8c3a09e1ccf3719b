//! The sampler and the lasso, against references that share no code with them.

mod glm;
mod importance;
mod pitfalls;
mod posteriordb;
mod reference;
mod synthetic;
mod targets;
