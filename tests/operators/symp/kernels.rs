//! The three attentions and their adjoints, on random tokens.

use super::oracle::Results;
use super::rig::{Kind, Mover, Problem, assert_near, done, lend};
use crate::cases::{check, normals, rounded, sizes};
use proptest::prelude::*;
use std::borrow::BorrowMut;
use std::ops::Range;
use wasserflow::Cpu;
use wasserflow::core::cpu::Serial;
use wasserflow::core::symp::{Adjoints, Divisor, Tokens};
use wasserflow::core::{Element, Error, Shape, f16};
use wasserflow::device::DeviceError;

const KINDS: [Kind; 4] = [
    Kind::Force,
    Kind::Linear(Divisor::Count),
    Kind::Linear(Divisor::Fixed(77)),
    Kind::Heads(2),
];

/// Sizes beside every tile edge, in either storage format.
fn problems() -> impl Strategy<Value = (Kind, Tokens, u64, bool)> {
    let kinds = [Kind::Force, Kind::Heads(1), Kind::Heads(3)];
    let kind = prop::sample::select([&KINDS[..], &kinds].concat());
    let width = prop_oneof![1..10_usize, prop::sample::select(vec![16, 17, 32, 64, 65])];
    (kind, 1..3_usize, sizes(), width, any::<([bool; 2], u64)>()).prop_map(
        |(kind, batches, rows, width, ([causal, half], seed))| {
            let dim = if let Kind::Heads(heads) = kind {
                heads * width
            } else {
                width
            };
            (
                kind,
                Tokens {
                    causal,
                    ..Tokens::unmasked(batches, rows, dim)
                },
                seed,
                half,
            )
        },
    )
}

/// Compares whichever results there are.
#[track_caller]
fn compare<E: Element>(actual: &Results, exact: &Results) {
    assert_near::<E>(&actual.out, &exact.out);
    assert_near::<E>(&actual.log_mass, &exact.log_mass);
    if !actual.bars[0].is_empty() {
        assert_near::<E>(&actual.kappa_bar, &exact.kappa_bar);
        for (actual, exact) in actual.bars.iter().zip(&exact.bars) {
            assert_near::<E>(actual, exact);
        }
    }
}

pub fn attentions_match_the_oracle<D: Mover>(on: &mut D) {
    let on = std::cell::RefCell::new(on);
    check(40, problems(), |(kind, tokens, seed, half)| {
        let (problem, on) = (Problem::random(kind, tokens, seed), &mut **on.borrow_mut());
        match half {
            true => compare::<f16>(&problem.forward::<D, f16>(on), &problem.exact()),
            false => compare::<D::Real>(&problem.forward::<D, D::Real>(on), &problem.exact()),
        }
    });
}

pub fn adjoints_match_the_oracle<D: Mover + Adjoints>(on: &mut D) {
    let on = std::cell::RefCell::new(on);
    check(40, problems(), |(kind, tokens, seed, half)| {
        let (problem, on) = (Problem::random(kind, tokens, seed), &mut **on.borrow_mut());
        match half {
            true => compare::<f16>(&problem.both_ways::<D, f16>(on), &problem.exact()),
            false => compare::<D::Real>(&problem.both_ways::<D, D::Real>(on), &problem.exact()),
        }
    });
}

pub fn adjoints_match_in_parts_and_in_many_dimensions<D: Mover + Adjoints>(on: &mut D) {
    let shapes = [
        Tokens::causal(1, 531, 6),
        Tokens::unmasked(1, 515, 2),
        Tokens::causal(1, 9, 700),
    ];
    for (kind, tokens) in KINDS
        .into_iter()
        .flat_map(|kind| shapes.map(|tokens| (kind, tokens)))
    {
        let problem = Problem::random(kind, tokens, 5);
        compare::<D::Real>(&problem.both_ways::<D, D::Real>(on), &problem.exact());
    }
}

/// Small enough for sanitizers, with rows and coordinates past a tile, aligned and not.
pub fn every_kernel_holds_at_its_edges<D: Mover + Adjoints>(on: &mut D) {
    for kind in [Kind::Force, Kind::Linear(Divisor::Count), Kind::Heads(2)] {
        let problem = Problem::random(kind, Tokens::causal(1, 65, 8), 1);
        compare::<f16>(&problem.both_ways::<D, f16>(on), &problem.exact());
        let problem = Problem::random(kind, Tokens::unmasked(2, 3, 66), 2);
        compare::<D::Real>(&problem.both_ways::<D, D::Real>(on), &problem.exact());
    }
    let (matrix, x) = (normals(3, 67 * 67), normals(4, 66 * 67));
    let arrays = [&x, &matrix].map(|x| on.put::<D::Real>(x));
    for (transposed, [down, across]) in [(false, [67, 1]), (true, [1, 67])] {
        let ([cloud, square], mut out) = (lend(&arrays), on.blank::<D::Real>(x.len()));
        done(on.project::<D::Real>(
            Shape { rows: 66, dim: 67 },
            cloud,
            square,
            transposed,
            out.borrow_mut(),
        ));
        let entry = |n: usize| {
            (0..67)
                .map(|c| x[n / 67 * 67 + c] * matrix[c * down + n % 67 * across])
                .sum()
        };
        assert_near::<D::Real>(
            &on.get::<D::Real>(&out),
            &(0..x.len()).map(entry).collect::<Vec<_>>(),
        );
    }
}

