"""The size search counts instructions with clang. gcc must fold the table's constants too."""

from support import load_stored_controller, require_programs

from benchmarks.cores import CORES
from mbgen import emit_c, measure
from mbgen.fixed_point import quantize_policy
from mbgen.synthesis.layouts import convert_layouts


@require_programs("arm-none-eabi-gcc")
def test_packed_tree_is_faster_than_plain_tree_with_gcc():
    stored = load_stored_controller("pendulum", 'method.lookup="tree"')
    spec = stored.spec
    (packed,) = convert_layouts(spec.formats, stored.policy, needs_flash=False)
    plain_count, packed_count = (
        measure(emit_c(spec, table), spec.plant, CORES["M0"], "control").instructions
        for table in (stored.table, quantize_policy(spec.formats, packed))
    )
    assert packed_count < plain_count
