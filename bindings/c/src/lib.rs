//! The core's operators for C, in single precision. `include/wasserflow.h` is generated from this.
#![no_std]

mod attention;
mod memory;
mod rwpo;
mod score;
mod status;

pub use attention::*;
pub use rwpo::*;
pub use score::*;
pub use status::*;

/// Never called in a release build, as linking with the feature `forbid-panic` shows.
#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    #[cfg(feature = "forbid-panic")]
    {
        // SAFETY: nothing defines this symbol, so no program that calls it can be linked.
        unsafe extern "C" {
            safe fn a_panic_is_reachable();
        }
        a_panic_is_reachable();
    }
    loop {
        core::hint::spin_loop();
    }
}
