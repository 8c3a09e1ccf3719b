//! The core's operator.

use crate::oracle::{LAW, MEANS, Oracle, RATES, quadrature};
use crate::within;
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use std::array::from_fn;
use wasserflow::core::simplex::{Diffusion, Dynamics, Fault, Mean, Walker, balance};

fn bits(seed: u64) -> impl FnMut() -> u32 {
    let mut generator = Xoshiro256PlusPlus::seed_from_u64(seed);
    move || generator.random()
}

/// The Metropolis test would hide a wrong drift from every long-run check.
#[test]
fn a_proposal_has_the_drift_and_covariance_of_the_equation() {
    const N: usize = 6;
    let mut generator = Xoshiro256PlusPlus::seed_from_u64(0);
    let normalised = |p: [f64; N]| p.map(|x| x / p.iter().sum::<f64>());
    for (case, (mean, _)) in MEANS.into_iter().cycle().take(60).enumerate() {
        let law = normalised(from_fn(|_| generator.random_range(0.2..1.0)));
        // Points near the law, and on it, take the logarithmic mean's series.
        let reach = [2.0, 0.06, 1e-9, 0.0][case % 4];
        let p = normalised(
            law.map(|mass| mass * (reach * generator.random_range(-1.0..1.0_f64)).exp()),
        );
        let weights: [[f64; N]; N] = from_fn(|_| from_fn(|_| generator.random_range(-1.0..1.0)));
        let edge = |i: usize, j: usize| match i.abs_diff(j) {
            0 => 0.0,
            1 => 0.1 + weights[i.min(j)][i.max(j)].abs(),
            _ => weights[i.min(j)][i.max(j)].max(0.0),
        };
        let rates: [[f64; N]; N] = from_fn(|i| from_fn(|j| edge(i, j) / law[i]));
        let (mut stationary, mut conductance) = ([0.0; N], [0.0; N * N]);
        balance(rates.as_flattened(), &mut stationary, &mut conductance).unwrap();
        within(1e-14, &stationary, &law);

        let (noise, step, oracle) = (0.7, 1e-7, Oracle { rates, law, mean });
        let dynamics = Dynamics {
            stationary: &stationary,
            conductance: &conductance,
            mean,
            noise,
            step,
        };
        let [mut squares, mut vectors] = Walker::<f64>::lengths(N).map(|length| vec![0.0; length]);
        let mut walker = Walker::<f64>::new(dynamics, [&mut squares, &mut vectors]).unwrap();
        walker.offer(&p);
        let energy = walker.divergence();
        walker.settle(energy);
        // The last has no noise.
        let ends: [[f64; N]; N] = from_fn(|k| {
            walker.propose(&from_fn::<_, { N - 1 }, _>(|m| f64::from(m == k)));
            walker.trial().0.try_into().unwrap()
        });
        let change = |k: usize, i: usize| ends[k][i] - ends[N - 1][i];
        within(
            1e-5,
            &from_fn::<_, N, _>(|i| (ends[N - 1][i] - p[i]) / step),
            &oracle.drift(p, noise),
        );
        let covariance: [[f64; N]; N] = from_fn(|i| {
            from_fn(|j| {
                (0..N).map(|k| change(k, i) * change(k, j)).sum::<f64>() / (2.0 * noise * step)
            })
        });
        within(
            1e-9,
            covariance.as_flattened(),
            oracle.mobility(p).as_flattened(),
        );
    }
}

#[test]
fn with_no_noise_a_step_is_eulers_for_the_master_equation() {
    let p = [0.98, 1e-9, 0.02 - 1e-9];
    let mut path = Diffusion::new(&RATES, Mean::Logarithmic, 0.0, 0.1).unwrap();
    path.place(p).unwrap();
    assert_eq!(path.step(|| unreachable!()), Ok(true));
    let rate = |i: usize| {
        (0..3)
            .map(|j| p[j] * RATES[j][i] - p[i] * RATES[i][j])
            .sum::<f64>()
    };
    within(
        1e-14,
        path.point(),
        &[0, 1, 2].map(|i| p[i] + 0.1 * rate(i)),
    );
}

