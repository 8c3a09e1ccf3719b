/* A small Cortex-M4F, within QEMU's mps2-an386. */
MEMORY {
  FLASH : ORIGIN = 0x00000000, LENGTH = 512K
  RAM   : ORIGIN = 0x20000000, LENGTH = 32K
}
