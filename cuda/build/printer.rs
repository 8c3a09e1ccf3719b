//! Prints formulas as CUDA, by evaluating them on values that write down what is done to them.

use std::cell::RefCell;
use std::ops::{Add, Mul, Neg, Sub};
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
        let call = |name, z| Variable::new(&body, format!("{name}({z})"));
        let z = Variable::new(&body, "z".into());
        let [a, p, q] = activation.jet(z, |z| call("logistic", z), |z| call("softplus", z));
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
    pub fn map<F: Formula<I, K>, const I: usize, const K: usize>(&mut self, _: F) {
        self.kernel::<F, I, K>("map", "Map");
    }

    /// Adds the kernel `row_sum_NAME`.
    pub fn bias<F: Formula<1, K>, const K: usize>(&mut self, _: F) {
        self.kernel::<F, 1, K>("row_sum", "RowSum");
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
