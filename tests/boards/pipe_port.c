/* The device side of the protocol as a host program: requests on stdin, replies on stdout. */
#include <stdio.h>

#define MBGEN_TICK_HZ 1000000UL
#include "mbgen_link.h"

void mbgen_port_send(uint8_t byte)
{
    putchar(byte);
    if (!byte)
        fflush(stdout);
}

void mbgen_port_start_timer(void) {}

uint32_t mbgen_port_ticks(void)
{
    return 7;
}

uint32_t mbgen_port_stack(void)
{
    return 99;
}

int main(void)
{
    static mbgen_link link;
    for (int byte; (byte = getchar()) != EOF;)
        mbgen_link_handle_byte(&link, (uint8_t)byte);
    return 0;
}