/// Steps so long that many are refused, in single precision.
#[test]
fn the_long_run_law_is_exact_at_any_step_and_the_point_stays_inside() {
    for (mean, _) in MEANS {
        let rates = RATES.map(|row| row.map(|rate| rate as f32));
        let mut path = Diffusion::new(&rates, mean, 0.5, 0.1).unwrap();
        within(1e-6, &path.stationary().map(f64::from), &LAW);
        let (mut random, mut sums, mut refused, steps) = (bits(1), [[0.0; 3]; 2], 0, 400_000);
        for _ in 0..steps {
            refused += u32::from(!path.step(&mut random).unwrap());
            let p = path.point().map(f64::from);
            assert!(p.iter().all(|&p| p > 0.0) && (p.iter().sum::<f64>() - 1.0).abs() < 1e-6);
            sums = [1, 2].map(|power| {
                from_fn(|i| sums[power - 1][i] + p[i].powi(power as i32) / f64::from(steps))
            });
        }
        assert!(refused > steps / 5);
        let [centre, deviation] = quadrature(mean, 0.5, |kl, _| kl);
        within(0.004, &sums[0], &centre);
        within(
            0.002,
            &[0, 1, 2].map(|i| (sums[1][i] - sums[0][i].powi(2)).sqrt()),
            &deviation,
        );
    }
}

#[test]
fn the_default_energy_given_by_hand_takes_the_same_path() {
    let mut paths = [(); 2].map(|()| Diffusion::new(&RATES, Mean::Logarithmic, 0.1, 0.01).unwrap());
    let by_hand = |p: &[f64; 3]| {
        let logs: [f64; 3] = from_fn(|i| (p[i] / LAW[i]).ln());
        (
            (0..3).map(|i| p[i] * logs[i]).sum(),
            logs.map(|log| log + 1.0),
        )
    };
    let [mut first, mut second] = [bits(2), bits(2)];
    for _ in 0..200 {
        assert_eq!(
            paths[0].step(&mut first),
            paths[1].step_with(by_hand, &mut second)
        );
    }
    within(1e-10, paths[0].point(), paths[1].point());
}

#[test]
fn what_cannot_be_stepped_is_refused_and_the_point_is_kept() {
    let refusal = |rates: [[f64; 3]; 3], noise, step| {
        Diffusion::new(&rates, Mean::Geometric, noise, step).unwrap_err()
    };
    for (rates, fault) in [
        (
            [[0.0, 1.0, 0.0], [1.0, 0.0, 0.0], [0.0; 3]],
            Fault::Disconnected(2),
        ),
        (
            [[0.0, 1.0, 0.0], [1.0, 0.0, 1.0], [0.0; 3]],
            Fault::OneWay(1, 2),
        ),
        (
            [[0.0, 2.0, 1.0], [1.0, 0.0, 2.0], [2.0, 1.0, 0.0]],
            Fault::Irreversible(1, 2),
        ),
        (
            [[0.0, f64::NAN, 1.0], [1.0; 3], [1.0; 3]],
            Fault::Rate(0, 1),
        ),
        (
            [[0.0, 1e200, 0.0], [1.0, 0.0, 1e200], [0.0, 1.0, 0.0]],
            Fault::Range,
        ),
    ] {
        assert_eq!(refusal(rates, 0.1, 0.1), fault);
    }
    assert_eq!(
        [refusal(RATES, -1.0, 0.1), refusal(RATES, 0.1, 0.0)],
        [Fault::Setting; 2]
    );
    assert_eq!(
        Diffusion::new(&[[0.0]], Mean::Geometric, 0.1, 0.1).unwrap_err(),
        Fault::Shape
    );

    let mut path = Diffusion::new(&RATES, Mean::Geometric, 0.1, 0.1).unwrap();
    for point in [[1.0, 0.0, 0.0], [0.5; 3], [f64::NAN; 3]] {
        assert_eq!(path.place(point), Err(Fault::Point));
    }
    assert_eq!(path.step(|| 0), Err(Fault::Generator));
    assert_eq!(
        path.step_with(|_| (f64::NAN, [0.0; 3]), bits(0)),
        Err(Fault::Energy)
    );
    assert_eq!(path.point(), path.stationary());
}
