//! Planted faults are caught, and the particles are trusted only where they are right.

use crate::oracle::{self, convolution, differences, gibbs, identity, wavelets};
use crate::scene::{
    SKEW, blur, blurred, gaussian, given, noisy, phantom, product, restored, sparse,
};
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicUsize, Ordering};
use wasserflow::monitor::Silent;
use wasserflow::restore::{
    self, Error, Imaging, Method, Operator, Penalty, Posterior, Prior, Settings,
};

#[track_caller]
fn assert_distrusted(found: &Posterior, words: &str) {
    let reason = found.distrust.as_ref().map(|why| &why.reason);
    assert!(
        reason.is_some_and(|reason| reason.contains(words)),
        "{reason:?}"
    );
}

#[test]
fn too_few_sweeps_are_not_trusted() {
    let y = noisy(&blurred(&phantom((24, 24)), &gaussian(1.5)), 0.002);
    let settings = Settings {
        max_sweeps: Some(200),
        ..given(0.002, 10.0)
    };
    assert_distrusted(&restored(&y, &blur(&gaussian(1.5)), &settings), "rms error");
}

#[test]
fn a_level_that_nothing_fixes_is_not_trusted() {
    let b = differences((4, 4));
    let (y, b) = (noisy(&product(&b, &phantom((4, 4))), 0.1), sparse(&b));
    let settings = Settings {
        max_sweeps: Some(10_000),
        ..given(0.1, 5.0)
    };
    let found = restore::linear(&b, &y, Penalty::Matrix(&b), &settings, &mut Silent).unwrap();
    assert_distrusted(&found, "rms error");
}

/// The identity, whose transpose adds noise of this size from its `after`th product on.
struct Faulty {
    size: f32,
    after: usize,
    products: AtomicUsize,
}

impl Operator for Faulty {
    fn shape(&self) -> (usize, usize) {
        (400, 400)
    }

    fn apply(&self, x: &[f32], out: &mut [f32]) -> Result<(), Error> {
        out.copy_from_slice(x);
        Ok(())
    }

    fn apply_transpose(&self, y: &[f32], out: &mut [f32]) -> Result<(), Error> {
        let count = self.products.fetch_add(1, Ordering::Relaxed);
        let size = if count >= self.after { self.size } else { 0.0 };
        for ((out, y), noise) in out
            .iter_mut()
            .zip(y)
            .zip(crate::scene::normals(400, count as u64))
        {
            *out = y + size * noise as f32;
        }
        Ok(())
    }
}

#[test]
fn chains_that_agree_on_the_wrong_law_are_not_trusted() {
    let y = noisy(&phantom((20, 20)), 0.1);
    let run = |size, after| {
        let operator = Faulty {
            size,
            after,
            products: AtomicUsize::new(0),
        };
        restore::linear(
            &operator,
            &y,
            Penalty::Identity,
            &given(0.1, 3.0),
            &mut Silent,
        )
    };
    assert_eq!(run(0.0, 0).unwrap().distrust, None);
    assert_distrusted(&run(0.035, 400).unwrap(), "virial");
    assert!(
        run(0.035, 0)
            .unwrap_err()
            .to_string()
            .contains("not transposes")
    );
}

#[test]
fn particles_are_trusted_where_they_are_right_and_only_there() {
    let settings = Settings {
        method: Method::Rwpo,
        ..given(0.1, 5.0)
    };
    let (truth, parameters) = (phantom((8, 8)), [Some(0.1), Some(5.0)]);
    let y = noisy(&truth, 0.1);
    let found = restored(
        &y,
        &Imaging {
            prior: Prior::L1,
            ..Imaging::default()
        },
        &settings,
    );
    let draws = gibbs(&identity(64), &y, (&identity(64), 64), parameters, 4000);
    let [mean, sd, ..] = oracle::errors(&found, &draws, |k| k);
    assert_eq!((found.method, found.distrust), (Method::Rwpo, None));
    assert!(mean < 0.08 && sd < 0.05, "{mean} {sd}");

    let y = noisy(&blurred(&truth, &SKEW), 0.1);
    let found = restored(
        &y,
        &Imaging {
            prior: Prior::Wavelet,
            ..blur(&SKEW)
        },
        &settings,
    );
    let draws = gibbs(
        &convolution((8, 8), &SKEW, 3),
        &y,
        (&wavelets(8), 63),
        parameters,
        4000,
    );
    let [mean, sd, ..] = oracle::errors(&found, &draws, |k| k);
    assert_distrusted(&found, "particles");
    assert!(
        (found.diagnostics.mean_error - mean).abs() < 0.03
            && (found.diagnostics.sd_error - sd).abs() < 0.03
    );
}

#[test]
fn a_monitor_can_stop_the_run() {
    let image = crate::scene::square(&phantom((16, 16)));
    let stopped = restore::image(&image, &Imaging::default(), &given(0.1, 5.0), &mut |_| {
        ControlFlow::Break(())
    });
    assert!(matches!(stopped, Err(Error::Cancelled(_))));
}

#[test]
fn sigma_from_an_image_that_is_all_texture_is_not_trusted() {
    // Noise through a small blur is rough everywhere, and not white.
    let fur = blurred(&crate::scene::normals(48 * 48, 3), &gaussian(0.9));
    let image = noisy(&fur, 0.01);
    let found = restored(&image, &Imaging::default(), &Settings::default());
    assert_distrusted(&found, "texture");
}

#[test]
fn stripes_finer_than_a_patch_are_not_taken_for_noise() {
    // With no stripes σ is right, and any that would raise it are noticed.
    for (height, down, across) in [(0.0, 0.0, 0.0), (0.05, 2.6, 1.9), (0.04, 0.0, 3.0)] {
        let scene = Vec::from_iter((0..48 * 48).map(|k| {
            let [i, j] = [k / 48, k % 48].map(f64::from);
            0.2 * f64::from(i > 20.0) + height * (down * i + across * j).sin()
        }));
        let image = noisy(&scene, 0.02);
        let found = restored(&image, &Imaging::default(), &Settings::default());
        if height == 0.0 {
            assert!(found.distrust.is_none() && (found.sigma.value / 0.02 - 1.0).abs() < 0.1);
        } else {
            assert_distrusted(&found, "texture");
        }
    }
}
