//! Start-up, printing and exit, on either emulated board or on the host.

#[cfg(not(target_os = "none"))]
pub use std::println;

#[cfg(target_os = "none")]
pub use semihosting::println;

#[cfg(target_os = "none")]
#[cfg_attr(target_arch = "arm", cortex_m_rt::entry)]
#[cfg_attr(target_arch = "riscv32", riscv_rt::entry)]
fn start() -> ! {
    let result = crate::main();
    if let Err(error) = result {
        println!("error: {error}");
    }
    semihosting::process::exit(result.is_err().into())
}

#[cfg(target_os = "none")]
#[panic_handler]
fn panic(info: &core::panic::PanicInfo) -> ! {
    println!("{info}");
    semihosting::process::exit(1)
}
