/* The decoder of a counter. It accumulates count differences exactly, so neither rollover nor any
 * number of turns causes drift. mbgen_sensors.h describes the interface of a decoder. */
#ifndef MBGEN_ENCODER_H
#define MBGEN_ENCODER_H

#include "mbgen_scaled.h"

/* Circular axis: the phase is in [0, modulus), modulus <= 2^30, and each count adds
 * `phase_per_count`. So modulus / phase_per_count is the counts per turn, which need not be an
 * integer.
 * Linear axis: `modulus` is 0 and the phase is the count minus `origin`, in two's complement. */
typedef struct {
    uint32_t half_range; /* half the counter's range */
    uint32_t max_delta;  /* maximum counts per period; under half a turn on a circular axis */
    uint32_t modulus;
    uint32_t phase_per_count;
    uint32_t origin;
    int8_t sign;
    mbgen_scaled scaling; /* from the phase to the position */
} mbgen_encoder;

/* The indices of the decoder's state. */
enum { MBGEN_ENCODER_LAST_COUNT, MBGEN_ENCODER_PHASE };

/* Sign-extends a count or a count difference from the counter's width, and applies the joint's
 * sign. */
MBGEN_INLINE uint32_t mbgen_extend_sign(const mbgen_encoder *encoder, uint32_t counts)
{
    const uint32_t half_range = encoder->half_range;
    const uint32_t extended = ((counts & (2 * half_range - 1)) ^ half_range) - half_range;
    return encoder->sign < 0 ? 0 - extended : extended;
}

/* Wraps a phase in [-modulus, 2 modulus) into [0, modulus). */
MBGEN_INLINE uint32_t mbgen_wrap_phase(uint32_t phase, uint32_t modulus)
{
    return phase >> 31 ? phase + modulus : phase >= modulus ? phase - modulus : phase;
}

/* Returns (2^32 phase + bits * phase_per_count) mod modulus, computed by shift and add. */
MBGEN_AVR_NOINLINE uint32_t mbgen_multiply_modulo(uint32_t phase, uint32_t bits,
                                                  uint32_t phase_per_count, uint32_t modulus)
{
    MBGEN_NO_UNROLL
    for (uint_fast8_t i = 0; i < 32; i++, bits <<= 1) {
        phase *= 2;
        if (phase >= modulus)
            phase -= modulus;
        if (bits >> 31)
            phase += phase_per_count;
        if (phase >= modulus)
            phase -= modulus;
    }
    return phase;
}

/* Whether the counts per turn are a power of two, for which a mask wraps the phase. */
MBGEN_INLINE int mbgen_has_binary_modulus(const mbgen_encoder *encoder)
{
    return encoder->modulus && !(encoder->modulus & (encoder->modulus - 1));
}

/* Returns the phase of an absolute count. A negative count is -1 followed by its 32 bits. */
MBGEN_INLINE uint32_t mbgen_compute_initial_phase(const mbgen_encoder *encoder, int32_t count)
{
    const uint32_t modulus = encoder->modulus, phase_per_count = encoder->phase_per_count;
    const uint32_t bits = mbgen_extend_sign(encoder, (uint32_t)count);
    if (!modulus)
        return bits - encoder->origin;
    if (mbgen_has_binary_modulus(encoder))
        return (bits * phase_per_count) & (modulus - 1);

    /* With a negative sign, the minimum count maps to +2^31. */
    const int is_negative = bits > (uint32_t)INT32_MAX + (encoder->sign < 0);
    return mbgen_multiply_modulo(is_negative ? modulus - phase_per_count : 0, bits, phase_per_count,
                                 modulus);
}

/* Converts `phase` to a position in the units of x. */
MBGEN_INLINE int16_t mbgen_compute_position(const mbgen_encoder *encoder, uint32_t phase)
{
    if (encoder->modulus)
        return mbgen_scale_count(&encoder->scaling, (int32_t)phase);
    return mbgen_scale_and_saturate(&encoder->scaling, (int32_t)phase);
}

MBGEN_INLINE int16_t mbgen_init_encoder(const mbgen_encoder *encoder, uint32_t state[],
                                        int32_t count)
{
    const uint32_t phase = mbgen_compute_initial_phase(encoder, count);
    state[MBGEN_ENCODER_LAST_COUNT] = (uint32_t)count;
    state[MBGEN_ENCODER_PHASE] = phase;
    return mbgen_compute_position(encoder, phase);
}

/* Returns 0 if the count has changed by more than max_delta. */
MBGEN_INLINE int mbgen_decode_encoder(const mbgen_encoder *encoder, uint32_t state[], int32_t count,
                                      int16_t *position)
{
    const uint32_t delta =
        mbgen_extend_sign(encoder, (uint32_t)count - state[MBGEN_ENCODER_LAST_COUNT]);
    state[MBGEN_ENCODER_LAST_COUNT] = (uint32_t)count;
    const int is_plausible = delta + encoder->max_delta <= 2 * encoder->max_delta;
    uint32_t phase = state[MBGEN_ENCODER_PHASE] + delta * encoder->phase_per_count;
    if (mbgen_has_binary_modulus(encoder))
        phase &= encoder->modulus - 1;
    else if (encoder->modulus)
        phase = mbgen_wrap_phase(phase, encoder->modulus);
    state[MBGEN_ENCODER_PHASE] = phase;
    *position = mbgen_compute_position(encoder, phase);
    return is_plausible;
}

#endif
