//! Carries particles, with their log density and score, along a network whose weights are in flash.
//!
//! The flow takes a standard normal to a density with two modes on an oblique line, as for a
//! quantity whose sign is unknown. A trained network goes in the same place; this one was chosen
//! because its flow has a closed form to test against.

use wasserflow_core::score::{Activation, Network};
use wasserflow_core::{Carrier, Error, FlowWorkspace};

#[rustfmt::skip]
static WEIGHTS: [f32; 14] = [
    0.0, 0.0,              // u, the weights on time
    1.2, 0.3, 0.9, -0.4,   // V
    0.0, 0.0,              // c
    1.2, 0.9, -0.6, 0.8,   // W
    0.0, 0.0,              // b
];

/// The velocity `V tanh(Wx)`. One unit splits the density and the other squeezes it.
pub static NETWORK: Network<'static, [f32]> = Network {
    dim: 2,
    widths: &[2],
    activation: Activation::Tanh,
    skip: false,
    parameters: &WEIGHTS,
};

/// The workspace for [`NETWORK`].
pub type Flow = FlowWorkspace<f32, 2, 2>;

/// Where the standard normal point `start` is at time 1.
pub fn transport(flow: &mut Flow, start: [f32; 2]) -> Result<Carrier<f32, 2>, Error> {
    const STEPS: u8 = 20;
    const STEP: f32 = 1.0 / STEPS as f32;
    const LOG_TWO_PI: f32 = 1.837_877;
    let [x, y] = start;
    let mut particle = Carrier {
        position: start,
        log_density: -0.5 * (x * x + y * y) - LOG_TWO_PI,
        score: [-x, -y],
    };
    for done in 0..STEPS {
        flow.rk4(NETWORK, [f32::from(done) * STEP, STEP], &mut particle)?;
    }
    Ok(particle)
}
