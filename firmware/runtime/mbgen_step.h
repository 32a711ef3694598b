/* The call sequences of _init and _step, which the emitted controller and its training share.
 * A step is mbgen_begin_step, the table lookup if that returns MBGEN_OK, and then mbgen_end_step.
 *
 * Include after mbgen_rig.h, after mbgen_reference.h if the operating point moves, and after the
 * definition of mbgen_sectors. */
#ifndef MBGEN_STEP_H
#define MBGEN_STEP_H

#include "mbgen_math.h"

/* Initializes `loop` from the counts of a plant that is held still. */
MBGEN_INLINE void mbgen_start_loop(mbgen_loop *loop, const int32_t counts[])
{
    mbgen_init_loop(loop, counts);
#ifdef MBGEN_GOAL_COUNT
    loop->goal = 0;
#endif
#ifdef MBGEN_REFERENCE_H
    mbgen_init_reference(loop);
#endif
}

#ifdef MBGEN_GOAL_COUNT
/* Selects `goal`, unless it is invalid or the loop has stopped. A new goal's table takes over as
 * it does after _init, so the ramps restart. */
MBGEN_INLINE mbgen_status mbgen_change_goal(mbgen_loop *loop, unsigned goal)
{
    if (!loop->running)
        return mbgen_get_latched_fault(loop);
    if (goal >= MBGEN_GOAL_COUNT)
        return MBGEN_FAULT_STATE;
    if (goal == loop->goal)
        return MBGEN_OK;
    loop->goal = (uint8_t)goal;
#if defined(MBGEN_REFERENCE_H) && MBGEN_SETPOINT_COUNT
    mbgen_shift_estimate(loop, MBGEN_TO_SELECTED_GOAL);
    mbgen_restart_ramps(loop);
    mbgen_shift_estimate(loop, MBGEN_TO_FIRST_GOAL);
#endif
    return MBGEN_OK;
}
#endif

/* Writes the state that the table sees to x[MBGEN_ESTIMATE_COUNT] and, if the operating point
 * moves, the input that holds it to `feedforward`. Returns MBGEN_OK, or else only a fault. */
MBGEN_INLINE mbgen_status mbgen_begin_step(mbgen_loop *loop, const int32_t counts[], int16_t x[],
                                           int16_t feedforward[])
{
    const mbgen_sector *sectors = mbgen_sectors;
#ifdef MBGEN_GOAL_COUNT
    sectors += (unsigned)mbgen_get_goal(loop) << MBGEN_SECTOR_BITS;
    mbgen_shift_estimate(loop, MBGEN_TO_SELECTED_GOAL);
#endif
    const mbgen_status status = mbgen_run_observer(sectors, loop, counts, x);
#ifdef MBGEN_TRACTION_H
    if (status == MBGEN_OK)
        mbgen_predict_traction(loop, x);
#endif
#ifdef MBGEN_REFERENCE_H
    if (status == MBGEN_OK)
        mbgen_apply_reference(loop, x, feedforward);
#endif
#ifdef MBGEN_GOAL_COUNT
    mbgen_shift_estimate(loop, MBGEN_TO_FIRST_GOAL);
#endif
    (void)feedforward;
    return status;
}

/* Finalizes the lookup's u or, after a fault, writes the safe command. */
MBGEN_INLINE void mbgen_end_step(mbgen_loop *loop, int16_t u[])
{
#ifdef MBGEN_TRACTION_H
    if (loop->running)
        mbgen_limit_traction(loop, u);
#endif
#ifdef MBGEN_GUARD_H
    if (loop->running)
        mbgen_guard_limits(loop, u);
#endif
    mbgen_finalize_command(loop, u);
}

#endif
