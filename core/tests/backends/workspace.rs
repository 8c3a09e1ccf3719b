//! Stepping `Particles` in a `Workspace`.

use crate::tolerance::assert_close;
use crate::{oracle, uniform};
use std::sync::Mutex;
use wasserflow_core::score::{Activation, Network};
use wasserflow_core::{
    Carrier, Coefficient, Error, FlowWorkspace, Kernel, Particles, Rwpo, Workspace,
};

fn cloud<const N: usize>(rows: usize) -> Particles<f32, N, 2> {
    let mut cloud = Particles::new();
    for particle in uniform(1, 2 * rows).as_chunks::<2>().0 {
        cloud.push(particle.map(|x| x as f32)).unwrap();
    }
    cloud
}

fn layer(kernel: Kernel) -> Rwpo<'static, f32> {
    Rwpo {
        kernel,
        ..Rwpo::new(0.125, 2.0)
    }
}

#[test]
fn a_step_drifts_by_the_velocity_of_each_position() {
    for kernel in [Kernel::Joint, Kernel::Coordinate] {
        let mut cloud = cloud::<40>(23);
        let drift = |&[x, y]: &[f32; 2]| [x + 0.125 * y, y - 0.125 * x].map(f64::from);
        let z: Vec<f64> = cloud.rows().iter().flat_map(drift).collect();
        let (exact, exact_own) = oracle::rwpo(&z, 0.125, &[2.0; 2], 1.0, kernel == Kernel::Joint);
        let mut workspace = Workspace::<f32, 32, 2, 2>::new();
        let own = workspace.step(&layer(kernel), &mut cloud, |[x, y]| [y, -x]);
        assert_close(cloud.flat(), &exact);
        assert_close(&[own.unwrap()], &[exact_own]);
    }
}

#[test]
fn a_workspace_one_particle_short_is_a_capacity_error() {
    let (mut moved, joint) = (cloud::<8>(8), layer(Kernel::Joint));
    let short = Workspace::<f32, 7, 2>::new().step(&joint, &mut moved, |x| x);
    assert_eq!(short, Err(Error::Capacity));
    let mut exact = Workspace::<f32, 8, 2>::new();
    let by_coordinate = exact.step(&layer(Kernel::Coordinate), &mut moved, |x| x);
    assert_eq!(by_coordinate, Err(Error::Capacity));
    assert_eq!(moved.rows(), cloud::<8>(8).rows());
    assert!(exact.step(&joint, &mut moved, |x| x).is_ok());
}

#[test]
fn a_refused_step_leaves_the_cloud() {
    for rows in [1, 8] {
        let (mut moved, mut workspace) = (cloud::<8>(rows), Workspace::<f32, 8, 2>::new());
        let mut refusal = |layer, speed| workspace.step(&layer, &mut moved, |_| [speed; 2]).err();
        let adrift = Rwpo {
            origin: Coefficient::Uniform(f32::NAN),
            ..Rwpo::new(0.1, 1.0)
        };
        assert_eq!(refusal(adrift, 0.0), Some(Error::NotFinite));
        assert_eq!(
            refusal(Rwpo::new(0.1, 1.0), f32::NAN),
            Some(Error::NotFinite)
        );
        // The particles are finite, but their biases overflow.
        assert_eq!(refusal(Rwpo::new(1.0, 1e30), 1e30), Some(Error::NotFinite));
        assert_eq!(
            refusal(Rwpo::new(f32::NAN, 1.0), 0.0),
            Some(Error::StepSize)
        );
        assert_eq!(refusal(Rwpo::new(0.1, -1.0), 0.0), Some(Error::Penalty));
        assert_eq!(moved.rows(), cloud::<8>(rows).rows());
    }
}

#[test]
fn a_large_static_workspace_never_crosses_a_small_stack() {
    type State = (Particles<f32, 100_000, 2>, Workspace<f32, 100_000, 2>);
    static STATE: Mutex<State> = Mutex::new((Particles::new(), Workspace::new()));
    assert_eq!(size_of::<Workspace<f32, 100_000, 2>>(), 100_000 * 8 * 4);
    let task = || {
        let (cloud, workspace) = &mut *STATE.lock().unwrap();
        (0..100).try_for_each(|k| cloud.push([k as f32 / 100.0, 0.0]))?;
        workspace.step(&layer(Kernel::Joint), cloud, |x| x)
    };
    let thread = std::thread::Builder::new().stack_size(32 << 10).spawn(task);
    assert!(thread.unwrap().join().unwrap().is_ok());
}

#[test]
fn a_flow_workspace_needs_every_unit_and_keeps_a_refused_particle() {
    // f = 2 tanh(x), from a second unit of two.
    let network = Network {
        dim: 1,
        widths: &[2],
        activation: Activation::Tanh,
        skip: false,
        parameters: &[0.0, 0.0, 0.0, 2.0, 0.0, 0.0, 1.0, 0.0, 0.0_f32][..],
    };
    let start = Carrier {
        score: [1.0],
        ..Carrier::ZERO
    };
    let mut particle = start;
    let short = FlowWorkspace::<f32, 1, 1>::new().rk4(network, [0.0, 0.25], &mut particle);
    assert_eq!(short, Err(Error::Capacity));
    let mut exact = FlowWorkspace::<f32, 1, 2>::new();
    assert_eq!(
        exact.euler(network, [0.0, f32::MAX], &mut particle),
        Err(Error::NotFinite)
    );
    assert_eq!(particle, start);
    exact.euler(network, [0.0, 0.25], &mut particle).unwrap();
    assert_close(
        &[
            particle.position[0],
            particle.log_density,
            particle.score[0],
        ],
        &[0.0, -0.5, 0.5],
    );
}
