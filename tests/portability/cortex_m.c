/* Cortex-M4 startup code: sets the stack pointer, and enables the FPU before the C library starts. */
extern void _start(void);

static void reset(void) {
  *(volatile unsigned *)0xE000ED88u |= 0xFu << 20; /* CPACR: full access to coprocessors 10 and 11 */
  __asm__ volatile("dsb\n\tisb");
  _start();
}

__attribute__((section(".vectors"), used)) static const struct {
  unsigned stack;
  void (*start)(void);
} vectors = {0x20400000u, reset};
