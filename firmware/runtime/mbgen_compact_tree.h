/* Tree lookup for size: 8-bit coefficients, and one loop that evaluates both planes and laws.
 *
 * Define before inclusion:
 *   MBGEN_STATE_COUNT  length of x[]
 *   MBGEN_INPUT_COUNT  number of inputs
 *   MBGEN_LAW_SHIFT    fraction bits of a gain
 *
 * A tree is an array of rows in preorder: a plane, the subtree of its negative side, and then that
 * of its other side. A leaf has one row per input. */
#ifndef MBGEN_COMPACT_TREE_H
#define MBGEN_COMPACT_TREE_H

#include "mbgen_math.h"

#define MBGEN_LOOKUP_FORMAT 2

/* The gains on x; the bias, which is a gain on the constant 32,768; and a tag, which is stored with
 * its sign bit inverted. A plane's tag is minus the size of its first subtree in bytes. A law's tag
 * is positive, and its coefficients are in units of twice the tag. */
typedef int8_t mbgen_row[MBGEN_STATE_COUNT + 2];

typedef struct {
    const mbgen_row *rows;
} mbgen_table;

/* Returns the table whose rows are stored in `words`. */
static inline mbgen_table mbgen_map_table(const uint16_t words[])
{
    mbgen_table table;
    table.rows = (const mbgen_row *)words;
    return table;
}

/* Writes each input's deviation from its equilibrium value, before clamping, and returns the leaf
 * index. `mirror_mask` is 0, or -1 for the mirror image. It is applied to the bias instead of x,
 * which gives the bitwise complement of a row's value at -x.
 * Bound: the generator checks that the value of each plane and law fits in 32 bits. */
static inline unsigned mbgen_evaluate_table(mbgen_table table, unsigned leaf_count,
                                            const int16_t x[], mbgen_int mirror_mask,
                                            int32_t deviations[])
{
    const int8_t *row = (const int8_t *)table.rows;
    unsigned leaf_index = 0;
    (void)leaf_count;
    MBGEN_NO_UNROLL
    for (unsigned input_index = 0; input_index < MBGEN_INPUT_COUNT;) {
        /* The barriers keep constants out of registers, of which a Cortex-M0 has none to spare. */
        int column = MBGEN_STATE_COUNT + 1;
        MBGEN_REGISTER_BARRIER(column);
        column--;
        int32_t sum = mbgen_multiply_by_32768(MBGEN_READ_I8(row[column])) ^ mirror_mask;
        MBGEN_NO_UNROLL
        do {
            MBGEN_REGISTER_BARRIER(column);
            column--;
            sum += mbgen_multiply_i16(MBGEN_READ_I8(row[column]), x[column]);
        } while (column);

        mbgen_int tag = (uint8_t)MBGEN_READ_I8(row[MBGEN_STATE_COUNT + 1]) - 128;
        MBGEN_REGISTER_BARRIER(tag);
        row += sizeof(mbgen_row);
        MBGEN_REGISTER_BARRIER(row);
        if (tag >= 0) {
            deviations[input_index++] = (sum * tag * 2) >> MBGEN_LAW_SHIFT;
        } else if ((sum ^ mirror_mask) >= 0) {
            row -= tag;
            MBGEN_REGISTER_BARRIER(row);
            leaf_index += ((unsigned)-tag / (MBGEN_STATE_COUNT + 2) + 1) / (MBGEN_INPUT_COUNT + 1);
        }
    }
    return leaf_index;
}

#endif
