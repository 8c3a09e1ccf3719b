//! Seeded fuzzing. `WASSERFLOW_FUZZ=100` runs a hundred times as many cases.

use crate::expression::{evaluate, parse};
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus as Generator;
use wasserflow::evolve::ProblemFile;
use wasserflow::expression::Function;

fn cases(usual: u64) -> impl Iterator<Item = Generator> {
    let factor = std::env::var("WASSERFLOW_FUZZ").map_or(1, |n| n.parse().unwrap());
    (0..usual * factor).map(Generator::seed_from_u64)
}

fn pick<T: Copy>(random: &mut Generator, from: &[T]) -> T {
    from[random.random_range(0..from.len())]
}

/// Pieces of expressions and of TOML, between bars.
const TOKENS: &str = "x|y|t|x|y|pi|e|0|1|2|-1|.5|1e|1e308|1e-320|64|+|-|*|/|^|**|+|-|*|(|)|(|)|,|.| \
    |sin(|log(|abs(|max(|sqrt(|atan2(|sign(|²|−|é|𝑥|₁|\0|\n|\r|\"|'|\"\"\"|\\|\\u00e9|[|]|{|}|=|#|nan|dx|N";

#[test]
fn any_text_gives_a_program_or_an_error_within_it() {
    let (tokens, mut accepted): (Vec<_>, _) = (TOKENS.split('|').collect(), 0);
    for mut random in cases(60_000) {
        let length = random.random_range(0..9);
        let text: String = (0..length).map(|_| pick(&mut random, &tokens)).collect();
        match parse(&text) {
            Err(fault) => assert!(text.is_char_boundary(fault.offset), "{text:?}"),
            Ok((mut graph, id)) => {
                let function = Function::new(&mut graph, id, 2).unwrap();
                function.gradients(0.0, &[0.0, -1.0], &mut [0.0], &mut [0.0; 2]);
                accepted += 1;
            }
        }
    }
    assert!(accepted > 1000);
}

/// A value and its derivative in `x`.
type Dual = [f64; 2];

/// A random expression with as few brackets as it needs, how tightly it binds, and its value at
/// `x = 0.7`, `y = -1.3`, `t = 0.5`.
fn tree(random: &mut Generator, depth: u32) -> (String, u8, Dual) {
    if depth == 0 || random.random_bool(0.15) {
        let variables = [("x", [0.7, 1.0]), ("y", [-1.3, 0.0]), ("t", [0.5, 0.0])];
        let numbers = [("0", [0.0; 2]), ("1", [1.0, 0.0]), ("2.5", [2.5, 0.0])];
        let (text, value) = pick(random, &[variables, variables, numbers].concat());
        return (text.into(), 9, value);
    }
    let kind = random.random_range(0..9);
    let mut operand = |least: u8| match tree(random, depth - 1) {
        (text, power, value) if power < least => (format!("({text})"), value),
        (text, _, value) => (text, value),
    };
    let (left, [a, da]) = operand([1, 1, 2, 2, 3, 9, 0, 0, 0][kind]);
    let (right, [b, db]) = operand([2, 2, 3, 3, 9, 9, 9, 9, 9][kind]);
    match kind {
        0 => (format!("{left} + {right}"), 1, [a + b, da + db]),
        1 => (format!("{left} - {right}"), 1, [a - b, da - db]),
        2 => (format!("{left}*{right}"), 2, [a * b, da * b + a * db]),
        3 if b.abs() > 0.1 => (format!("{left}/{right}"), 2, [a / b, (da - a / b * db) / b]),
        4 => (format!("-{left}"), 3, [-a, -da]),
        5 if a.abs() < 3.0 => (format!("{left}^3"), 4, [a * a * a, 3.0 * a * a * da]),
        6 => (format!("cos({left})"), 9, [a.cos(), -a.sin() * da]),
        7 => (
            format!("tanh({left})"),
            9,
            [a.tanh(), da / a.cosh().powi(2)],
        ),
        _ => (format!("sin({left})"), 9, [a.sin(), a.cos() * da]),
    }
}

#[test]
fn simplifying_changes_no_value_and_no_derivative() {
    for mut random in cases(2000) {
        let (text, _, expected) = tree(&mut random, 5);
        let (values, slopes) = evaluate(&text, &[0.7, -1.3]);
        crate::assert_close(&[values[0], slopes[0]], &expected, 1e-9, &text);
    }
}

#[test]
fn any_edit_of_an_example_gives_a_sound_problem_or_an_error() {
    let examples = [
        include_str!("../../examples/ornstein_uhlenbeck.toml"),
        include_str!("../../examples/lorenz.toml"),
        include_str!("../../examples/coupled_wells.toml"),
    ];
    let (tokens, mut refused): (Vec<_>, _) = (TOKENS.split('|').collect(), 0);
    for mut random in cases(6000) {
        let mut text = pick(&mut random, &examples).to_owned();
        for _ in 0..random.random_range(1..4) {
            let start = text.floor_char_boundary(random.random_range(90..text.len()));
            let end = text.floor_char_boundary(start + random.random_range(0..4));
            text.replace_range(start..end, pick(&mut random, &tokens));
        }
        match ProblemFile::parse(&text, "p.toml") {
            Ok(file) => file.problem().check().unwrap(),
            Err(fault) => refused += usize::from(fault.to_string().starts_with("p.toml")),
        }
    }
    assert!(refused > 3000);
}
