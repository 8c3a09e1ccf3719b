//! Prints formulas as CUDA, by evaluating them on values that write down what is done to them.

use crate::function::{Analytic, Function, Plain, evaluate};
use crate::functions::jet;
use std::cell::RefCell;
use std::ops::{Add, Div, Mul, Neg, Sub};
use wasserflow_core::formula::{Formula, Value};
use wasserflow_core::score::Activation;

/// The local variable `t{index}` of the function whose expressions are `body`.
#[derive(Clone, Copy)]
struct Variable<'a> {
    body: &'a RefCell<Vec<String>>,
    index: usize,
}

impl<'a> Variable<'a> {
    fn new(body: &'a RefCell<Vec<String>>, expression: String) -> Self {
        let index = body.borrow().len();
        body.borrow_mut().push(expression);
        Self { body, index }
    }
}

impl std::fmt::Display for Variable<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "t{}", self.index)
    }
}

macro_rules! binary {
    ($trait:ident, $method:ident, $format:literal) => {
        impl $trait for Variable<'_> {
            type Output = Self;

            fn $method(self, other: Self) -> Self {
                Self::new(self.body, format!($format, self, other))
            }
        }
    };
}
binary!(Add, add, "{} + {}");
binary!(Sub, sub, "{} - {}");
binary!(Mul, mul, "product({}, {})");
binary!(Div, div, "{} / {}");

impl Neg for Variable<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        Self::new(self.body, format!("-{self}"))
    }
}

impl Value for Variable<'_> {
    fn constant(self, c: f64) -> Self {
        let literal = format!("T({c:?})");
        let literal = literal.replace("inf", "INFINITY").replace("NaN", "NAN");
        Self::new(self.body, literal)
    }

    fn if_less(self, other: Self, yes: Self, no: Self) -> Self {
        Self::new(self.body, format!("{self} < {other} ? {yes} : {no}"))
    }
}

macro_rules! calls {
    ($($method:ident => $name:literal,)*) => {$(
        fn $method(self) -> Self {
            Self::new(self.body, format!("{}({self})", $name))
        }
    )*};
}

impl Analytic for Variable<'_> {
    calls! {
        sqrt => "sqrtf",
        exp => "expf",
        ln => "logf",
        logistic => "logistic",
        softplus => "softplus",
        erfc => "erfcf",
    }
}

fn statements(body: &RefCell<Vec<String>>) -> String {
    let statement =
        |(index, expression)| format!("    [[maybe_unused]] const T t{index} = {expression};\n");
    body.borrow().iter().enumerate().map(statement).collect()
}

/// The text of `activations.cuh`: `jet` gives an activation and its first two derivatives.
pub fn activations(list: &[Activation]) -> String {
    let mut text = String::from(
        "DEVICE void jet(u32 activation, float z, float& a, float& p, float& q) {
  using T = float;\n",
    );
    for &activation in list {
        let body = RefCell::default();
        let z = Variable::new(&body, "z".into());
        let [a, p, q] = jet(activation, z);
        text += &format!(
            "  if (activation == {}) {{\n{}    a = {a}, p = {p}, q = {q};\n  }}\n",
            activation as u32,
            statements(&body)
        );
    }
    text + "}\n"
}

/// The CUDA source of the formulas printed so far.
#[derive(Default)]
pub struct Printer(pub String);

impl Printer {
    /// Adds the kernel `map_NAME`.
    pub fn map<F: Formula<I, K>, const I: usize, const K: usize>(&mut self, formula: F) {
        self.kernel::<F, I, K>("map", "Map");
        self.function(Plain(formula));
    }

    /// Adds the kernel `row_sum_NAME`.
    pub fn bias<F: Formula<1, K>, const K: usize>(&mut self, formula: F) {
        self.kernel::<F, 1, K>("row_sum", "RowSum");
        self.function(Plain(formula));
    }

    /// Adds the kernel `evaluate_NAME_ARGUMENTS_RESULTS`, with a branch for each derivative.
    pub fn function<F: Function<I, K, O>, const I: usize, const K: usize, const O: usize>(
        &mut self,
        _: F,
    ) {
        let (name, arguments) = (format!("evaluate_{}_{}_{O}", F::NAME, I + K), I + K);
        self.0 += &format!(
            "struct {name}_function {{
  static constexpr int ARGUMENTS = {arguments}, RESULTS = {O};
  static_assert(ARGUMENTS <= MAX_ARGUMENTS && RESULTS <= MAX_RESULTS);
  template <class T> static DEVICE void eval(const T* x, u32 by, T* y) {{
    UNROLLED (int i = 0; i < RESULTS; i++) y[i] = 0;\n"
        );
        for by in 0..=arguments {
            let body = RefCell::default();
            let argument = |n| Variable::new(&body, format!("x[{n}]"));
            let results =
                evaluate::<F, _, I, K, O>(argument(0).constant(0.0), argument, by.checked_sub(1));
            self.0 += &format!("    if (by == {by}) {{\n{}", statements(&body));
            for (n, result) in results.iter().enumerate() {
                self.0 += &format!("    y[{n}] = {result};\n");
            }
            self.0 += "    }\n";
        }
        self.0 += &format!(
            "  }}\n}};\nKERNEL({name}, Evaluate, THREADS) {{ evaluate<{name}_function>(a); }}\n\n"
        );
    }

    fn kernel<F: Formula<I, K>, const I: usize, const K: usize>(
        &mut self,
        pass: &str,
        arguments: &str,
    ) {
        let body = RefCell::default();
        let result = F::eval(
            std::array::from_fn(|i| Variable::new(&body, format!("x[{i}]"))),
            std::array::from_fn(|i| Variable::new(&body, format!("k[{i}]"))),
        );
        let name = format!("{pass}_{}", F::NAME);
        self.0 += &format!(
            "struct {name}_formula {{
  static constexpr int INPUTS = {I}, COEFFICIENTS = {K};
  static_assert(INPUTS <= MAX_INPUTS && COEFFICIENTS <= MAX_COEFFICIENTS);
  template <class T> static DEVICE T eval(const T* x, const T* k) {{\n"
        );
        self.0 += &statements(&body);
        self.0 += &format!(
            "    return {result};\n  }}\n}};
KERNEL({name}, {arguments}, THREADS) {{ {pass}<{name}_formula>(a); }}\n\n"
        );
    }
}
