"""A partition that is defined in one file, and registered, is searched, emitted and stored."""

from dataclasses import dataclass, replace

import numpy as np
from support import load_example_plant, load_stored_controller

import mbgen
from mbgen.artifacts.policy_file import load_policy, pack_policy
from mbgen.fixed_point import TABLE_TYPES, Table
from mbgen.fixed_point.laws import quantize_laws
from mbgen.literals import FILTERS
from mbgen.policy import DistilledPartition, NearestPartition, PartitionCoordinates

HEADER = """#include "mbgen_math.h"
#define MBGEN_LOOKUP_FORMAT MBGEN_FORMAT
#define ROW_SIZE (MBGEN_CHANNEL_COUNT + 1)
typedef struct { const int16_t *words; } mbgen_table;
static inline mbgen_table mbgen_map_table(const uint16_t words[])
{
    return (mbgen_table){(const int16_t *)words};
}
static inline unsigned mbgen_evaluate_table(mbgen_table table, unsigned count, mbgen_int z[],
                                            mbgen_int mirror_mask, int32_t deviations[])
{
    unsigned index = 0;
    for (unsigned i = 0; i + 1 < count; i++)
        index += (z[0] ^ mirror_mask) >= table.words[i];
    const int16_t *law = table.words + count - 1 + index * ROW_SIZE;
    int32_t sum = (int32_t)law[MBGEN_CHANNEL_COUNT] * 32768;
    for (int i = 0; i < MBGEN_CHANNEL_COUNT; i++)
        sum += (int32_t)law[i] * (z[i] ^ mirror_mask);
    deviations[0] = (sum >> MBGEN_LAW_SHIFT) ^ mirror_mask;
    return index;
}
"""


@dataclass(frozen=True)
class SlabPartition(DistilledPartition):
    """Intervals of the first state, for a plant that is mirrored in it."""

    thresholds: np.ndarray

    name, description = "slab", "by the first state"

    def create_selector(self, records, is_periodic):
        return lambda errors: (errors[..., :1] >= self.thresholds).sum(axis=-1)

    def create_coordinates(self, records, samples):
        def apply(points, records):
            return records, replace(self, thresholds=self.thresholds * np.exp(points[..., 0]))

        scales = np.tile(np.eye(len(self.scales) + 1)[0], (len(self.thresholds), 1))
        return PartitionCoordinates(np.ones((len(scales), len(records)), bool), scales, apply)

    @classmethod
    def fit(cls, samples, scales, region_count, rng):
        regions = np.array_split(np.argsort(samples.errors[:, 0]), region_count)
        return cls(scales, np.array([samples.errors[rows[0], 0] for rows in regions[1:]])), regions


@dataclass(frozen=True)
class SlabTable(Table):
    thresholds: np.ndarray

    @classmethod
    def quantize(cls, formats, records, partition):
        thresholds = np.minimum(partition.thresholds / formats.state_scale[0], 32767)
        return cls(quantize_laws(formats, records, 0).astype(int), np.rint(thresholds).astype(int))

    @classmethod
    def read_headers(cls, formats):
        return {"mbgen_slab.h": HEADER}

    def pack_words(self):
        laws = self.laws.reshape(*self.thresholds.shape[:-1], -1)
        return np.concatenate([self.thresholds, laws], axis=-1).astype(np.int16)

    def render_definition(self, input_names):
        words = FILTERS["braces"](self.pack_words().tolist())
        return (
            f"static const int16_t words[] = {words};\n"
            "static mbgen_table mbgen_get_table(void) { return (mbgen_table){words}; }"
        )

    def compute_partition_bounds(self, formats):
        return {"a threshold": (self.thresholds.max(), 32767)}


def test_registered_partition_is_searched_emitted_and_stored(tmp_path, monkeypatch):
    for partition_type in set(TABLE_TYPES) - {NearestPartition}:
        monkeypatch.delitem(TABLE_TYPES, partition_type)
    monkeypatch.setitem(TABLE_TYPES, SlabPartition, SlabTable)
    monkeypatch.setattr("mbgen.synthesis.tune._STEP_FACTOR_RANGE", (0.02, 0.02))
    plant = load_example_plant("pendulum")
    result = mbgen.compress_memory(plant, load_stored_controller("pendulum").records)
    candidate = next(c for c in result.candidates if c.policy.partition.name == "slab")

    path = tmp_path / "policy.npz"
    path.write_bytes(pack_policy(candidate.policy))
    policy = load_policy(path, plant.task)
    device = mbgen.SilDevice(plant, mbgen.emit_c(result.spec, candidate.table))
    states = plant.task.draw_initial_states(np.random.default_rng(0), 2000)
    inputs = device.decode(device.control(device.encode(states))[0])
    assert len(np.unique(policy.select_records(plant.task.compute_state_error(states)))) >= 4
    assert np.mean(np.abs(inputs - policy(states)) > 0.01) < 0.01
