//! The language model: its equations, its training, its files and its commands.

#[cfg(feature = "cli")]
mod command;
mod equations;
mod text;
mod training;

use std::path::{Path, PathBuf};
use wasserflow::Cpu;

fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

#[track_caller]
fn assert_mentions(message: impl ToString, parts: &[&str]) {
    let message = message.to_string();
    let missing = Vec::from_iter(parts.iter().filter(|part| !message.contains(**part)));
    assert!(missing.is_empty(), "{missing:?} not in: {message}");
}

#[test]
fn the_vectors_match_in_f64() {
    equations::vectors_match(Cpu::<f64>::default, 1e-10);
}

#[test]
fn the_vectors_match_in_f32() {
    equations::vectors_match(Cpu::<f32>::default, 1e-4);
}

#[test]
fn no_logit_depends_on_a_later_token_or_another_sequence() {
    for architecture in equations::every_kind() {
        equations::is_causal(Cpu::<f64>::default, architecture, 1e-11);
        equations::is_causal(Cpu::<f32>::default, architecture, 1e-4);
    }
}

#[test]
fn cached_decoding_equals_the_full_pass() {
    for architecture in equations::every_kind() {
        equations::decodes_as_a_whole(Cpu::<f64>::default, architecture, 1e-11);
    }
}

/// This covers the integrators that the vectors lack.
#[test]
fn every_gradient_matches_differences() {
    for architecture in equations::every_kind() {
        let network = equations::network(architecture);
        let (parameters, ids) = (equations::parameters(&network), equations::ids(1, 13));
        let text = [&ids[..12], &ids[1..]];
        let slope = |x: &[f64]| equations::slope(Cpu::<f64>::default(), &network, x, text, 2);
        let (_, gradient) = slope(&parameters);
        // By design, the clock and the displacement's divisor pass no gradient to `hX`.
        let displaces = architecture.mlp == wasserflow::lm::Substep::Displacement;
        let exempt = |name: &str| name == "0.hX" || (name == "1.hX" && displaces);
        for (name, range) in network.tensors().filter(|(name, _)| !exempt(name)) {
            let direction = |at: usize| (at as f64).cos();
            let [ahead, behind] = [1e-6, -1e-6].map(|step| {
                let mut moved = parameters.clone();
                range
                    .clone()
                    .for_each(|at| moved[at] += step * direction(at));
                slope(&moved).0
            });
            let along: f64 = range.map(|at| gradient[at] * direction(at)).sum();
            let what = format!("{name} of {architecture:?}");
            equations::assert_close(&what, &[along], &[(ahead - behind) / 2e-6], 1e-7);
        }
    }
}
