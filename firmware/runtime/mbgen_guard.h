/* Bounds a command so that its joint can still stop before a limit of its position.
 *
 * The joint would stop at position + speed * (lead_time + stopping_time * |speed| / 32,768). Each
 * bound is the middle of the input's range, plus the gain times the distance from there to a limit.
 *
 * Include after mbgen_rig.h, and define before inclusion:
 *   MBGEN_EACH_GUARD(X)  X(input index, position index, velocity index,
 *                          lead_time, stopping_time, their fraction bits,
 *                          the limit that gives the lower bound, the other limit,
 *                          gain, its fraction bits, the lowest input, the highest input)
 *
 * Bounds: lead_time + stopping_time <= 30,001 and each limit is within 2^29 of zero. Each shift is
 * at least 1, so every sum fits in 32 bits. */
#ifndef MBGEN_GUARD_H
#define MBGEN_GUARD_H

#include "mbgen_math.h"

MBGEN_INLINE int32_t mbgen_predict_stop(int16_t position, int16_t speed, int16_t lead_time,
                                        int16_t stopping_time, int shift)
{
    const int32_t product = mbgen_multiply_i16(speed, stopping_time);
    const int16_t time = (int16_t)(lead_time + ((product < 0 ? -product : product) >> 15));
    return position + (mbgen_multiply_i16(speed, time) >> shift);
}

MBGEN_INLINE int16_t mbgen_compute_input_bound(int32_t distance, int16_t gain, int shift,
                                               int16_t low, int16_t high)
{
    const int32_t offset = mbgen_multiply_i16(mbgen_narrow_i16(distance, 0), gain) >> shift;
    return mbgen_clamp_i16(((int32_t)low + high) / 2 + offset, low, high);
}

/* Limits the lookup's u. The estimate must be relative to the first goal. */
MBGEN_INLINE void mbgen_guard_limits(const mbgen_loop *loop, int16_t u[])
{
#define MBGEN_APPLY_GUARD(i, position, velocity, lead_time, stopping_time, time_shift, first,     \
                          second, gain, shift, low, high)                                         \
    {                                                                                             \
        const int16_t *const x = loop->estimate;                                                  \
        const int32_t stop =                                                                      \
            mbgen_predict_stop(x[position], x[velocity], lead_time, stopping_time, time_shift);   \
        const int16_t lower = mbgen_compute_input_bound(first - stop, gain, shift, low, high);    \
        const int16_t upper = mbgen_compute_input_bound(second - stop, gain, shift, low, high);   \
        u[i] = mbgen_clamp_i16(u[i], lower, upper);                                               \
    }
    MBGEN_EACH_GUARD(MBGEN_APPLY_GUARD)
#undef MBGEN_APPLY_GUARD
}

#endif
