/* What newlib's start-up code lacks to run `example.c` and `test.c` on QEMU's mps2-an386. */
#include <stdint.h>

void _start(void);

static void reset(void) {
  *(volatile uint32_t *)0xe000ed88 |= 0xf << 20; /* Turns on the floating-point unit. */
  __asm__ volatile("dsb; isb");
  _start();
}

/* The first stack pointer and the reset handler. Link this section at address zero. */
__attribute__((section(".vectors"))) void (*const vectors[])(void) = {(void (*)(void))0x20010000, reset};
