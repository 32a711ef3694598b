/* An STM32F4 on a Nucleo-64, on its default 16 MHz internal oscillator. USART2, on PA2 and PA3, is
 * connected to the ST-LINK's serial port. Names follow ST's CMSIS headers. */
#include "mbgen_port.h"

#define RCC_AHB1ENR MBGEN_REGISTER(0x40023830UL)
#define RCC_APB1ENR MBGEN_REGISTER(0x40023840UL)
#define GPIOA_MODER MBGEN_REGISTER(0x40020000UL)
#define GPIOA_AFRL MBGEN_REGISTER(0x40020020UL)
#define USART2_SR MBGEN_REGISTER(0x40004400UL)
#define USART2_DR MBGEN_REGISTER(0x40004404UL)
#define USART2_BRR MBGEN_REGISTER(0x40004408UL)
#define USART2_CR1 MBGEN_REGISTER(0x4000440CUL)
#define SYSTICK_CTRL MBGEN_REGISTER(0xE000E010UL)
#define SYSTICK_LOAD MBGEN_REGISTER(0xE000E014UL)
#define SYSTICK_VAL MBGEN_REGISTER(0xE000E018UL)

enum { GPIOAEN = 1 << 0, USART2EN = 1 << 17 };
enum { RXNE = 1 << 5, TXE = 1 << 7, RE = 1 << 2, TE = 1 << 3, UE = 1 << 13 };
enum { TICK_ENABLE = 1 << 0, TICK_CORE_CLOCK = 1 << 2, TICK_MASK = 0xFFFFFF };

static uint32_t start_ticks;

void mbgen_port_init(void)
{
    RCC_AHB1ENR |= GPIOAEN;
    RCC_APB1ENR |= USART2EN;
    (void)RCC_APB1ENR; /* a peripheral needs two cycles after its clock starts */

    /* Alternate function 7. The debug pins are in the same port, and keep their modes. */
    GPIOA_AFRL = (GPIOA_AFRL & ~0xFF00U) | 0x7700U;
    GPIOA_MODER = (GPIOA_MODER & ~0xF0U) | 0xA0U;
    USART2_BRR = (MBGEN_CLOCK_HZ + MBGEN_BAUD / 2) / MBGEN_BAUD;
    USART2_CR1 = UE | TE | RE;

    SYSTICK_LOAD = TICK_MASK;
    SYSTICK_VAL = 0;
    SYSTICK_CTRL = TICK_ENABLE | TICK_CORE_CLOCK;
}

/* Reading SR and then DR also clears an overrun. */
uint8_t mbgen_port_receive(void)
{
    while (!(USART2_SR & RXNE)) {
    }
    return (uint8_t)USART2_DR;
}

void mbgen_port_send(uint8_t byte)
{
    while (!(USART2_SR & TXE)) {
    }
    USART2_DR = byte;
}

void mbgen_port_start_timer(void)
{
    start_ticks = SYSTICK_VAL;
}

/* SysTick counts down, and wraps after about one second. */
uint32_t mbgen_port_ticks(void)
{
    return (start_ticks - SYSTICK_VAL) & TICK_MASK;
}
