//! The Jacobian-trace primitive.

use super::abi::{Fields, Layer, MAX_LAYERS, Pointer, TRACE_PARTICLES, TRACE_VECTORS};
use super::backend::rows as rows_of;
use super::buffer::width;
use super::launch::{Grid, count};
use super::{Buffer, Cuda, Error};
use wasserflow_core::Element;
use wasserflow_core::score::{Network, Trace, Triple};

/// Warps for each multiprocessor when their vectors overflow into global memory.
const OVERFLOW_WARPS: usize = 8;

impl Trace for Cuda {
    fn fields<E: Element>(
        &mut self,
        network: Network<'_, Buffer<f32>>,
        time: f32,
        rows: usize,
        [x, score]: [&Buffer<E>; 2],
        out: Triple<&mut Buffer<E>>,
    ) -> Result<(), Error> {
        width::<E>()?;
        let Network { dim, widths, .. } = network;
        let lengths = Triple {
            position: out.position.len(),
            log_density: out.log_density.len(),
            score: out.score.len(),
        };
        network.check(
            network.parameters.len(),
            rows,
            [x.len(), score.len()],
            lengths,
        )?;
        let hidden = widths.len();
        if hidden >= MAX_LAYERS {
            return Err(Error::TooDeep);
        }
        self.scratch.reclaim();

        // The parameters are u, V, c, then A if there is one, then W and b for each layer.
        let mut rest = network.parameters.pointer();
        let time_weights = rest.take(widths[0]);
        let mut layers = [Layer::default(); MAX_LAYERS];
        layers[hidden] = self.layer(widths[hidden - 1], dim)?.read(&mut rest, true);
        let skip = match network.skip {
            true => self.layer(dim, dim)?.read(&mut rest, false),
            false => Layer::default(),
        };
        let inputs = [dim].into_iter().chain(widths.iter().copied());
        for ((layer, inputs), &outputs) in layers.iter_mut().zip(inputs).zip(widths) {
            *layer = self.layer(inputs, outputs)?.read(&mut rest, true);
        }
        let coupling = match *widths {
            [only] => self.layer(1, only)?,
            [first, second] => self.layer(first, second)?,
            _ => Layer::default(),
        };
        let entries = |layer: &Layer| (layer.inputs as usize + 3) * (layer.outputs as usize + 3);
        let largest = layers
            .iter()
            .chain([&skip])
            .map(entries)
            .fold(0, usize::max);

        let widest = widths.iter().copied().fold(dim, usize::max);
        count(widest * TRACE_PARTICLES)?;
        let vectors = TRACE_VECTORS + hidden * if hidden > 2 { 4 } else { 3 };
        let room = vectors * widest * TRACE_PARTICLES;
        let mut grid = Grid {
            blocks: rows.div_ceil(TRACE_PARTICLES),
            threads: 32,
            shared: room * size_of::<f32>(),
        };
        let mut overflow = Pointer::default();
        // Any more would leave a multiprocessor too few warps to hide its latency.
        if grid.shared > self.shared_limit / 4 {
            grid.blocks = grid.blocks.min(OVERFLOW_WARPS * self.multiprocessors);
            (overflow, grid.shared) = (self.lend(&[grid.blocks, room])?, 0);
        }

        let fields = Fields {
            position: rows_of(x, 0, dim),
            score: rows_of(score, 0, dim),
            velocity: rows_of(out.position, 0, dim),
            divergence: rows_of(out.log_density, 0, 1),
            pull: rows_of(out.score, 0, dim),
            rows: count(rows)?,
            dim: count(dim)?,
            activation: network.activation as u32,
            time,
            time_weights,
            hidden: count(hidden)?,
            layers,
            skip,
            coupling,
            widest: count(widest)?,
            room: room as u64,
            overflow,
        };
        // SAFETY: the network checked every length, and the copies and vectors were sized above.
        unsafe {
            self.launch("trace_prepare", Grid::covering(largest), &fields)?;
            self.launch("trace_fields", grid, &fields)
        }
    }
}

impl Cuda {
    /// A layer with room for its two padded copies, and no parameters yet.
    fn layer(&mut self, inputs: usize, outputs: usize) -> Result<Layer, Error> {
        Ok(Layer {
            inputs: count(inputs)?,
            outputs: count(outputs)?,
            forward: self.lend(&[inputs, outputs.next_multiple_of(4)])?,
            backward: self.lend(&[outputs, inputs.next_multiple_of(4)])?,
            ..Layer::default()
        })
    }
}

impl Layer {
    /// Takes this layer's parameters from the front of `rest`.
    fn read(mut self, rest: &mut Pointer<f32>, biased: bool) -> Self {
        self.weights = rest.take(self.inputs as usize * self.outputs as usize);
        if biased {
            self.bias = rest.take(self.outputs as usize);
        }
        self
    }
}