pub fn one_key_or_distant_scores_give_finite_gradients<D: Mover + Adjoints>(on: &mut D) {
    let mut single = Problem::random(Kind::Heads(1), Tokens::causal(1, 1, 64), 0);
    single.qkv = single
        .qkv
        .map(|x| rounded::<f16>(&x.iter().map(|x| 3.0 * x).collect::<Vec<_>>()));
    let results = single.both_ways::<D, f16>(on);
    assert_eq!(results.out, single.qkv[2]);
    assert_near::<f16>(&results.bars[0], &[0.0; 64]);

    // Logits near -2,500, whose own rounding in `f32` allows no more than the digits of `f16`.
    let mut distant = Problem::random(Kind::Heads(1), Tokens::unmasked(1, 2, 147), 1);
    for row in 0..2 {
        (distant.qkv[0][147 * row], distant.qkv[1][147 * row]) = (174.0, -174.0);
    }
    let (results, exact) = (distant.both_ways::<D, D::Real>(on), distant.exact());
    assert!(exact.log_mass[0] < -2400.0);
    compare::<f16>(&results, &exact);
}

/// These rows of each batch of `x`, which has `of` rows to a batch.
fn cut(x: &[f64], batches: usize, of: usize, rows: Range<usize>) -> Vec<f64> {
    let width = x.len() / batches / of;
    let part = |batch: &[f64]| batch[rows.start * width..rows.end * width].to_vec();
    x.chunks((width * of).max(1)).flat_map(part).collect()
}

/// The problem of some rows, with the earlier ones as its past.
fn part(whole: &Problem, rows: Range<usize>) -> Problem {
    let Tokens {
        batches, rows: all, ..
    } = whole.tokens;
    let seen = if matches!(whole.kind, Kind::Linear(_)) {
        rows.clone()
    } else {
        0..rows.end
    };
    let ranges = [rows.clone(), seen.clone(), seen.clone()];
    Problem {
        tokens: Tokens {
            rows: rows.len(),
            past: rows.start,
            ..whole.tokens
        },
        qkv: [0, 1, 2].map(|n| cut(&whole.qkv[n], batches, all, ranges[n].clone())),
        kappa: cut(&whole.kappa, batches, all, seen),
        ..whole.clone()
    }
}

pub fn changing_or_cutting_later_tokens_changes_no_earlier_bit<D: Mover>(on: &mut D) {
    for (kind, kept) in KINDS
        .into_iter()
        .flat_map(|kind| [1, 65, 130].map(|kept| (kind, kept)))
    {
        let whole = Problem::random(kind, Tokens::causal(1, 140, 6), 3);
        let mut changed = whole.clone();
        for x in changed.qkv.iter_mut().chain([&mut changed.kappa]) {
            let later = x.len() / 140 * kept;
            x[later..].iter_mut().for_each(|x| *x = 2.0 * *x - 1.0);
        }
        let [whole, changed, short] = [&whole, &changed, &part(&whole, 0..kept)]
            .map(|problem| problem.forward::<D, D::Real>(on).out);
        assert_eq!(short, whole[..6 * kept], "{kind:?}");
        assert_eq!(short, changed[..6 * kept], "{kind:?}");
        assert_ne!(whole[6 * kept], changed[6 * kept]);
    }
}

pub fn continuing_from_a_cache_equals_the_whole_pass<D: Mover>(on: &mut D) {
    for kind in KINDS {
        let whole = Problem::random(kind, Tokens::causal(2, 200, 6), 4);
        let (exact, mut state) = (whole.exact(), vec![0.0; 2 * 6 * 6]);
        for rows in [0..1, 1..2, 2..45, 45..46, 46..199, 199..200] {
            let cache = match kind {
                Kind::Force => &mut cut(&exact.log_mass, 2, 200, 0..rows.start),
                Kind::Linear(_) => &mut state,
                Kind::Heads(_) => &mut Vec::new(),
            };
            let results = part(&whole, rows.clone())
                .attend::<D, D::Real>(on, cache)
                .unwrap();
            assert_near::<D::Real>(&results.out, &cut(&exact.out, 2, 200, rows.clone()));
            assert_near::<D::Real>(&results.log_mass, &cut(&exact.log_mass, 2, 200, rows));
        }
    }
}

