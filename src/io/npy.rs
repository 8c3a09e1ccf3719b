//! NumPy's `.npy` files.

use half::f16;
use npyz::{AutoSerialize, DType, Deserialize, NpyFile, Order, TypeChar, WriterBuilder};
use std::io;
use std::path::Path;

/// How every such file begins.
pub(crate) const MAGIC: &[u8] = b"\x93NUMPY";

/// The values of an [`Array`], row-major.
#[derive(Clone, Debug, PartialEq)]
pub enum Values {
    /// `float16`.
    F16(Vec<f16>),
    /// `float32`.
    F32(Vec<f32>),
    /// `float64`.
    F64(Vec<f64>),
}

impl Values {
    /// The same numbers as `float64`.
    pub fn widen(self) -> Vec<f64> {
        match self {
            Self::F16(values) => values.into_iter().map(f64::from).collect(),
            Self::F32(values) => values.into_iter().map(f64::from).collect(),
            Self::F64(values) => values,
        }
    }
}

/// A table of floats.
#[derive(Clone, Debug, PartialEq)]
pub struct Array {
    /// The number of rows.
    pub rows: usize,
    /// The number of columns, or nothing for an array of one axis.
    pub columns: Option<usize>,
    /// The values.
    pub values: Values,
}

/// Why a file is not a table of numbers.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// It could not be read.
    #[error("{0}")]
    Io(#[from] io::Error),
    /// It does not begin as a `.npy` file of plain numbers does.
    #[error("it is not a .npy file of plain numbers; write one with numpy.save")]
    Header,
    /// It holds something other than real numbers.
    #[error(
        "it holds {0} values, not floats, integers or booleans; convert it with .astype(float)"
    )]
    Type(String),
    /// It has no axes, or more than two.
    #[error("it has {0} axes; reshape it to rows by columns")]
    Axes(usize),
    /// Its size disagrees with its shape.
    #[error(
        "its shape is {shape:?}, but {bytes} bytes of values follow; it is cut short or damaged"
    )]
    Length {
        /// The shape in the header.
        shape: Vec<u64>,
        /// The bytes after the header.
        bytes: usize,
    },
}

impl Array {
    /// Reads a file of one or two axes, in either order and either byte order. Integers and
    /// booleans become `float64`.
    pub fn read(path: &Path) -> Result<Self, Error> {
        Self::parse(&std::fs::read(path)?)
    }

    /// [`Array::read`] for a file's bytes.
    pub fn parse(bytes: &[u8]) -> Result<Self, Error> {
        let (shape, values) = typed(bytes)?;
        let (rows, columns) = match *shape {
            [rows] => (rows, None),
            [rows, columns] => (rows, Some(columns)),
            _ => return Err(Error::Axes(shape.len())),
        };
        Ok(Self {
            rows,
            columns,
            values,
        })
    }

    /// Writes the array in C order. An earlier file is replaced only by a whole one.
    pub fn write(&self, path: &Path) -> io::Result<()> {
        super::files::replace(path, |out| self.write_to(out))
    }

    pub(crate) fn write_to(&self, out: &mut dyn io::Write) -> io::Result<()> {
        let shape = [self.rows].into_iter().chain(self.columns);
        let shape: Vec<u64> = shape.map(|n| n as u64).collect();
        match &self.values {
            Values::F16(values) => write_values(out, &shape, values),
            Values::F32(values) => write_values(out, &shape, values),
            Values::F64(values) => write_values(out, &shape, values),
        }
    }
}

/// The shape and the row-major values of an array of floats, integers or booleans, with any axes.
pub(crate) fn numbers(bytes: &[u8]) -> Result<(Vec<usize>, Vec<f64>), Error> {
    typed(bytes).map(|(shape, values)| (shape, values.widen()))
}

