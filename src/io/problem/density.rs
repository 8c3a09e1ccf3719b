//! A density, written `{ mean = …, variance = … }`, `{ mixture = […] }`, `{ log_density = "…" }`
//! or `{ samples = "…" }`.

use super::{Error, Scope, Table, Value};
use crate::compute::density::{Density, Gaussian};
use crate::compute::expression::Id;
use crate::io::points::Points;
use crate::math::linalg::Matrix;

/// The most components of a mixture, times the entries of each one's covariance.
const MOST_ENTRIES: usize = 1 << 24;

/// Where a density lives.
#[derive(Clone, Copy, Debug)]
pub struct Space<'a> {
    /// The name of every coordinate. If the scope has fewer variables, those are one particle's,
    /// and what the file gives for them holds for each particle independently.
    pub names: &'a [String],
    /// The least and greatest value of each of the scope's variables, over which a `log_density`
    /// is normalised. Those left out are unbounded.
    pub support: &'a [[f64; 2]],
    /// Whether a variance may be zero.
    pub admits_points: bool,
}

impl<'a> Space<'a> {
    /// All of space, for a density with no point masses.
    pub fn unbounded(names: &'a [String]) -> Self {
        Self {
            names,
            support: &[],
            admits_points: false,
        }
    }
}

impl Scope {
    /// The keys that [`Scope::density`] reads.
    pub const DENSITY: [&'static str; 6] = [
        "mean",
        "variance",
        "covariance",
        "mixture",
        "log_density",
        "samples",
    ];

    /// The density that `table` gives in any one of its forms, and the notes from reading it.
    /// `samples` is a path from the folder of the problem file.
    pub fn density(
        &mut self,
        table: &Table<'_>,
        space: Space<'_>,
    ) -> Result<(Density, Vec<String>), Error> {
        let sizes @ [period, dim] = [self.variable_names().len(), space.names.len()];
        let gaussian = Self::GAUSSIAN.iter().find_map(|key| table.get(key));
        let others = Self::DENSITY[3..].iter();
        let others = others.filter_map(|&key| Some((key, table.get(key)?)));
        let mut forms = (gaussian.map(|value| ("mean", value)).into_iter()).chain(others);
        let (form, second) = (forms.next(), forms.next());
        if let Some((_, second)) = second {
            return Err(second.error(
                "give only one of a mean and variance, a mixture, a log_density or samples",
            ));
        }
        let density = match form {
            Some(("samples", value)) => return self.samples(&value, space),
            // Components that fit one particle are each particle's own.
            Some(("mixture", value)) => match self.mixture(&value, [period; 2], space) {
                Ok(own) => own.repeated(dim / period),
                Err(_) => self.mixture(&value, sizes, space)?,
            },
            Some(("log_density", value)) => {
                let id = self.expression(&value)?;
                let foreign = self.graph.inputs(period..2 * period);
                if self
                    .graph
                    .mentions(&[id], &[&[Id::TIME], &foreign[..]].concat())
                {
                    return Err(value.error("this may use the variables alone, and not t"));
                }
                let mut support = space.support.to_vec();
                support.resize(period, [f64::NEG_INFINITY, f64::INFINITY]);
                let own = Density::from_log_density(&mut self.graph, id, &support);
                (own.map_err(|fault| value.error(fault))?).repeated(dim / period)
            }
            _ => {
                let gaussian = self.component(table, sizes, space.admits_points)?;
                let mean = table.require("mean")?;
                Density::gaussian(gaussian).map_err(|fault| mean.error(fault))?
            }
        };
        Ok((density, Vec::new()))
    }

    fn mixture(
        &mut self,
        list: &Value<'_>,
        sizes: [usize; 2],
        space: Space<'_>,
    ) -> Result<Density, Error> {
        let (items, most) = (list.items(), (MOST_ENTRIES / sizes[1].pow(2)).min(1024));
        if !list.is_list() || !(1..=most).contains(&items.len()) {
            return Err(list.expected(format_args!(
                "a list of 1 to {most} tables, each with a share, a mean and a variance"
            )));
        }
        let mut components = Vec::new();
        for item in items {
            let table = item.table(&[&Self::GAUSSIAN[..], &["share"]].concat())?;
            let share = self.positive(&table.require("share")?)?;
            components.push((share, self.component(&table, sizes, space.admits_points)?));
        }
        Density::mixture(components).map_err(|fault| list.error(fault))
    }

    fn samples(
        &self,
        value: &Value<'_>,
        space: Space<'_>,
    ) -> Result<(Density, Vec<String>), Error> {
        let (path, own) = (value.path()?, self.variable_names());
        let read = |names: &[String]| {
            let points = Points::read(&path, names, &Default::default());
            let Points { values, notes, .. } = points.map_err(|fault| value.error(fault))?;
            let density = Density::samples(values, names.len());
            let density = density.map_err(|fault| value.error(fault))?;
            Ok((density.repeated(space.names.len() / names.len()), notes))
        };
        read(space.names).or_else(|fault: Error| match own.len() < space.names.len() {
            true => read(own).map_err(|_| fault),
            false => Err(fault),
        })
    }

    /// The keys of a Gaussian.
    const GAUSSIAN: [&'static str; 3] = ["mean", "variance", "covariance"];

    /// A Gaussian in `dim` variables, from a mean and either variances or a covariance matrix.
    /// What is given for `period` variables is repeated. A mean may name its entries, as
    /// `{ x2 = 3 }` does, and the others are zero.
    fn component(
        &mut self,
        table: &Table<'_>,
        [period, dim]: [usize; 2],
        admits_points: bool,
    ) -> Result<Gaussian, Error> {
        let mean = match table.require("mean")? {
            sparse if sparse.is_table() => self.by_name(&sparse, period)?.repeat(dim / period),
            given => self.numbers(&given, [period, dim], Self::number)?,
        };
        let (given, size, block) = match (table.get("variance"), table.get("covariance")) {
            (Some(_), Some(both)) => {
                return Err(both.error("give the variance or the covariance, not both"));
            }
            (None, Some(given)) => {
                let repeats = given.items().len() == period;
                let size = if repeats { period } else { dim };
                let entries = given.square(size)?;
                let entries = entries.iter().map(|entry| self.number(entry));
                (given, size, entries.collect::<Result<_, _>>()?)
            }
            (_, None) => {
                let given = table.require("variance")?;
                let read = match admits_points {
                    true => Self::not_negative,
                    false => Self::positive,
                };
                let diagonal = self.numbers(&given, [period, dim], read)?;
                let entry = |i, j| if i == j { diagonal[i] } else { 0.0 };
                (given, dim, Matrix::from_fn(dim, dim, entry).values)
            }
        };
        let entry = |i: usize, j: usize| match i / size == j / size {
            true => block[i % size * size + j % size],
            false => 0.0,
        };
        let covariance = Matrix::from_fn(dim, dim, entry).values;
        let gaussian = Gaussian { mean, covariance };
        let is_valid = |density: Density| admits_points || density.is_smooth();
        if !Density::gaussian(gaussian.clone()).is_ok_and(is_valid) {
            return Err(given.error("this must be symmetric and positive definite"));
        }
        Ok(gaussian)
    }
}
