/* The sectors on which the observer is scheduled, and the terms that its rows multiply.
 *
 * Each sector of the wrapped angles has a linearization of the dynamics and of the measurement function
 * y = h(x, u). A row of either multiplies the terms: the estimates that it depends on (an angle
 * relative to the sector's centre), the inputs, and the constant 32,768.
 *
 * Define before inclusion:
 *   MBGEN_ESTIMATE_COUNT      the states, then any disturbances, then any sensor biases
 *   MBGEN_INPUT_COUNT, MBGEN_READING_COUNT
 *   MBGEN_CIRCULAR_MASK       bit i is set if estimate i wraps; otherwise it saturates
 *   MBGEN_STATE_TERM_COUNT, and
 *   MBGEN_EACH_STATE_TERM(X)  X(term index, estimate index, bits, shift)
 *   MBGEN_SECTOR_BITS         the width of a sector's index
 *   MBGEN_EACH_SECTOR_ANGLE(X)  X(estimate index, bits, shift): the angle's highest `bits` bits are
 *                             at `shift` in that index. Any other state term has 0 bits.
 *   MBGEN_MODEL_SHIFT, MBGEN_GAIN_SHIFT        fraction bits
 *   MBGEN_DELAY_PERIODS, MBGEN_DELAY_FRACTION  whole periods, and 256ths of a period
 *
 * Bound: the magnitudes in a row sum to less than 61,000, so its dot product with 16-bit values
 * fits in 32 bits. */
#ifndef MBGEN_SECTORS_H
#define MBGEN_SECTORS_H

#include "mbgen_math.h"

#define MBGEN_TERM_COUNT (MBGEN_STATE_TERM_COUNT + MBGEN_INPUT_COUNT)
#define MBGEN_IS_CIRCULAR(i) ((int)(MBGEN_CIRCULAR_MASK >> (i) & 1))

MBGEN_STATIC_ASSERT(MBGEN_ESTIMATE_COUNT <= 32, states_fit_in_a_mask);
MBGEN_STATIC_ASSERT(MBGEN_MODEL_SHIFT >= 1 && MBGEN_MODEL_SHIFT <= 24, model_shift_is_in_range);
MBGEN_STATIC_ASSERT(MBGEN_GAIN_SHIFT >= 1 && MBGEN_GAIN_SHIFT <= 24, gain_shift_is_in_range);
MBGEN_STATIC_ASSERT(MBGEN_SECTOR_BITS >= 0 && MBGEN_SECTOR_BITS <= 8, sector_fits_in_a_byte);
MBGEN_STATIC_ASSERT(MBGEN_DELAY_FRACTION >= 0 && MBGEN_DELAY_FRACTION < 256, fraction_is_below_one);
MBGEN_STATIC_ASSERT(MBGEN_TERM_COUNT <= 255 && MBGEN_READING_COUNT <= 255, counts_fit_in_a_byte);
MBGEN_STATIC_ASSERT(MBGEN_MEMBER_LENGTH(mbgen_loop, estimate) == MBGEN_ESTIMATE_COUNT,
                    loop_has_each_state);

/* Returns the highest `bits` bits of `angle`, rounded to nearest. */
MBGEN_INLINE uint8_t mbgen_round_angle(int16_t angle, int bits)
{
    const uint16_t rounded_angle = (uint16_t)((uint16_t)angle + (0x8000u >> bits));
    return (uint8_t)((uint8_t)(rounded_angle >> 8) >> (8 - bits));
}

MBGEN_INLINE uint_fast8_t mbgen_get_sector_index(const int16_t x[])
{
    uint8_t sector_index = 0;
#define MBGEN_INSERT_BITS(i, bits, shift) \
    sector_index |= (uint8_t)(mbgen_round_angle(x[i], bits) << shift);
    MBGEN_EACH_SECTOR_ANGLE(MBGEN_INSERT_BITS)
#undef MBGEN_INSERT_BITS
    (void)x;
    return sector_index;
}

/* Returns the angle whose highest `bits` bits are the lowest of `field`. */
MBGEN_INLINE uint16_t mbgen_get_sector_centre(unsigned field, int bits)
{
    return (uint16_t)((unsigned)(uint8_t)(field << (8 - bits)) << 8);
}

/* Writes the state terms of x in the sector `sector_index`. */
MBGEN_INLINE void mbgen_gather_state_terms(const int16_t x[], uint_fast8_t sector_index,
                                           int16_t terms[])
{
#define MBGEN_GATHER_TERM(term, i, bits, shift) \
    terms[term] = mbgen_subtract_angles(        \
        (uint16_t)x[i], mbgen_get_sector_centre((unsigned)sector_index >> shift, bits));
    MBGEN_EACH_STATE_TERM(MBGEN_GATHER_TERM)
#undef MBGEN_GATHER_TERM
    (void)x, (void)sector_index, (void)terms; /* the model of an integrator has no state term */
}

#endif
