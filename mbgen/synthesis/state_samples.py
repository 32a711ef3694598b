"""Sample the states that a policy visits in closed loop."""

import numpy as np

from mbgen.policy import Policy, StateSamples, compute_mirror_signs
from mbgen.synthesis.environment import TrainingEnvironment
from mbgen.task import wrap_angles

_RUN_COUNT, _MAX_SAMPLE_COUNT = 256, 8000
_OUTLIER_FRACTION = 0.001  # clipped at each end, so that a diverging run does not set the scale


def sample_visited_states(environment: TrainingEnvironment, policy: Policy) -> StateSamples:
    """Return the states that `policy` visits on newly drawn mixed scenarios."""
    task, scenarios = policy.task, environment.draw_training_scenarios(_RUN_COUNT, 0.0)
    trace = environment.run_policy(policy, scenarios, traced=True).trace
    trace = trace[np.isfinite(trace[..., -1])]
    trace = trace[environment.rng.permutation(len(trace))[:_MAX_SAMPLE_COUNT]]
    trace = trace[np.isfinite(trace).all(axis=-1)].astype(float)
    errors, record_indices = wrap_angles(trace[:, :-1], task.wrap), trace[:, -1].astype(int)
    errors *= compute_mirror_signs(errors, policy.symmetry_index) * task.active_state_mask
    errors = np.clip(errors, *np.quantile(errors, [_OUTLIER_FRACTION, 1 - _OUTLIER_FRACTION], 0))
    differences = policy.compute_differences(errors, record_indices)
    return StateSamples(
        errors, differences, record_indices, task.active_state_mask, policy.symmetry_index
    )
