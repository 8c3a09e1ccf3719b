//! The network's equations, on any device.

use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use serde_json::{Value, from_value, json};
use std::borrow::Borrow;
use wasserflow::core::Element;
use wasserflow::lm::{Architecture, Attention, Block, Decoder, Divide, Momentum, Network, Substep};
use wasserflow::tape::{Calculus, Tape};

const VOCABULARY: usize = 11;
/// Past one tile of every kernel, and not a whole number of them.
const CONTEXT: usize = 70;

fn cast<A: Element, B: Element>(values: &[A]) -> Vec<B> {
    values.iter().map(|x| x.to()).collect()
}

/// Each error must be within `tolerance` of the largest exact entry, or of one. NaN fails.
#[track_caller]
pub fn assert_close(what: &str, actual: &[f64], exact: &[f64], tolerance: f64) {
    assert_eq!(actual.len(), exact.len(), "{what}");
    let scale = exact.iter().fold(1.0, |scale: f64, x| scale.max(x.abs()));
    for (at, (actual, exact)) in actual.iter().zip(exact).enumerate() {
        let close = (actual - exact).abs() <= tolerance * scale;
        assert!(close, "{what}[{at}] is {actual}, not {exact}");
    }
}

fn logits<D: Calculus>(
    device: D,
    network: &Network,
    parameters: &[f64],
    ids: &[u32],
    sequences: usize,
) -> Vec<f64> {
    let mut tape = Tape::new(device);
    let parameters = tape.constant(&cast(parameters)).unwrap();
    let logits = network
        .logits(&mut tape, parameters, ids, sequences)
        .unwrap();
    cast(&tape.read(logits.var).unwrap())
}

/// The mean loss and its gradient.
pub fn slope<D: Calculus>(
    device: D,
    network: &Network,
    parameters: &[f64],
    text: [&[u32]; 2],
    sequences: usize,
) -> (f64, Vec<f64>) {
    let (mut tape, weight) = (Tape::new(device), 1.0 / text[0].len() as f64);
    let parameters = tape.input(&cast(parameters)).unwrap();
    let loss = network
        .loss(&mut tape, parameters, text, sequences, weight)
        .unwrap();
    let one = tape.device().upload(&[D::Real::of(1.0)]).unwrap();
    tape.pull(&[(loss, one.borrow())]).unwrap();
    let gradient = tape.read_derivative(parameters).unwrap();
    (tape.read(loss).unwrap()[0].to(), cast(&gradient))
}

fn numbers(value: &Value) -> Vec<f64> {
    match value {
        Value::Array(values) => values.iter().flat_map(numbers).collect(),
        number => vec![number.as_f64().unwrap()],
    }
}

pub fn vectors_match<D: Calculus>(device: impl Fn() -> D, tolerance: f64) {
    let cases: Vec<Value> =
        serde_json::from_str(include_str!("../vectors/sympformer/models.json")).unwrap();
    assert_eq!(cases.len(), 13);
    for case in cases {
        let (inputs, outputs, config) =
            (&case["inputs"], &case["outputs"], &case["inputs"]["config"]);
        let architecture = json!({
            "block": config["block"],
            "attention": config["attention"],
            "mlp": config["mlp"].as_str().unwrap_or("shared"),
            "momentum": config["y0"],
            "divisor": if config["norm"] == config["context"] { "fixed" } else { "count" },
            "layers": config["layers"],
            "width": config["d"],
            "heads": config["heads"],
            "context": config["context"],
        });
        let vocabulary = config["vocab"].as_u64().unwrap() as usize;
        let network = Network::new(from_value(architecture).unwrap(), vocabulary).unwrap();
        assert_eq!(
            network.tensors().count(),
            inputs["params"].as_object().unwrap().len()
        );
        let given = network
            .tensors()
            .flat_map(|(name, _)| numbers(&inputs["params"][name]));
        let parameters: Vec<_> = given.collect();
        let [ids, targets]: [Vec<u32>; 2] =
            ["tokens", "targets"].map(|name| from_value(inputs[name].clone()).unwrap());

        let check = |what: &str, actual: &[f64], exact: &Value| {
            assert_close(
                &format!("{}: {what}", case["name"]),
                actual,
                &numbers(exact),
                tolerance,
            );
        };
        check(
            "logits",
            &logits(device(), &network, &parameters, &ids, 1),
            &outputs["logits"],
        );
        let (loss, gradient) = slope(device(), &network, &parameters, [&ids, &targets], 1);
        check("loss", &[loss], &outputs["loss"]);
        for (name, range) in network.tensors() {
            check(&name, &gradient[range], &outputs["grads"][&name]);
        }
    }
}

