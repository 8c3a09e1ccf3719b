use crate::{assert_close, assert_says, uniform};
use std::f64::consts::{E, PI};
use wasserflow::expression::{Error, Function, Graph, Id, MAX_DEPTH, Names};

/// `text` in the variables `x` and `y`.
pub fn parse(text: &str) -> Result<(Graph, Id), Error> {
    let mut graph = Graph::default();
    let names = [
        ("x", graph.input(0)),
        ("y", graph.input(1)),
        ("t", Id::TIME),
    ];
    let id = graph.parse(text, &Names::from(names.map(|(n, id)| (n.into(), id))))?;
    Ok((graph, id))
}

/// The values and gradients at `points`, when `t` is ½.
pub fn evaluate(text: &str, points: &[f64]) -> (Vec<f64>, Vec<f64>) {
    let (mut graph, id) = parse(text).unwrap_or_else(|fault| panic!("{text}: {fault}"));
    let (mut values, mut slopes) = (vec![0.0; points.len() / 2], points.to_vec());
    let function = Function::new(&mut graph, id, 2).unwrap();
    function.gradients(0.5, points, &mut values, &mut slopes);
    (values, slopes)
}

#[test]
fn precedence_and_spelling_are_the_usual_ones() {
    for (text, expected) in [
        ("-x^2", -9.0),
        ("-x**2", -9.0),
        ("−x² + 2·y³", 7.0),
        ("y^x^y", 512.0),
        ("y^-x*4", 0.5),
        ("x - y - 1", 0.0),
        ("x/y/3", 0.5),
        ("x - -y + +1", 6.0),
        ("1e-3*x + .5 + 5. + 1E+1", 15.503),
        (" 2 * ( x\n+ y )\u{a0}", 10.0),
        ("e^x + pi*t", E.powi(3) + PI / 2.0),
        ("8/3", 8.0 / 3.0),
        ("(-y)^x", -8.0),
        ("max(1, y, x) - min(x, y, 7)", 1.0),
    ] {
        assert_close(&evaluate(text, &[3.0, 2.0]).0, &[expected], 1e-14, text);
    }
}

