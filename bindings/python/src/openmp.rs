//! Keeps PyTorch's threads off the cores while ours work.
//!
//! After each parallel operator, OpenMP's threads spin for milliseconds in wait for the next. A
//! kernel that runs in that time would share every core with one of them.

use std::ffi::{c_uint, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Mutex, Once};
use std::thread;

/// `GOMP_parallel`, which runs a function on every thread of the caller's team, the caller's too.
type Parallel = unsafe extern "C" fn(extern "C" fn(*mut c_void), *mut c_void, c_uint, c_uint);

type Region<'a> = &'a (dyn Fn() + Sync);

extern "C" fn enter(region: *mut c_void) {
    // SAFETY: `while_asleep` passes a pointer to a region that outlives the team's work.
    unsafe { (*region.cast::<Region<'_>>())() }
}

/// Runs `job` on this thread, in a parallel region whose other threads sleep until it is done.
///
/// # Safety
///
/// `parallel` must be the address of `GOMP_parallel`.
pub unsafe fn while_asleep<R: Send>(parallel: usize, job: impl Fn() -> R + Sync) -> R {
    let (caller, done, outcome) = (thread::current().id(), Once::new(), Mutex::new(None));
    let mut region: Region<'_> = &|| {
        if thread::current().id() != caller {
            return done.wait();
        }
        // A panic must not unwind through OpenMP's frames.
        let result = catch_unwind(AssertUnwindSafe(&job));
        *outcome.lock().expect("only the caller locks it") = Some(result);
        done.call_once(|| {});
    };
    // SAFETY: the caller vouches for the address, and the call returns once all threads have left.
    unsafe {
        let parallel: Parallel =
            std::mem::transmute(std::ptr::with_exposed_provenance::<()>(parallel));
        parallel(enter, (&raw mut region).cast(), 0, 0);
    }
    let outcome = outcome.into_inner().ok().flatten();
    let outcome = outcome.expect("the caller is one of the team");
    outcome.unwrap_or_else(|panic| resume_unwind(panic))
}
