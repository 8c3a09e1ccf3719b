//! PyTorch's tensors as buffers of a device, and the tapes that work on them.
//!
//! A tensor arrives as an address. `wasserflow/torch.py`, the only caller, vouches for it: the
//! memory is contiguous, of the place's type, and alive until the call returns; an output overlaps
//! nothing; and on a GPU, all work on it is in the order of the place's stream.

use pyo3::prelude::*;
use std::any::Any;
use std::ops::{Deref, DerefMut};
use std::sync::{Mutex, PoisonError};
use wasserflow::Cpu;
use wasserflow::core::Error;
use wasserflow::core::backend::Reals;
use wasserflow::cuda::{Borrowed, Cuda};
use wasserflow::device::DeviceError;
use wasserflow::tape::{Calculus, Tape};

/// An address, and the number of elements there.
#[derive(FromPyObject)]
pub struct Tensor(usize, usize);

/// Where tensors live.
#[derive(Clone, Copy, PartialEq, FromPyObject)]
pub enum Place {
    Cpu { double: bool },
    Cuda { card: usize, stream: usize },
}

/// A device that can work in a tensor's own memory.
pub trait Shared: Calculus + Send + 'static {
    type Reader<'a>: Deref<Target = Reals<Self>>;
    type Writer<'a>: DerefMut<Target = Reals<Self>>;
    /// The most idle tapes to keep.
    const SPARES: usize;

    fn open(place: Place) -> Result<Self, DeviceError>;
    fn reader<'a>(&self, tensor: &'a Tensor) -> Result<Self::Reader<'a>, DeviceError>;
    fn writer<'a>(&self, tensor: &'a Tensor) -> Result<Self::Writer<'a>, DeviceError>;
}

impl Tensor {
    fn on_host<T>(&self) -> Result<*mut [T], Error> {
        let first = std::ptr::with_exposed_provenance_mut::<T>(self.0);
        let usable = !first.is_null() && first.is_aligned();
        (usable.then(|| std::ptr::slice_from_raw_parts_mut(first, self.1))).ok_or(Error::Shape)
    }
}

macro_rules! in_host_memory {
    ($($real:ty),*) => {$(
        impl Shared for Cpu<$real> {
            type Reader<'a> = &'a [$real];
            type Writer<'a> = &'a mut [$real];
            const SPARES: usize = 16;

            fn open(_: Place) -> Result<Self, DeviceError> {
                Ok(Self::default())
            }

            fn reader<'a>(&self, tensor: &'a Tensor) -> Result<&'a [$real], DeviceError> {
                // SAFETY: the caller's promise, above.
                Ok(unsafe { &*tensor.on_host()? })
            }

            fn writer<'a>(&self, tensor: &'a Tensor) -> Result<&'a mut [$real], DeviceError> {
                // SAFETY: likewise.
                Ok(unsafe { &mut *tensor.on_host()? })
            }
        }
    )*};
}

in_host_memory!(f32, f64);

impl Shared for Cuda {
    type Reader<'a> = Borrowed<f32>;
    type Writer<'a> = Borrowed<f32>;
    /// A graph can die on a thread that has another card current, where freeing would be unordered.
    const SPARES: usize = usize::MAX;

    fn open(place: Place) -> Result<Self, DeviceError> {
        let Place::Cuda { card, stream } = place else {
            unreachable!("the place chooses the device");
        };
        // SAFETY: PyTorch never destroys its streams, and a tape keeps its buffers to itself.
        Ok(unsafe { Self::on_stream(card, stream) }?)
    }

    fn reader(&self, tensor: &Tensor) -> Result<Borrowed<f32>, DeviceError> {
        // SAFETY: the caller's promise, above.
        Ok(unsafe { self.borrow_memory(tensor.0 as u64, tensor.1) }?)
    }

    fn writer(&self, tensor: &Tensor) -> Result<Borrowed<f32>, DeviceError> {
        self.reader(tensor)
    }
}

/// Idle tapes. A fresh one would fault its pages in, or on a GPU open cuBLAS, in every call.
static IDLE: Mutex<Vec<(Place, Box<dyn Any + Send>)>> = Mutex::new(Vec::new());

struct Movable<D: Shared>(Tape<'static, D>);

// SAFETY: the device and its arrays are `Send`. A tape is not, only because it boxes the rules of
// its operators, and those of `layers.rs` hold nothing but sizes, numbers and variables.
unsafe impl<D: Shared> Send for Movable<D> {}

/// An empty tape, which is kept for another recording when this is dropped.
pub struct Rented<D: Shared>(Place, Option<Box<Movable<D>>>);

impl<D: Shared> Rented<D> {
    pub fn at(place: Place) -> Result<Self, DeviceError> {
        let mut idle = IDLE.lock().unwrap_or_else(PoisonError::into_inner);
        let found = idle.iter().rposition(|(at, _)| *at == place);
        let spare = found.and_then(|found| idle.remove(found).1.downcast().ok());
        drop(idle);
        let mut tape: Box<Movable<D>> = match spare {
            Some(tape) => tape,
            None => Box::new(Movable(Tape::new(D::open(place)?))),
        };
        tape.0.clear();
        Ok(Self(place, Some(tape)))
    }

    pub fn tape(&mut self) -> &mut Tape<'static, D> {
        &mut self.1.as_mut().expect("only `drop` takes the tape").0
    }
}

impl<D: Shared> Drop for Rented<D> {
    fn drop(&mut self) {
        let mut idle = IDLE.lock().unwrap_or_else(PoisonError::into_inner);
        let kept = idle.iter().filter(|(at, _)| *at == self.0).count();
        if let Some(tape) = self.1.take().filter(|_| kept < D::SPARES) {
            idle.push((self.0, tape));
        }
    }
}