type Case = (&'static str, fn(f64, f64) -> f64);

const FUNCTIONS: [Case; 36] = [
    ("sqrt(x)", |x, _| x.sqrt()),
    ("cbrt(x - y - 1)", |x, y| (x - y - 1.0).cbrt()),
    ("exp(9*x - 9*y)", |x, y| (9.0 * x - 9.0 * y).exp()),
    ("expm1(x - y)", |x, y| (x - y).exp_m1()),
    ("log(x*y)", |x, y| (x * y).ln()),
    ("log2(x)", |x, _| x.log2()),
    ("log10(x)", |x, _| x.log10()),
    ("log1p(x)", |x, _| x.ln_1p()),
    ("sin(16*(x - y))", |x, y| (16.0 * (x - y)).sin()),
    ("cos(16*(y - x))", |x, y| (16.0 * (y - x)).cos()),
    ("sin(y - x)", |x, y| (y - x).sin()),
    ("tan(x)", |x, _| x.tan()),
    ("asin(x)", |x, _| x.asin()),
    ("acos(x)", |x, _| x.acos()),
    ("atan(x)", |x, _| x.atan()),
    ("atan2(x, -y)", |x, y| x.atan2(-y)),
    ("sinh(x)", |x, _| x.sinh()),
    ("cosh(x)", |x, _| x.cosh()),
    ("tanh(8*(x - y))", |x, y| (8.0 * (x - y)).tanh()),
    ("asinh(x)", |x, _| x.asinh()),
    ("acosh(x + 1)", |x, _| (x + 1.0).acosh()),
    ("atanh(x)", |x, _| x.atanh()),
    ("erf(x)", |x, _| libm::erf(x)),
    ("sigmoid(x - y)", |x, y| 1.0 / (1.0 + (y - x).exp())),
    ("softplus(x - y)", |x, y| (x - y).exp().ln_1p()),
    ("abs(y - x)", |x, y| (y - x).abs()),
    ("sign(y - x)", |x, y| (y - x).signum()),
    ("step(x - y)", |x, y| f64::from(x > y)),
    ("floor(3*x)", |x, _| (3.0 * x).floor()),
    ("min(x, y)", f64::min),
    ("max(x, y)", f64::max),
    ("hypot(x, y)", f64::hypot),
    ("x^y", f64::powf),
    ("x^-3 + y^1.5", |x, y| x.powi(-3) + y.powf(1.5)),
    ("t/x - y/t - t", |x, y| 0.5 / x - y / 0.5 - 0.5),
    ("2^x*max(t, y)", |x, y| x.exp2() * y.max(0.5)),
];

#[test]
fn every_function_and_its_gradient_match_the_standard_library() {
    let points = uniform(1, 2 * 101, 0.1, 0.9);
    for (text, f) in FUNCTIONS {
        let (values, slopes) = evaluate(text, &points);
        let expected: Vec<_> = points.chunks(2).map(|p| f(p[0], p[1])).collect();
        assert_close(&values, &expected, 1e-14, text);
        let h = 1e-6;
        let differences = points.chunks(2).flat_map(|p| {
            let across = |dx, dy| (f(p[0] + dx, p[1] + dy) - f(p[0] - dx, p[1] - dy)) / (2.0 * h);
            [across(h, 0.0), across(0.0, h)]
        });
        assert_close(&slopes, &differences.collect::<Vec<_>>(), 1e-6, text);
    }
}

#[test]
fn vector_forms_keep_their_digits_at_every_scale_and_ignore_their_neighbours() {
    let sizes = uniform(2, 300, -12.0, 12.0)
        .into_iter()
        .map(|e| 10_f64.powf(e));
    let edges = [0.0, 1e-310, 1e300, 708.5, f64::INFINITY, f64::NAN, 1.0];
    let points: Vec<_> = (sizes.chain(edges).flat_map(|x| [x, 0.0, -x, 0.0])).collect();
    let cases: [Case; 6] = [
        ("sin(x)", |x, _| x.sin()),
        ("cos(x)", |x, _| x.cos()),
        ("tanh(x)", |x, _| x.tanh()),
        ("expm1(x)", |x, _| x.exp_m1()),
        ("log(x)", |x, _| x.ln()),
        ("x^0.3", |x, _| x.powf(0.3)),
    ];
    for (text, f) in cases {
        for (point, found) in points.chunks(2).zip(evaluate(text, &points).0) {
            let expected = f(point[0], 0.0);
            let same = found == expected || found.is_nan() && expected.is_nan();
            let close = (found - expected).abs() <= 1e-13 * expected.abs() + 1e-320;
            assert!(same || close, "{text} at {point:?}: {found}, {expected}");
            let alone = evaluate(text, point).0[0];
            assert!(alone == found || alone.is_nan() && found.is_nan());
        }
    }
}

#[test]
fn no_function_hides_an_undefined_argument() {
    for (text, _) in FUNCTIONS {
        assert!(evaluate(text, &[f64::NAN, 0.3]).0[0].is_nan(), "{text}");
    }
}

#[test]
fn an_error_points_at_its_character() {
    for (text, offset, cause) in [
        ("", 0, "the expression ends"),
        ("x + ", 4, "the expression ends"),
        ("x * / y", 4, "found '/'"),
        ("2x", 1, "to multiply"),
        ("x(y)", 0, "not a function"),
        ("1 + (x * (y)", 4, "never closed"),
        ("x)", 1, "closes nothing"),
        ("0,5*x", 1, "with a point"),
        ("x + z", 4, "unknown name \"z\""),
        ("X", 0, "did you mean \"x\""),
        ("sqr(x)", 0, "did you mean \"sqrt\""),
        ("y + sin(x, y)", 4, "one argument"),
        ("np.sin(x)", 0, "name alone"),
        ("x/(1 - 1)", 2, "zero"),
        ("x + log(-1)", 4, "no real value"),
        ("x + 1e999", 4, "infinite"),
        ("π + $", 5, "found '$'"),
    ] {
        let fault = parse(text).unwrap_err();
        assert_says(&fault, cause);
        assert_eq!(fault.offset, offset, "{text}");
    }
}

#[test]
fn nesting_has_a_limit_and_length_needs_no_stack() {
    for (open, close) in [("(", ")"), ("-", ""), ("sin(", ")"), ("y^", "")] {
        let nested = |depth: usize| format!("{}x{}", open.repeat(depth), close.repeat(depth));
        assert!(evaluate(&nested(MAX_DEPTH), &[0.5, 0.9]).1[0].is_finite());
        for depth in [MAX_DEPTH + 1, 1_000_000] {
            assert_says(parse(&nested(depth)).unwrap_err(), "nested more than 200");
        }
    }
    let long = "-(x^2)*y + ".repeat(50_000) + "0";
    assert_eq!(evaluate(&long, &[1.0, 2.0]).1, [-200_000.0, -50_000.0]);
}

#[test]
fn third_derivatives_stay_in_proportion_to_the_text() {
    let size = |depth: usize| {
        let text = format!("{}x{}", "sin(y*".repeat(depth), ")".repeat(depth));
        let (mut graph, mut id) = parse(&text).unwrap();
        let inputs = graph.inputs(0..2);
        for _ in 0..3 {
            let gradient = graph.gradient(id, &inputs);
            id = graph.sum(&gradient);
        }
        graph.size()
    };
    assert!(size(200) < 11 * size(20) && size(200) < 100 * 200);
}
