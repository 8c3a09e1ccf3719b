//! Why the GPU could not be used.

use super::KERNELS;
use cudarc::cublas::result::CublasError;
use cudarc::driver::DriverError;
use cudarc::driver::sys::CUresult;

/// Why the GPU could not be opened, or could not do what was asked.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An operator refused its arguments.
    #[error(transparent)]
    Operator(#[from] wasserflow_core::Error),
    /// The driver's library is not installed, or is only the toolkit's link-time stub.
    #[error("no NVIDIA driver was found (libcuda.so.1, or nvcuda.dll); install it or use the CPU")]
    NoDriver,
    /// A matrix product was asked for, and the toolkit's library for it is not installed.
    #[error(
        "derivatives on the GPU need cuBLAS (libcublas.so), which was not found; install it or use the CPU"
    )]
    NoBlas,
    /// A failure of cuBLAS, by its name.
    #[error("cuBLAS failed with {0}")]
    Blas(String),
    /// The driver sees no card.
    #[error("the NVIDIA driver sees no GPU; check CUDA_VISIBLE_DEVICES or use the CPU")]
    NoCard,
    /// The crate was built without nvcc, for the reason given.
    #[error(
        "this build has no GPU kernels ({0}); install the CUDA toolkit, set NVCC to its nvcc and \
         build again, or use the CPU"
    )]
    NoKernels(&'static str),
    /// The card is older than Turing.
    #[error("the GPU has compute capability {major}.{minor}, and the kernels need 7.5 or later")]
    OldCard {
        /// The major version of its compute capability.
        major: i32,
        /// The minor version.
        minor: i32,
    },
    /// The driver is older than the compiler.
    #[error(
        "the NVIDIA driver cannot load the kernels ({0}); install a driver for CUDA {KERNELS} or \
         later, or build with an nvcc as old as the driver"
    )]
    OldDriver(String),
    /// A buffer of `f64` was given to a primitive.
    #[error("the GPU kernels take f16 and f32, not f64; convert the data or use the CPU")]
    Double,
    /// No kernel of this name was compiled.
    #[error("no GPU kernel `{0}` was compiled; formulas are listed in cuda/build/formulas.rs")]
    NoKernel(String),
    /// A count is beyond what the kernels index.
    #[error("the problem is too large for the GPU kernels, which take up to 2^30 rows or columns")]
    TooLarge,
    /// A network has more layers than a kernel's arguments hold.
    #[error("the GPU kernels take up to {} hidden layers", super::abi::MAX_LAYERS - 1)]
    TooDeep,
    /// The card's memory is full.
    #[error("the GPU is out of memory; use fewer particles or the CPU")]
    OutOfMemory,
    /// Any other failure of the driver, by its name.
    #[error("the NVIDIA driver failed with {0}")]
    Driver(String),
}

impl From<CublasError> for Error {
    fn from(CublasError(status): CublasError) -> Self {
        Self::Blas(format!("{status:?}"))
    }
}

impl From<DriverError> for Error {
    fn from(DriverError(code): DriverError) -> Self {
        match code {
            CUresult::CUDA_ERROR_STUB_LIBRARY => Self::NoDriver,
            CUresult::CUDA_ERROR_NO_DEVICE => Self::NoCard,
            CUresult::CUDA_ERROR_OUT_OF_MEMORY => Self::OutOfMemory,
            CUresult::CUDA_ERROR_INVALID_IMAGE
            | CUresult::CUDA_ERROR_INVALID_PTX
            | CUresult::CUDA_ERROR_NO_BINARY_FOR_GPU
            | CUresult::CUDA_ERROR_UNSUPPORTED_PTX_VERSION => Self::OldDriver(format!("{code:?}")),
            _ => Self::Driver(format!("{code:?}")),
        }
    }
}
