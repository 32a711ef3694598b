/* Table lookup: selects a record for a state and evaluates its affine law.
 *
 * Define before inclusion:
 *   MBGEN_CHANNEL_COUNT    number of states that the lookup reads, as z[]
 *   MBGEN_CIRCULAR_COUNT   number of leading channels that are angles, with 65,536 counts per turn
 *   MBGEN_INPUT_COUNT      number of inputs
 *   MBGEN_CANDIDATE_COUNT  number of nearest records that are compared by estimated cost
 *   MBGEN_LAW_SHIFT        fraction bits of a gain
 *
 * The generator checks each bound stated below against the table, so no z causes an overflow. */
#ifndef MBGEN_LOOKUP_H
#define MBGEN_LOOKUP_H

#include "mbgen_math.h"

#define MBGEN_LOOKUP_FORMAT 2

typedef struct {
    /* An angle for a circular channel; otherwise in the format of mbgen_scale_state. */
    uint16_t centre[MBGEN_CHANNEL_COUNT];
    /* For each input, the gains and then the bias, which is a gain on the constant 32,768. */
    int16_t law[MBGEN_INPUT_COUNT][MBGEN_CHANNEL_COUNT + 1];
#if MBGEN_CANDIDATE_COUNT > 1
    /* Estimated cost = 256 value + |factor d >> shift|^2, where d holds the weighted differences
     * and `factor` is upper triangular. */
    uint16_t value, shift;
    int16_t factor[MBGEN_CHANNEL_COUNT * (MBGEN_CHANNEL_COUNT + 1) / 2];
#endif
} mbgen_record;

/* The generator packs a record as 16-bit words, with no padding. */
MBGEN_STATIC_ASSERT(sizeof(mbgen_record) ==
                        2 * (MBGEN_CHANNEL_COUNT + MBGEN_INPUT_COUNT * (MBGEN_CHANNEL_COUNT + 1) +
                             (MBGEN_CANDIDATE_COUNT > 1) *
                                 (2 + MBGEN_CHANNEL_COUNT * (MBGEN_CHANNEL_COUNT + 1) / 2)),
                    record_has_no_padding);

typedef struct {
    const uint16_t *weights;
    const mbgen_record *records;
} mbgen_table;

/* Returns the table whose weights, and then records, are stored in `words`. */
static inline mbgen_table mbgen_map_table(const uint16_t words[])
{
    mbgen_table table;
    table.weights = words;
    table.records = (const mbgen_record *)(words + MBGEN_CHANNEL_COUNT);
    return table;
}

/* Applies the weights to z once, so that the scan does not have to: a scaled non-circular channel
 * is in [0, weight), weight < 2^15. `mirror_mask` is 0, or -1 to negate z by XOR, which is exact to
 * one count. */
static inline void mbgen_scale_state(const uint16_t weights[], const mbgen_int z[],
                                     mbgen_int mirror_mask, mbgen_int scaled_state[])
{
    MBGEN_UNROLL
    for (int i = 0; i < MBGEN_CHANNEL_COUNT; i++) {
        const uint32_t offset_binary = (uint16_t)((uint16_t)(z[i] ^ mirror_mask) ^ 0x8000u);
        scaled_state[i] = i < MBGEN_CIRCULAR_COUNT
                              ? z[i] ^ mirror_mask
                              : (mbgen_int)((offset_binary * MBGEN_READ(weights[i])) >> 16);
    }
}

/* Returns the weighted difference from the record's centre in channel i.
 * Bound: it fits in 16 bits. */
static inline mbgen_int mbgen_compute_weighted_difference(const uint16_t weights[],
                                                          const mbgen_record *record,
                                                          const mbgen_int scaled_state[], int i)
{
    const uint16_t centre = MBGEN_READ(record->centre[i]);
    if (i >= MBGEN_CIRCULAR_COUNT)
        return scaled_state[i] - (mbgen_int)centre;
    const int16_t difference = mbgen_subtract_angles((uint16_t)scaled_state[i], centre);
    return (mbgen_int)(mbgen_multiply_i16(difference, (mbgen_int)MBGEN_READ(weights[i])) >> 16);
}

/* Returns the sum of the squared weighted differences. Bound: it is below UINT32_MAX. */
static inline uint32_t mbgen_compute_distance(const uint16_t weights[], const mbgen_record *record,
                                              const mbgen_int scaled_state[])
{
    uint32_t sum = 0;
    MBGEN_UNROLL
    for (int i = 0; i < MBGEN_CHANNEL_COUNT; i++)
        sum +=
            mbgen_square_i16(mbgen_compute_weighted_difference(weights, record, scaled_state, i));
    return sum;
}

#if MBGEN_CANDIDATE_COUNT == 1

/* Returns the nearest of `record_count` >= 1 records. Ties go to the first. */
static inline const mbgen_record *mbgen_select_record(const uint16_t weights[],
                                                      const mbgen_record *record,
                                                      unsigned record_count,
                                                      const mbgen_int scaled_state[])
{
    const mbgen_record *const end = record + record_count, *best_record = record;
    uint32_t min_distance = UINT32_MAX;
    MBGEN_NO_UNROLL
    do {
        const uint32_t distance = mbgen_compute_distance(weights, record, scaled_state);
        if (distance < min_distance) {
            min_distance = distance;
            best_record = record;
        }
    } while (++record != end);
    return best_record;
}

#else
#include "mbgen_candidates.h"
#endif

/* Returns one input's deviation from its equilibrium value, before clamping. A circular channel
 * enters as its difference from the centre, and any other unchanged. If `mirror_mask` is -1 instead
 * of 0, the law is that of the mirrored record. Bound: the sum fits in 32 bits. */
static inline int32_t mbgen_evaluate_law(const mbgen_record *record, int input_index,
                                         const mbgen_int z[], mbgen_int mirror_mask)
{
    const int16_t *const law = record->law[input_index];
    const int16_t bias = (int16_t)MBGEN_READ(law[MBGEN_CHANNEL_COUNT]);
    int32_t sum = mbgen_multiply_by_32768(bias);
    if (mirror_mask)
        sum = -sum;
    MBGEN_UNROLL
    for (int i = 0; i < MBGEN_CHANNEL_COUNT; i++) {
        mbgen_int term = z[i];
        if (i < MBGEN_CIRCULAR_COUNT) {
            const uint16_t centre = MBGEN_READ(record->centre[i]);
            term = mbgen_subtract_angles((uint16_t)term,
                                         mirror_mask ? (uint16_t)(0u - centre) : centre);
        }
        sum += mbgen_multiply_i16((int16_t)MBGEN_READ(law[i]), term);
    }
    return sum >> MBGEN_LAW_SHIFT;
}

/* Writes each input's deviation from its equilibrium value, and returns the index of the selected
 * record. */
static inline unsigned mbgen_evaluate_table(mbgen_table table, unsigned record_count,
                                            const mbgen_int z[], mbgen_int mirror_mask,
                                            int32_t deviations[])
{
    mbgen_int scaled_state[MBGEN_CHANNEL_COUNT];
    mbgen_scale_state(table.weights, z, mirror_mask, scaled_state);
    const mbgen_record *const record =
        mbgen_select_record(table.weights, table.records, record_count, scaled_state);
    for (int i = 0; i < MBGEN_INPUT_COUNT; i++)
        deviations[i] = mbgen_evaluate_law(record, i, z, mirror_mask);
    return (unsigned)(record - table.records);
}

#endif
