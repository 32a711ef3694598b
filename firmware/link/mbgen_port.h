/* The board interface of the validation image. No function accesses any pin but the UART's. */
#ifndef MBGEN_PORT_H
#define MBGEN_PORT_H

#include <stdbool.h>
#include <stdint.h>

#define MBGEN_BAUD 115200UL
#define MBGEN_REGISTER(address) (*(volatile uint32_t *)(address))

/* Starts the clock, the timer, and the UART with 8 bits, no parity and one stop bit. */
void mbgen_port_init(void);

/* Both block until the UART is ready. */
uint8_t mbgen_port_receive(void);
void mbgen_port_send(uint8_t byte);

/* Returns the ticks, at MBGEN_TICK_HZ, since the timer was last started. */
void mbgen_port_start_timer(void);
uint32_t mbgen_port_ticks(void);

/* Returns the peak stack use in bytes, or 0 if unknown. The image's main file defines it. */
uint32_t mbgen_port_stack(void);

#endif
