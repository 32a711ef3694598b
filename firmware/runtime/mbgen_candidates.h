/* Record selection by estimated cost-to-go among the nearest records. Part of mbgen_lookup.h. */
#ifndef MBGEN_CANDIDATES_H
#define MBGEN_CANDIDATES_H

#define MBGEN_MAX_ROOT 8191

/* Returns the record's quadratic estimate of the cost-to-go at `scaled_state`. Bound: each row of
 * `factor` times the weighted differences fits in 32 bits. Each root saturates at four times the
 * largest `value`, so the sum of their squares also fits. */
static inline uint32_t mbgen_estimate_cost(const uint16_t weights[], const mbgen_record *record,
                                           const mbgen_int scaled_state[])
{
    const int16_t *factor = record->factor;
    uint32_t sum = (uint32_t)MBGEN_READ(record->value) << 8;
    for (int row = 0; row < MBGEN_CHANNEL_COUNT; row++) {
        int32_t row_sum = 0;
        for (int i = row; i < MBGEN_CHANNEL_COUNT; i++, factor++) {
            const mbgen_int difference =
                mbgen_compute_weighted_difference(weights, record, scaled_state, i);
            row_sum += mbgen_multiply_i16((int16_t)MBGEN_READ(*factor), difference);
        }
        const int16_t root =
            mbgen_clamp_i16(row_sum >> MBGEN_READ(record->shift), -MBGEN_MAX_ROOT, MBGEN_MAX_ROOT);
        sum += mbgen_square_i16(root);
    }
    return sum;
}

/* Returns the record with the lowest estimated cost among the MBGEN_CANDIDATE_COUNT nearest. Ties
 * go to the nearer record. */
static inline const mbgen_record *mbgen_select_record(const uint16_t weights[],
                                                      const mbgen_record *record,
                                                      unsigned record_count,
                                                      const mbgen_int scaled_state[])
{
    const mbgen_record *const end = record + record_count, *best_record = record,
                              *nearest[MBGEN_CANDIDATE_COUNT];
    uint32_t distances[MBGEN_CANDIDATE_COUNT], min_cost = UINT32_MAX;
    MBGEN_UNROLL
    for (int i = 0; i < MBGEN_CANDIDATE_COUNT; i++) {
        nearest[i] = record;
        distances[i] = UINT32_MAX;
    }

    /* Insertion sort by distance. With too few records, the first one pads the list. */
    MBGEN_NO_UNROLL
    do {
        const uint32_t distance = mbgen_compute_distance(weights, record, scaled_state);
        for (int i = MBGEN_CANDIDATE_COUNT - 1; i >= 0 && distance < distances[i]; i--) {
            if (i + 1 < MBGEN_CANDIDATE_COUNT) {
                nearest[i + 1] = nearest[i];
                distances[i + 1] = distances[i];
            }
            nearest[i] = record;
            distances[i] = distance;
        }
    } while (++record != end);

    MBGEN_NO_UNROLL
    for (int i = 0; i < MBGEN_CANDIDATE_COUNT; i++) {
        const uint32_t cost = mbgen_estimate_cost(weights, nearest[i], scaled_state);
        if (cost < min_cost) {
            min_cost = cost;
            best_record = nearest[i];
        }
    }
    return best_record;
}

#endif
