/* Entry point of the validation image. */
#include "mbgen_link.h"

#define STACK_FILL_BYTE 0xC5

/* From the linker: the stack grows down from __stack towards _end. */
extern uint8_t _end[], __stack[];

uint32_t mbgen_port_stack(void)
{
    const volatile uint8_t *byte = _end;
    while (*byte == STACK_FILL_BYTE)
        byte++;
    return (uint32_t)((uintptr_t)__stack - (uintptr_t)byte);
}

/* Fills the free RAM, up to a margin below this function's frame, to measure stack use. */
__attribute__((noinline)) static void fill_stack(void)
{
    const uintptr_t frame = (uintptr_t)__builtin_frame_address(0);
    for (volatile uint8_t *byte = _end; (uintptr_t)byte < frame - 32; byte++)
        *byte = STACK_FILL_BYTE;
}

int main(void)
{
    static mbgen_link link;
    fill_stack();
    mbgen_port_init();
    for (;;)
        mbgen_link_handle_byte(&link, mbgen_port_receive());
}
