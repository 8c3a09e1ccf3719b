//! Problems written as TOML.

use super::{Chain, Fault, Mean, Problem};
use crate::compute::expression::{Function, Id};
use crate::io::problem::{self, Document, Error, Scope, Table, Value};
use crate::math::columns::plain;
use std::path::Path;

const KEYS: [&str; 11] = [
    "rates",
    "noise",
    "initial",
    "t_end",
    "states",
    "mean",
    "free_energy",
    "parameters",
    "times",
    "report_every",
    "title",
];

/// A problem file, read and checked.
#[derive(Clone, Debug)]
pub struct ProblemFile {
    /// What to hand to [`simulate`](super::simulate).
    pub problem: Problem,
    /// The name of each state.
    pub states: Vec<String>,
    /// The file's `title`, or nothing.
    pub title: String,
}

impl ProblemFile {
    /// Reads the file at `path`; `-` is standard input.
    pub fn read(path: &Path) -> Result<Self, Error> {
        Self::parse(&problem::read_text(path)?, &path.display().to_string())
    }

    /// Reads `text`. Messages call it `name`.
    pub fn parse(text: &str, name: &str) -> Result<Self, Error> {
        let document = Document::parse(text, name)?;
        let file = document.root().table(&KEYS)?;
        let (rates, states) = (file.require("rates")?, states(&file)?);
        let (noise, t_end) = (file.require("noise")?, file.require("t_end")?);
        // A state may be called `mean`, and is then a key below `[rates]`.
        let mut optional = KEYS.to_vec();
        optional.retain(|&key| states.iter().all(|state| state != key));
        file.check_placement(&optional)?;
        let mut scope = Scope::new(&states);
        scope.define_parameters(file.get("parameters"))?;

        let chain = Chain::new(&rate_matrix(&mut scope, &rates, &states)?)
            .map_err(|fault| rates.error(refusal(fault, &states)))?;
        let t_end = scope.positive(&t_end)?;
        let typed = file.get("free_energy");
        let problem = Problem {
            mean: file
                .get("mean")
                .as_ref()
                .map_or(Ok(Mean::default()), mean)?,
            noise: scope.not_negative(&noise)?,
            initial: match file.get("initial") {
                Some(given) => initial(&mut scope, &given, &states)?,
                None => chain.stationary().to_vec(),
            },
            times: scope.times(&file, t_end)?,
            free_energy: typed
                .map(|given| free_energy(&mut scope, &given, &states, &chain))
                .transpose()?,
            chain,
            t_end,
        };
        Ok(Self {
            problem,
            states,
            title: file.title()?.into(),
        })
    }
}

/// The names that are listed, or else `p1`, `p2` and so on.
fn states(file: &Table<'_>) -> Result<Vec<String>, Error> {
    let (rates, most) = (file.require("rates")?, Chain::MAX_STATES);
    let numbered = |count: usize| (1..=count).map(|i| format!("p{i}")).collect();
    let names: Vec<String> = match file.get("states") {
        Some(count) if count.literal().is_ok() => numbered(count.count(2..=most)?),
        Some(names) => names.variables(most)?,
        None if rates.is_table() => return Err(rates.error("list the names in states too")),
        None => numbered(rates.items().len()),
    };
    match names.len() {
        count if (2..=most).contains(&count) => Ok(names),
        _ => Err(rates.expected(format_args!("a row for each of 2 to {most} states"))),
    }
}