/// [`numbers`], with floats in their own format.
fn typed(bytes: &[u8]) -> Result<(Vec<usize>, Values), Error> {
    fn widened<E: Deserialize + Copy>(
        file: NpyFile<&[u8]>,
        widen: fn(E) -> f64,
    ) -> io::Result<Values> {
        Ok(Values::F64(
            row_major(file)?.into_iter().map(widen).collect(),
        ))
    }
    let (file, payload) = open(bytes)?;
    let refusal = Error::Type(file.dtype().descr());
    let DType::Plain(kind) = file.dtype() else {
        return Err(refusal);
    };
    let read: fn(NpyFile<&[u8]>) -> io::Result<Values> = match (kind.type_char(), kind.size_field())
    {
        (TypeChar::Bool, 1) => |file| widened::<bool>(file, f64::from),
        (TypeChar::Uint, 1) => |file| widened::<u8>(file, f64::from),
        (TypeChar::Uint, 2) => |file| widened::<u16>(file, f64::from),
        (TypeChar::Uint, 4) => |file| widened::<u32>(file, f64::from),
        (TypeChar::Uint, 8) => |file| widened(file, |value: u64| value as f64),
        (TypeChar::Int, 1) => |file| widened::<i8>(file, f64::from),
        (TypeChar::Int, 2) => |file| widened::<i16>(file, f64::from),
        (TypeChar::Int, 4) => |file| widened::<i32>(file, f64::from),
        (TypeChar::Int, 8) => |file| widened(file, |value: i64| value as f64),
        (TypeChar::Float, 2) => |file| row_major(file).map(Values::F16),
        (TypeChar::Float, 4) => |file| row_major(file).map(Values::F32),
        (TypeChar::Float, 8) => |file| row_major(file).map(Values::F64),
        _ => return Err(refusal),
    };
    check_length(&file, kind.size_field(), payload)?;
    let shape = file.shape().iter().map(|&side| side as usize).collect();
    Ok((shape, read(file)?))
}

/// The file with its header read, and the number of bytes that follow that.
fn open(bytes: &[u8]) -> Result<(NpyFile<&[u8]>, usize), Error> {
    let payload = payload(bytes).ok_or(Error::Header)?;
    Ok((
        NpyFile::new(bytes).map_err(|_| Error::Header)?,
        payload.len(),
    ))
}

/// Fails unless so many `bytes` are the file's values, each of this `size`.
fn check_length(file: &NpyFile<&[u8]>, size: u64, bytes: usize) -> Result<(), Error> {
    let shape = file.shape().to_vec();
    match shape
        .iter()
        .try_fold(size, |all, &side| all.checked_mul(side))
        == Some(bytes as u64)
    {
        true => Ok(()),
        false => Err(Error::Length { shape, bytes }),
    }
}

/// What follows the header, if the header is safe to parse. The parser allocates whatever length
/// a header claims, and its time doubles with each nested bracket.
fn payload(bytes: &[u8]) -> Option<&[u8]> {
    let (length, rest) = bytes
        .get(8..)?
        .split_at_checked(if bytes[6] == 1 { 2 } else { 4 })?;
    let length = length
        .iter()
        .rev()
        .fold(0, |sum, &byte| sum << 8 | usize::from(byte));
    let (header, payload) = rest.split_at_checked(length)?;
    let operators = header.iter().filter(|byte| b"([{+-".contains(byte)).count();
    (length <= 1 << 16 && operators <= 6).then_some(payload)
}

fn row_major<E: Deserialize + Copy>(file: NpyFile<&[u8]>) -> io::Result<Vec<E>> {
    let (order, shape) = (file.order(), file.shape().to_vec());
    let values = file.into_vec::<E>()?;
    if order == Order::C {
        return Ok(values);
    }
    // The digits of a row-major index, from its last, are those of Fortran's from its first.
    let place = |index: u64| {
        let digit = |(rest, place), &side| (rest / side, place * side + rest % side);
        shape.iter().rev().fold((index, 0), digit).1
    };
    Ok((0..values.len() as u64)
        .map(|index| values[place(index) as usize])
        .collect())
}

/// Writes an array of any `shape`, in C order.
pub(crate) fn write_values<'a, E: AutoSerialize + Copy + 'a>(
    out: &mut dyn io::Write,
    shape: &[u64],
    values: impl IntoIterator<Item = &'a E>,
) -> io::Result<()> {
    let options = npyz::WriteOptions::<E>::new().default_dtype().shape(shape);
    let mut writer = options.writer(out).begin_nd()?;
    writer.extend(values.into_iter().copied())?;
    writer.finish()
}
