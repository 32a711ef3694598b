// Validates the controller on this board, and drives no pin. Upload it, then run
//
//     mbgen validate DIR --port PORT
#define MBGEN_TICK_HZ 1000000UL
#include "mbgen_link.h"

static mbgen_link session;
static uint32_t start_us;

void mbgen_port_send(uint8_t value)
{
    Serial.write(value);
}

void mbgen_port_start_timer(void)
{
    start_us = micros();
}

uint32_t mbgen_port_ticks(void)
{
    return micros() - start_us;
}

uint32_t mbgen_port_stack(void)
{
    return 0;
}

void setup()
{
    Serial.begin(MBGEN_BAUD);
}

void loop()
{
    while (Serial.available() > 0)
        mbgen_link_handle_byte(&session, (uint8_t)Serial.read());
}
