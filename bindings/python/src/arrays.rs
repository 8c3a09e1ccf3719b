//! Arrays and options on their way between Python and the library.

use crate::running::invalid;
use numpy::ndarray::{ArrayD, IxDyn};
use numpy::{Element, PyArrayDyn, PyReadonlyArrayDyn, PyUntypedArrayMethods};
use pyo3::prelude::*;

/// An array that the caller lends.
pub type Lent<'py, E = f64> = PyReadonlyArrayDyn<'py, E>;
/// An array that the caller gets.
pub type Given<'py, E = f64> = Bound<'py, PyArrayDyn<E>>;

/// The array's own memory, row after row.
pub fn rows<'a, E: Element>(array: &'a Lent<'_, E>) -> PyResult<&'a [E]> {
    // `as_slice` alone would also take Fortran order.
    let values = array.as_slice().ok().filter(|_| array.is_c_contiguous());
    values.ok_or_else(|| invalid("the array must be aligned and in C order"))
}

/// The sizes of an array that must have `N` axes.
pub fn sizes<const N: usize>(name: &str, shape: &[usize]) -> PyResult<[usize; N]> {
    let fault = |_| invalid(format!("{name} must have {N} axes, not {}", shape.len()));
    shape.try_into().map_err(fault)
}

/// Hands `values` to NumPy, with no copy.
pub fn give<'py, E: Element>(
    py: Python<'py>,
    shape: &[usize],
    values: Vec<E>,
) -> PyResult<Given<'py, E>> {
    let array = ArrayD::from_shape_vec(IxDyn(shape), values).map_err(invalid)?;
    Ok(PyArrayDyn::from_owned_array(py, array))
}

/// The value of `option` that the command line calls `word`.
pub fn choice<T: clap::ValueEnum>(option: &str, word: &str) -> PyResult<T> {
    T::from_str(word, false).map_err(|_| {
        let known = T::value_variants().iter().filter_map(T::to_possible_value);
        let known: Vec<_> = known.map(|value| value.get_name().to_owned()).collect();
        invalid(format!("{option} must be one of {known:?}, not {word:?}"))
    })
}
