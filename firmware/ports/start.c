/* Startup code for Cortex-M and RISC-V. It uses the symbols of mbgen's linker script. */
#include <stdint.h>

extern uint32_t mbgen_data_load[], mbgen_data[], mbgen_bss[], _end[];
int main(void);

/* The stores are volatile, so that the compiler emits no call to memcpy or memset. */
void mbgen_boot(void)
{
    const uint32_t *source = mbgen_data_load;
    volatile uint32_t *destination = mbgen_data;
    while ((uintptr_t)destination < (uintptr_t)mbgen_bss)
        *destination++ = *source++;
    while ((uintptr_t)destination < (uintptr_t)_end)
        *destination++ = 0;
    main();
}