pub fn masses_far_apart_keep_their_terms_and_overflow_shows<D: Mover>(on: &mut D) {
    // The second token has ℓ near 0 and a score of -100 on the first, whose ℓ is -55. That pair's
    // weight is e^10, although e^-100 and e^110 are both beyond `f32`.
    let mut problem = Problem::random(Kind::Force, Tokens::causal(1, 2, 1), 0);
    (problem.qkv, problem.kappa) = (
        [vec![-55.0, -100.0], vec![1.0, 0.0], vec![1.0, 1.0]],
        vec![1.0; 2],
    );
    let (results, exact) = (problem.forward::<D, D::Real>(on), problem.exact());
    for (actual, exact) in results.out.iter().zip(&exact.out) {
        assert!(*exact > 5e3);
        assert_near::<D::Real>(&[actual / exact], &[1.0]);
    }
    for score in [-3000.0, 3000.0, f64::NAN] {
        problem.qkv[0][0] = score;
        assert!(!problem.forward::<D, D::Real>(on).out[0].is_finite());
    }
}

pub fn misfits_are_refused<D: Mover>(on: &mut D) {
    let mut refused = |problem: Problem, cache: usize| match problem
        .attend::<D, D::Real>(on, &mut vec![0.0; cache])
    {
        Err(DeviceError::Refused(Error::Shape | Error::Empty)) => {}
        other => panic!("{:?} gave {other:?}", problem.tokens),
    };
    let fit = Tokens::causal(2, 3, 4);
    let with = |kind, tokens| Problem {
        tokens,
        ..Problem::random(kind, fit, 0)
    };
    for kind in KINDS {
        for tokens in [
            Tokens { rows: 4, ..fit },
            Tokens { dim: 0, ..fit },
            Tokens { past: 1, ..fit },
            Tokens {
                past: usize::MAX,
                ..fit
            },
            Tokens {
                batches: usize::MAX / 2,
                ..fit
            },
        ] {
            refused(with(kind, tokens), 0);
        }
    }
    refused(with(Kind::Force, fit), 2);
    refused(with(Kind::Heads(0), fit), 0);
    refused(with(Kind::Heads(3), fit), 0);
    refused(with(Kind::Linear(Divisor::Fixed(0)), fit), 0);
    refused(with(Kind::Linear(Divisor::Count), fit), 16);
    refused(
        with(Kind::Linear(Divisor::Count), Tokens::unmasked(2, 3, 4)),
        32,
    );
}

#[test]
fn bits_do_not_depend_on_the_threads() {
    for tokens in [
        Tokens::causal(1, 1100, 16),
        Tokens::unmasked(3, 530, 8),
        Tokens::causal(12, 130, 64),
    ] {
        for kind in KINDS {
            let problem = Problem::random(kind, tokens, 6);
            let [one, two, five] = [1, 2, 5].map(|threads| {
                let pool = rayon::ThreadPoolBuilder::new()
                    .num_threads(threads)
                    .build()
                    .unwrap();
                pool.install(|| problem.both_ways::<_, f32>(&mut Cpu::<f32>::default()))
            });
            assert!(one == two && one == five, "{kind:?} on {tokens:?}");
        }
    }
}

/// With one key for all, `ℓ_i = q_i·k`, and the force is made of two running means.
#[test]
fn the_force_on_8192_tokens_needs_memory_in_proportion_to_them() {
    let mut memory = vec![0; 1 << 21];
    for causal in [true, false] {
        let [small, large] = [4250, 8192].map(|rows| {
            let mut problem = Problem::random(
                Kind::Force,
                Tokens {
                    causal,
                    ..Tokens::unmasked(1, rows, 1)
                },
                7,
            );
            problem.qkv[1] = vec![0.5; rows];
            problem.qkv[2] = normals(8, rows).iter().map(|x| 1.0 + x).collect();
            let mut on = wasserflow::core::cpu::Cpu::<f32, _>::new(Serial::new(&mut memory));
            let (results, [q, _, v]) = (problem.both_ways::<_, f32>(&mut on), &problem.qkv);
            let r = |i: usize| problem.kappa[i] * (-q[i]).exp();
            let sums = (0..rows).scan([0.0; 3], |sums, j| {
                *sums = [sums[0] + v[j], sums[1] + r(j) * v[j], sums[2] + 1.0];
                Some(*sums)
            });
            let sums: Vec<_> = sums.collect();
            let force = |i: usize| {
                let [plain, weighted, count] = sums[if causal { i } else { rows - 1 }];
                (q[i] / 2.0).exp() * ((1.0 + r(i) / 2.0) * plain + weighted / 2.0) / count
            };
            assert_near::<f32>(&results.out, &(0..rows).map(force).collect::<Vec<_>>());
            // `G` is linear in `v`, so `⟨Ḡ, G⟩ = ⟨v̄, v⟩`.
            let dot = |a, b| [super::oracle::dot(a, b)];
            assert_near::<f32>(
                &dot(&results.bars[2], v),
                &dot(&problem.out_bar, &results.out),
            );
            8 * on.executor().wanted() / rows
        });
        // Bytes a token. A matrix of weights would take 32,768.
        assert!(large <= small && small < 1200, "{small} and {large}");
    }
}
