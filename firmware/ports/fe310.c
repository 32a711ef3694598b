/* The FE310 of a HiFive1, on its 16 MHz crystal. Names follow SiFive's Freedom E SDK. */
#include "mbgen_port.h"

#define PRCI(offset) MBGEN_REGISTER(0x10008000UL + (offset))
#define GPIO(offset) MBGEN_REGISTER(0x10012000UL + (offset))
#define UART(offset) MBGEN_REGISTER(0x10013000UL + (offset))

enum { HFROSCCFG = 0x00, HFXOSCCFG = 0x04, PLLCFG = 0x08, PLLOUTDIV = 0x0C };
enum { IOF_EN = 0x38, IOF_SEL = 0x3C };
enum { TXDATA = 0x00, RXDATA = 0x04, TXCTRL = 0x08, RXCTRL = 0x0C, DIV = 0x18 };

#define OSCILLATOR_ON (1U << 30)
#define OSCILLATOR_READY (1U << 31)
#define PLL_SELECT (1U << 16)
#define PLL_FROM_CRYSTAL (1U << 17)
#define PLL_BYPASS (1U << 18)
#define PLL_UNDIVIDED (1U << 8)
#define UART_PINS (3U << 16)
#define FIFO_BLOCKED (1U << 31) /* full in TXDATA, empty in RXDATA */

static uint32_t start_cycle;

/* The boot loader jumps here. */
__attribute__((section(".entry"), naked)) void mbgen_reset(void)
{
    __asm__("csrci mstatus, 8\n la sp, __stack\n j mbgen_boot");
}

static void start_oscillator(uint32_t offset)
{
    PRCI(offset) |= OSCILLATOR_ON;
    while (!(PRCI(offset) & OSCILLATOR_READY)) {
    }
}

void mbgen_port_init(void)
{
    /* The boot loader may leave any clock running. Use the ring oscillator during the change. */
    start_oscillator(HFROSCCFG);
    PRCI(PLLCFG) &= ~PLL_SELECT;
    start_oscillator(HFXOSCCFG);
    PRCI(PLLCFG) |= PLL_FROM_CRYSTAL | PLL_BYPASS;
    PRCI(PLLOUTDIV) = PLL_UNDIVIDED;
    PRCI(PLLCFG) |= PLL_SELECT;

    UART(DIV) = (MBGEN_CLOCK_HZ + MBGEN_BAUD / 2) / MBGEN_BAUD - 1;
    UART(TXCTRL) = 1;
    UART(RXCTRL) = 1;
    GPIO(IOF_SEL) &= ~UART_PINS;
    GPIO(IOF_EN) |= UART_PINS;
}

uint8_t mbgen_port_receive(void)
{
    uint32_t word;
    do
        word = UART(RXDATA);
    while (word & FIFO_BLOCKED);
    return (uint8_t)word;
}

void mbgen_port_send(uint8_t byte)
{
    while (UART(TXDATA) & FIFO_BLOCKED) {
    }
    UART(TXDATA) = byte;
}

static uint32_t read_cycle_counter(void)
{
    uint32_t count;
    __asm__ volatile("csrr %0, mcycle" : "=r"(count));
    return count;
}

void mbgen_port_start_timer(void)
{
    start_cycle = read_cycle_counter();
}

uint32_t mbgen_port_ticks(void)
{
    return read_cycle_counter() - start_cycle;
}
