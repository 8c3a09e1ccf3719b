//! Times the gaussian family, with no options, on tables of extreme shapes.

#![allow(dead_code, reason = "only the tests' tables are used")]

#[path = "../tests/sample/linear_oracle.rs"]
mod linear_oracle;
#[path = "../tests/sample/reference.rs"]
mod reference;

use std::time::Instant;

fn main() {
    for (shape, duplicated) in [
        ([1_000_000, 50], false),
        ([1_000_000, 50], true),
        ([3_000, 500], false),
        ([200, 2_000], false),
    ] {
        let mut problem = linear_oracle::table(shape, 0.5, &[1.0, 2.0, 3.0, 4.0, 5.0], 1.0, 1);
        if duplicated {
            for row in problem.predictors.chunks_exact_mut(shape[1]) {
                row[shape[1] - 1] = row[0];
            }
        }
        let started = Instant::now();
        let posterior = problem.fit(0).expect("the table is valid").standardized;
        let seconds = started.elapsed().as_secs_f64();
        assert!(posterior.trusted(), "{:?}", posterior.distrust);
        let note = if duplicated { ", one duplicated" } else { "" };
        println!(
            "{shape:?}{note}: {seconds:.2} s by the {} route",
            posterior.route
        );
    }
}
