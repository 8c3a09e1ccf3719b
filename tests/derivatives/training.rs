//! AdamW and its loop.

use crate::check::{assert_close, cast, normals};
use std::ops::ControlFlow;
use wasserflow::Cpu;
use wasserflow::checkpoint::Stored;
use wasserflow::device::DeviceError;
use wasserflow::monitor::{Progress, Silent};
use wasserflow::tape::{Calculus, Tape, Var};
use wasserflow::train::{AdamW, Error, Group, Parts, State, Workers};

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
    let group = |range, rate, clipped| Group {
        range,
        rate,
        decay: 0.0,
        clipped,
    };
    let settings = AdamW {
        warm_up: 5,
        decay: 0.1,
        floor: 0.2,
        clip: Some(7.0),
        groups: vec![group(2..5, 3.0, true), group(8..10, 0.5, false)],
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
    let mut clipped = 0;
    for t in 1..=40 {
        let cosine = (std::f64::consts::FRAC_PI_2 * f64::from((t - 6).max(0)) / 35.0).cos();
        let rate = 0.05 * f64::from(t.min(5)) / 5.0 * (0.2 + 0.8 * cosine * cosine);
        let targets = normals(t as u64 - 1, COUNT);
        let g: Vec<_> = (0..COUNT).map(|i| 2.0 * (x[i] - targets[i])).collect();
        let squares = g[..8].iter().chain(&g[10..]).map(|g| g * g);
        let clip = (7.0 / squares.sum::<f64>().sqrt()).min(1.0);
        clipped += usize::from(clip < 1.0);
        for i in 0..COUNT {
            let (g, rate, decay) = match i {
                2..5 => (clip * g[i], 3.0 * rate, 0.0),
                8..10 => (g[i], 0.5 * rate, 0.0),
                _ => (clip * g[i], rate, 0.1),
            };
            (m[i], v[i]) = (0.9 * m[i] + 0.1 * g, 0.99 * v[i] + 0.01 * g * g);
            let (m, v) = (
                m[i] / (1.0 - 0.9_f64.powi(t)),
                v[i] / (1.0 - 0.99_f64.powi(t)),
            );
            x[i] -= rate * (m / (v.sqrt() + 1e-8) + decay * x[i]);
        }
    }
    assert!((5..35).contains(&clipped), "{clipped}");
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
    assert!(matches!(outcome, Err(Error::Cancelled(_))) && broken.step() == 20);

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

#[test]
fn parts_add_up_to_the_whole_on_any_number_of_threads() {
    let part =
        |tape: &mut Tape<'_, Cpu<f32>>, x, step, part| distance(tape, x, 7 * step + part as u64);
    let (settings, start) = (AdamW::new(40, 0.05), State::new(cast(&normals(99, COUNT))));
    let [one, three] = [1, 3].map(|threads| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build();
        pool.unwrap().install(|| {
            let mut workers = Workers::new(|| Ok(Cpu::default()), threads).unwrap();
            let (mut parts, mut state) = (Parts::new(&mut workers, 7, &part), start.clone());
            let mut checks = Vec::new();
            let outcome = settings.run(&mut parts, &mut state, &mut Silent, &mut |_, check| {
                checks.push((check.state.step(), check.last, check.mean_loss));
                Ok::<_, Error>(())
            });
            (outcome.unwrap(), state, checks)
        })
    });
    assert_eq!(one, three);
    let steps: Vec<_> = one.2.iter().map(|check| (check.0, check.1)).collect();
    assert_eq!(steps, [(0, false), (16, false), (32, false), (40, true)]);

    let (mut tape, mut whole, mut losses) = (Tape::new(Cpu::default()), start, Vec::new());
    let outcome = settings.minimise(&mut tape, &mut whole, &mut Silent, &mut |tape, x, step| {
        let terms: Vec<_> = (0..7)
            .map(|n| part(tape, x, step, n).unwrap().matrix(1, 1).into())
            .collect();
        let total = tape.sum(1, 1, &terms)?.var;
        losses.push(f64::from(tape.read(total)?[0]));
        Ok(total)
    });
    let mean = losses[16..32].iter().sum::<f64>() / 16.0;
    assert_close(
        "loss",
        &[one.0, one.2[2].2],
        &[outcome.unwrap(), mean],
        1e-5,
    );
    let [parts, whole] = [one.1, whole].map(|state| cast(state.parameters()));
    assert_close("parameters", &parts, &whole, 1e-5);
}