/// The rates, row by row, from a list of rows or from a table of tables by name.
fn rate_matrix(scope: &mut Scope, given: &Value<'_>, states: &[String]) -> Result<Vec<f64>, Error> {
    let n = states.len();
    let mut rates = vec![0.0; n * n];
    if given.is_table() {
        for (name, place, row) in given.entries()? {
            let unknown = || row.error_at(place, "there is no state of this name");
            let from = states
                .iter()
                .position(|state| state == name)
                .ok_or_else(unknown)?;
            rates[from * n..][..n].copy_from_slice(&scope.by_name(&row, n)?);
        }
    } else {
        for (rate, entry) in rates.iter_mut().zip(given.square(n)?) {
            *rate = scope.number(&entry)?;
        }
    }
    // The diagonal is not used, but it shows a matrix that is not what the user takes it for.
    for (i, (row, state)) in rates.chunks(n).zip(states).enumerate() {
        let leaving = row.iter().sum::<f64>() - row[i];
        if row[i] != 0.0 && (row[i] + leaving).abs() > 0.01 * leaving.abs() {
            let hint = match row[i] > 0.0 {
                true => "these are rates, not probabilities",
                false => "a row holds the rates out of one state, so you may need to transpose",
            };
            let sum = plain(-leaving);
            return Err(given.error(format_args!(
                "the diagonal entry of {state} must be 0 or {sum}; {hint}"
            )));
        }
    }
    Ok(rates)
}

/// Why the rates were refused, in the file's own names.
fn refusal(fault: Fault, states: &[String]) -> String {
    let name = |i: usize| &states[i];
    match fault {
        Fault::Rate(i, j) => format!(
            "the rate from {} to {} must not be negative",
            name(i),
            name(j)
        ),
        Fault::OneWay(i, j) => format!(
            "the chain is not reversible: there is a rate from {} to {}, and none back",
            name(i),
            name(j)
        ),
        Fault::Disconnected(i) => format!(
            "the chain is not connected: no path leads from {} to {}; give each part a file of its own",
            name(0),
            name(i)
        ),
        Fault::Irreversible(i, j) => format!(
            "the chain is not reversible: round a cycle through {} and {}, the product of the rates \
             depends on the direction; if rounding is the cause, write exact rates such as \"1/3\"",
            name(i),
            name(j)
        ),
        other => other.to_string(),
    }
}

fn mean(given: &Value<'_>) -> Result<Mean, Error> {
    match given
        .text()
        .map(|text| text.trim().to_lowercase())
        .as_deref()
    {
        Some("logarithmic" | "log") => Ok(Mean::Logarithmic),
        Some("geometric") => Ok(Mean::Geometric),
        Some("arithmetic") => Ok(Mean::Arithmetic),
        _ => Err(given.expected("\"logarithmic\", \"geometric\" or \"arithmetic\"")),
    }
}

/// The start, scaled to remove the rounding in its sum.
fn initial(scope: &mut Scope, given: &Value<'_>, states: &[String]) -> Result<Vec<f64>, Error> {
    let point = match given.is_table() {
        true => scope.by_name(given, states.len())?,
        false => scope.numbers(given, [states.len(); 2], Scope::number)?,
    };
    if let Some((_, state)) = point.iter().zip(states).find(|(p, _)| **p < 0.0) {
        return Err(given.error(format_args!("{state} must not be negative")));
    }
    match point.iter().sum::<f64>() {
        total @ 0.98..=1.02 => Ok(point.iter().map(|p| p / total).collect()),
        total => Err(given.error(format_args!(
            "the probabilities sum to {}, not to 1",
            plain(total)
        ))),
    }
}

/// A typed free energy, in which `kl` is the default one.
fn free_energy(
    scope: &mut Scope,
    given: &Value<'_>,
    states: &[String],
    chain: &Chain,
) -> Result<Function, Error> {
    let (graph, mut terms) = (&mut scope.graph, Vec::new());
    for (i, &mass) in chain.stationary().iter().enumerate() {
        let names = [
            ("p".into(), graph.input(i)),
            ("mass".into(), graph.constant(mass)),
        ];
        let term = graph.parse("p*log(p/mass)", &names.into());
        terms.push(term.map_err(|fault| given.error(fault))?);
    }
    scope.names.entry("kl".into()).or_insert(graph.sum(&terms));
    let energy = scope.expression(given)?;
    if scope.graph.mentions(&[energy], &[Id::TIME]) {
        return Err(given.error("this cannot use the time t"));
    }
    Function::new(&mut scope.graph, energy, states.len()).map_err(|fault| given.error(fault))
}
