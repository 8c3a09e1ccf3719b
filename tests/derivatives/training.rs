//! AdamW and its loop.

use crate::check::{assert_close, cast, normals};
use std::ops::ControlFlow;
use wasserflow::Cpu;
use wasserflow::checkpoint::Stored;
use wasserflow::device::DeviceError;
use wasserflow::monitor::{Progress, Silent};
use wasserflow::tape::{Calculus, Tape, Var};
use wasserflow::train::{AdamW, Error, State};

const COUNT: usize = 11;

/// The squared distance from a point that is new at every step.
fn distance<D: Calculus>(tape: &mut Tape<'_, D>, x: Var, step: u64) -> Result<Var, DeviceError> {
    let target = tape
        .constant(&cast(&normals(step, COUNT)))?
        .matrix(1, COUNT);
    let gap = tape.sum(1, COUNT, &[x.matrix(1, COUNT).into(), target.scaled(-1.0)])?;
    Ok(tape.sum(1, 1, &[gap.times(gap)])?.var)
}

pub fn adamw_matches_its_definition<D: Calculus>(device: impl Fn() -> D) {
    let settings = AdamW {
        warm_up: 5,
        decay: 0.1,
        ..AdamW::new(40, 0.05)
    };
    let (mut x, mut m, mut v) = (normals(99, COUNT), [0.0; COUNT], [0.0; COUNT]);
    let mut state = State::new(cast(&x));
    settings
        .minimise(
            &mut Tape::new(device()),
            &mut state,
            &mut Silent,
            &mut distance,
        )
        .unwrap();
    for t in 1..=40 {
        let cosine = (std::f64::consts::FRAC_PI_2 * f64::from(t - 1) / 40.0).cos();
        let rate = 0.05 * f64::from(t.min(5)) / 5.0 * cosine * cosine;
        for (i, target) in normals(t as u64 - 1, COUNT).into_iter().enumerate() {
            let g = 2.0 * (x[i] - target);
            (m[i], v[i]) = (0.9 * m[i] + 0.1 * g, 0.99 * v[i] + 0.01 * g * g);
            let (m, v) = (
                m[i] / (1.0 - 0.9_f64.powi(t)),
                v[i] / (1.0 - 0.99_f64.powi(t)),
            );
            x[i] -= rate * (m / (v.sqrt() + 1e-8) + 0.1 * x[i]);
        }
    }
    assert_close("parameters", &cast(state.parameters()), &x, 2e-6);
}

pub fn a_resumed_run_equals_an_unbroken_one<D: Calculus<Real: Stored>>(device: impl Fn() -> D) {
    let (settings, mut tape) = (AdamW::new(50, 0.05), Tape::new(device()));
    let [mut whole, mut broken] = [(); 2].map(|()| State::new(cast(&normals(99, COUNT))));
    let loss = settings
        .minimise(&mut tape, &mut whole, &mut Silent, &mut distance)
        .unwrap();
    let mut stop = |progress: Progress| match progress.work {
        ..20 => ControlFlow::Continue(()),
        _ => ControlFlow::Break(()),
    };
    let outcome = settings.minimise(&mut tape, &mut broken, &mut stop, &mut distance);
    assert!(matches!(outcome, Err(Error::Cancelled(_))) && broken.step() == 32);

    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("state.safetensors");
    broken.to_checkpoint().write(&path).unwrap();
    assert!(State::<D::Real>::read(&path, COUNT + 1).is_err());
    let mut resumed = State::read(&path, COUNT).unwrap();
    let outcome = settings.minimise(&mut tape, &mut resumed, &mut Silent, &mut distance);
    assert_eq!((outcome.unwrap(), resumed), (loss, whole));
}

#[test]
fn a_huge_rate_is_reported_and_keeps_the_last_good_state() {
    let (mut tape, start) = (Tape::new(Cpu::<f32>::default()), cast(&normals(99, COUNT)));
    for rate in [1e6, 1e30] {
        let mut state = State::new(start.clone());
        let outcome =
            AdamW::new(u64::MAX, rate).minimise(&mut tape, &mut state, &mut Silent, &mut distance);
        assert!(matches!(outcome, Err(Error::Diverged { step: 16, .. })));
        assert_eq!((state.step(), state.parameters()), (0, &start[..]));
    }
    let outcome = AdamW::new(9, f64::NAN).minimise(
        &mut tape,
        &mut State::new(start),
        &mut Silent,
        &mut distance,
    );
    assert!(matches!(outcome, Err(Error::Settings)));
}
