//! Counts the instructions and the stack of a call, under QEMU with `-icount shift=0`.

use core::arch::asm;

/// Stack that is painted before a call, in words.
const PAINTED: usize = 1024;
const PAINT: u32 = 0xc5ac_ce55;

/// What a call cost.
pub struct Cost {
    pub instructions: u32,
    pub stack_bytes: usize,
}

/// Instructions so far, to the nearest 40: one tick of the board's 25 MHz SysTick.
#[cfg(target_arch = "arm")]
#[inline(always)]
fn clock() -> u32 {
    let systick = 0xe000_e010 as *mut u32;
    // SAFETY: these are SysTick's control, reload and current values, and nothing else uses them.
    let left = unsafe {
        systick.add(1).write_volatile(0xff_ffff);
        systick.write_volatile(0b101);
        systick.add(2).read_volatile()
    };
    (left.wrapping_neg() & 0xff_ffff) * 40
}

/// Instructions so far.
#[cfg(target_arch = "riscv32")]
#[inline(always)]
fn clock() -> u32 {
    let count;
    // SAFETY: machine mode may read this counter.
    unsafe { asm!("csrr {}, minstret", out(reg) count) };
    count
}

#[inline(never)]
pub fn cost(call: &mut dyn FnMut()) -> Cost {
    let top: *mut u32;
    // SAFETY: this only reads the stack pointer.
    unsafe {
        #[cfg(target_arch = "arm")]
        asm!("mov {}, sp", out(reg) top);
        #[cfg(target_arch = "riscv32")]
        asm!("mv {}, sp", out(reg) top);
    }
    let mut depth = PAINTED;
    while depth > 0 {
        // SAFETY: the words below the stack pointer are free RAM, and no interrupt is enabled.
        unsafe { top.sub(depth).write_volatile(PAINT) };
        depth -= 1;
    }
    let start = clock();
    core::hint::black_box(call)();
    let instructions = clock().wrapping_sub(start);
    depth = PAINTED;
    // SAFETY: these are the words that were painted.
    while depth > 0 && unsafe { top.sub(depth).read_volatile() } == PAINT {
        depth -= 1;
    }
    Cost {
        instructions,
        stack_bytes: 4 * depth,
    }
}

/// Fails unless a call of known cost reads as such.
pub fn calibrate() {
    let Cost {
        instructions,
        stack_bytes,
    } = cost(&mut || {
        core::hint::black_box(&mut [0_u32; 64]);
        // SAFETY: these do nothing.
        unsafe { asm!(".rept 20000", "nop", ".endr") };
    });
    assert!((20_000..20_300).contains(&instructions), "{instructions}");
    assert!((256..320).contains(&stack_bytes), "{stack_bytes}");
}
