//! Times the attentions of `symp` in `f32`. `bench/peers/forces.py` runs this beside PyTorch.
//!
//! `WASSERFLOW_SHAPES` lists the shapes, as `force|linear|heads,train|infer,batches,N,d` with spaces
//! between. `train` is causal, forward and backward; `infer` is unmasked and forward.

mod common;

use common::normals;
use criterion::{Criterion, SamplingMode, criterion_group, criterion_main};
use wasserflow::Cpu;
use wasserflow::core::symp::{Adjoints, Divisor, Forces, Tokens};

const SHAPES: &str =
    "force,train,16,128,64 force,infer,1,8192,16 linear,train,16,128,64 heads,train,16,128,64";
const HEADS: usize = 4;

fn attentions(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("forces");
    group.sampling_mode(SamplingMode::Flat);
    for name in common::shapes(SHAPES) {
        let [kind, mode, batches, rows, dim] = name.split(',').collect::<Vec<_>>()[..] else {
            panic!("a shape is kind,mode,batches,N,d");
        };
        let [batches, rows, dim] = [batches, rows, dim].map(|size| size.parse().expect("a size"));
        let (causal, count) = (mode == "train", batches * rows);
        let tokens = Tokens {
            causal,
            ..Tokens::unmasked(batches, rows, dim)
        };
        let scaled = |x: Vec<f32>| {
            x.iter()
                .map(|x| x * (dim as f32).powf(-0.25))
                .collect::<Vec<_>>()
        };
        let [q, k, v, out_bar] = [0, 1, 2, 3].map(|seed| scaled(normals(seed, count * dim)));
        let (qkv, kappa) = ([&q[..], &k, &v], normals(4, count));
        let (mut out, mut bars, mut kappa_bar) =
            (q.clone(), [(); 3].map(|_| q.clone()), kappa.clone());
        let mut log_mass = vec![0.0; count * if kind == "heads" { HEADS } else { 1 }];
        let mut cpu = Cpu::<f32>::default();
        let mut call = || {
            match kind {
                "force" => {
                    cpu.softmax_force::<f32>(tokens, qkv, &kappa, None, &mut out, &mut log_mass)
                }
                "heads" => cpu.attend_heads::<f32>(tokens, HEADS, qkv, &mut out, &mut log_mass),
                _ => cpu.linear_attention::<f32>(tokens, Divisor::Count, qkv, None, &mut out),
            }?;
            let (bars, seeds) = (
                bars.each_mut().map(Vec::as_mut_slice),
                (&out_bar[..], &kappa[..]),
            );
            match kind {
                _ if !causal => Ok(()),
                "force" => cpu.pull_softmax_force::<f32>(
                    tokens,
                    qkv,
                    &kappa,
                    &log_mass,
                    seeds,
                    bars,
                    &mut kappa_bar,
                ),
                "heads" => {
                    cpu.pull_heads::<f32>(tokens, HEADS, qkv, [&out, &out_bar], &log_mass, bars)
                }
                _ => cpu.pull_linear_attention::<f32>(tokens, Divisor::Count, qkv, &out_bar, bars),
            }
        };
        group.bench_function(&name, |bencher| bencher.iter(|| call().unwrap()));
    }
}

criterion_group! { name = benches; config = common::quick(); targets = attentions }
criterion_main!(benches);
