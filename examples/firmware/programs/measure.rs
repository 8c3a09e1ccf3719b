//! Prints the instructions and stack of steps on 64 particles, and on Arm checks their limits.
//!
//! On Arm it must be linked with `plain.c`; `.ci/checks/60-firmware.sh` shows how.
#![no_std]
#![no_main]

mod board;
mod meter;

use board::println;
use core::hint::black_box;
use meter::Cost;
use static_cell::ConstStaticCell;
use wasserflow_core::score::{Activation, Network};
use wasserflow_core::{Carrier, Error, FlowWorkspace, Kernel, Rwpo, Scalar, Shape, Workspace};
use wasserflow_firmware::{sensor::Sensor, tracker::Tracker};

const ROWS: usize = 64;
const MAX_DIM: usize = 4;
/// So wide that the step can leave out no pair of particles.
const WIDE_STEP: f32 = 0.5;

struct Bench {
    cloud: [f32; ROWS * MAX_DIM],
    velocity: [f32; ROWS * MAX_DIM],
    workspace: Workspace<f32, ROWS, MAX_DIM, MAX_DIM>,
}

static TRACKER: ConstStaticCell<Tracker> = ConstStaticCell::new(Tracker::new());
static BENCH: ConstStaticCell<Bench> = ConstStaticCell::new(Bench {
    cloud: [0.0; _],
    velocity: [0.0; _],
    workspace: Workspace::new(),
});

impl Bench {
    /// Fills the cloud with noise of about unit variance, flowing towards zero.
    fn reset(&mut self) {
        let noise = (0..).flat_map(|seed| Sensor::new(seed).take(16));
        for ((x, v), reading) in self.cloud.iter_mut().zip(&mut self.velocity).zip(noise) {
            *x = 0.45 * reading.value;
            *v = -*x;
        }
    }

    fn step(&mut self, name: &str, dim: usize, layer: Rwpo<'_, f32>) -> Result<Cost, Error> {
        self.reset();
        let shape = Shape { rows: ROWS, dim };
        let (cloud, velocity) = (&mut self.cloud[..ROWS * dim], &self.velocity[..ROWS * dim]);
        // Through a pointer, so that the code is not specialised to these arguments.
        let step = black_box(Rwpo::step::<Scalar<f32>, f32> as fn(_, _, _, _, _, _) -> _);
        let work = self.workspace.work(shape, layer.kernel)?;
        let (on, mut result) = (&mut Scalar::new(), Ok(()));
        let mut lent = Some((on, cloud, work));
        let cost = meter::cost(&mut || {
            if let Some((on, cloud, work)) = lent.take() {
                result = step(&layer, on, shape, cloud, Some(velocity), work);
            }
        });
        report(name, &cost);
        assert!(cfg!(target_arch = "riscv32") || cost.stack_bytes <= 512);
        result.map(|()| cost)
    }

    /// Runs the baseline, and checks that it gives what the last step gave.
    #[cfg(target_arch = "arm")]
    fn plain_c(&mut self) -> Cost {
        unsafe extern "C" {
            fn plain_step(x: *mut f32, v: *const f32, step: f32, lambda: f32, beta: f32);
        }
        let ours = self.cloud;
        self.reset();
        let (x, v) = (self.cloud.as_mut_ptr(), self.velocity.as_ptr());
        // SAFETY: both arrays hold at least 64 by 3 floats.
        let cost = meter::cost(&mut || unsafe { plain_step(x, v, WIDE_STEP, 1.0, 1.0) });
        report("the same in plain C", &cost);
        assert!((ours.iter().zip(self.cloud)).all(|(a, b)| (a - b).abs() < 1e-5));
        cost
    }
}

fn report(name: &str, cost: &Cost) {
    let (instructions, stack) = (cost.instructions, cost.stack_bytes);
    println!("{name:<36}{instructions:>10} instructions{stack:>6} bytes of stack");
}

/// One Runge-Kutta step of one particle in three dimensions.
fn flow(name: &str, widths: &[usize]) -> Result<(), Error> {
    static WEIGHTS: [f32; 2048] = [0.125; _];
    let mut network = Network {
        dim: 3,
        widths,
        activation: Activation::Tanh,
        skip: false,
        parameters: &WEIGHTS[..],
    };
    network.parameters = &WEIGHTS[..network.parameter_count()?];
    let (mut workspace, mut result) = (FlowWorkspace::<f32, 3, 32>::new(), Ok(()));
    let mut particle = Carrier {
        position: [0.5; 3],
        score: [-0.5; 3],
        ..Carrier::ZERO
    };
    let mut step = || result = workspace.rk4(black_box(network), [0.0, 0.1], &mut particle);
    report(name, &meter::cost(&mut step));
    result
}

fn main() -> Result<(), Error> {
    meter::calibrate();
    let bench = BENCH.take();
    let wide = || Rwpo::new(WIDE_STEP, 1.0);
    let _ours = bench.step("d = 3, h = 0.5", 3, wide())?;
    #[cfg(target_arch = "arm")]
    assert!(2 * _ours.instructions <= bench.plain_c().instructions);
    bench.step("d = 3, h = 0.02", 3, Rwpo::new(0.02, 1.0))?;
    bench.step("d = 1, h = 0.5", 1, wide())?;
    bench.step("d = 2, h = 0.5", 2, wide())?;
    bench.step("d = 4, h = 0.5", 4, wide())?;
    let kernel = Kernel::Coordinate;
    bench.step(
        "d = 3, h = 0.5, coordinate kernel",
        3,
        Rwpo { kernel, ..wide() },
    )?;
    bench.step("d = 3, h = 0.02, lambda = 30", 3, Rwpo::new(0.02, 30.0))?;

    flow("flow, d = 3, 32 units", &[32])?;
    flow("flow, d = 3, 16 + 16 units", &[16, 16])?;

    let (tracker, mut sensor, mut result) = (TRACKER.take(), Sensor::new(1), Ok(()));
    let mut take = |count| (sensor.by_ref().take(count)).try_for_each(|y| tracker.update(y));
    take(4)?;
    report(
        "tracker, one reading",
        &meter::cost(&mut || result = take(1)),
    );
    println!("tracker: {} bytes of RAM", size_of::<Tracker>());
    result
}