/// Every block with either attention. The other choices take turns.
pub fn every_kind() -> impl Iterator<Item = Architecture> {
    let kinds =
        Block::all().flat_map(|block| [(block, Attention::Softmax), (block, Attention::Linear)]);
    kinds
        .enumerate()
        .map(|(n, (block, attention))| Architecture {
            block,
            attention,
            mlp: [Substep::Shared, Substep::Separate, Substep::Displacement][n % 3],
            momentum: if n % 5 == 3 {
                Momentum::Zero
            } else {
                Momentum::Table
            },
            divisor: if n % 4 == 1 {
                Divide::Fixed
            } else {
                Divide::Count
            },
            layers: 2,
            width: 6,
            heads: 2,
            context: CONTEXT,
        })
}

pub fn network(architecture: Architecture) -> Network {
    Network::new(architecture, VOCABULARY).unwrap()
}

/// Parameters that are far enough from their start for tokens to act on each other strongly.
pub fn parameters(network: &Network) -> Vec<f64> {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(0);
    let first = network.first_values::<f64>(0).unwrap();
    first
        .iter()
        .map(|x| x + rng.random_range(-0.4..0.4))
        .collect()
}

pub fn ids(seed: u64, count: usize) -> Vec<u32> {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
    (0..count)
        .map(|_| rng.random_range(0..VOCABULARY as u32))
        .collect()
}

/// Changing later tokens changes no bit of earlier logits. Cutting them off, or running beside
/// another sequence, changes only the rounding.
pub fn is_causal<D: Calculus>(device: impl Fn() -> D, architecture: Architecture, tolerance: f64) {
    let (network, what) = (network(architecture), format!("{architecture:?}"));
    let (parameters, text) = (parameters(&network), ids(1, CONTEXT));
    let logits = |ids: &[u32], sequences| logits(device(), &network, &parameters, ids, sequences);
    let whole = logits(&text, 1);
    for cut in [1, 33, CONTEXT - 2] {
        let (mut changed, kept) = (text.clone(), cut * VOCABULARY);
        changed[cut] = (text[cut] + 1) % VOCABULARY as u32;
        let other = logits(&changed, 1);
        assert_close(&what, &other[..kept], &whole[..kept], 0.0);
        let next = kept + VOCABULARY..kept + 2 * VOCABULARY;
        assert_ne!(
            other[next.clone()],
            whole[next],
            "{what}: a token must act on the next"
        );
        assert_close(&what, &logits(&text[..cut], 1), &whole[..kept], tolerance);
    }
    let both = logits(&[ids(2, CONTEXT), text].concat(), 2);
    assert_close(&what, &both[whole.len()..], &whole, tolerance);
}

pub fn decodes_as_a_whole<D: Calculus>(
    device: impl Fn() -> D,
    architecture: Architecture,
    tolerance: f64,
) {
    let (network, what) = (network(architecture), format!("{architecture:?}"));
    let (parameters, text) = (parameters(&network), ids(1, CONTEXT));
    let whole = logits(device(), &network, &parameters, &text, 1);
    let mut decoder = Decoder::new(device(), &network, &cast(&parameters)).unwrap();
    for pieces in [&[1, 1, 1, 30, 1, 35, 1][..], &[67, 1, 2]] {
        let mut fed = 0;
        for piece in pieces {
            let next = decoder.feed(&text[fed..fed + piece]).unwrap();
            fed += piece;
            let exact = &whole[(fed - 1) * VOCABULARY..fed * VOCABULARY];
            assert_close(&what, &cast(&next), exact, tolerance);
        }
        assert_eq!(decoder.room(), 0);
        assert!(decoder.feed(&[0]).is_err() && decoder.feed(&[]).is_err());
    }
}
