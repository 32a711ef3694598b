/* From floats to the controller's integers, without libm. */
#ifndef MBGEN_UNITS_H
#define MBGEN_UNITS_H

#include <stdint.h>

/* Tests the IEEE 754 exponent, since -ffast-math removes a comparison that looks for NaN. */
static inline int mbgen_is_finite(float value)
{
    union {
        float value;
        uint32_t bits;
    } number;
    number.value = value;
    return (number.bits & UINT32_C(0x7F800000)) != UINT32_C(0x7F800000);
}

/* Rounds and saturates. */
static inline int16_t mbgen_from_float(float counts)
{
    if (counts >= 32767.0f)
        return INT16_MAX;
    if (counts > -32768.0f)
        return (int16_t)(counts + (counts < 0.0f ? -0.5f : 0.5f));
    return INT16_MIN;
}

/* 65,536 counts a turn. An angle too large to have a fraction gives half a turn. */
static inline int16_t mbgen_from_angle(float radians)
{
    const float turns = radians * 0.159154943f;
    if (!(turns > -8388608.0f && turns < 8388608.0f))
        return INT16_MIN;
    const float counts = (turns - (float)(int32_t)turns) * 65536.0f;
    return (int16_t)(uint16_t)(int32_t)(counts + (counts < 0.0f ? -0.5f : 0.5f));
}

#endif
