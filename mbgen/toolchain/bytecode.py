"""Translate a large CasADi function to bytecode for the SIMD interpreter in `interpreter.h`.

Compiling unrolled C takes about a second per 2,000 operations, and more on long functions. Bytecode
is data, so it compiles in no time. Each instruction acts on all lanes, and consecutive instructions
share an opcode, so dispatch costs little. The results equal the compiled ones bit for bit.
"""

import itertools
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import casadi as ca

# Instructions are reordered within windows of this size. A larger one gives longer runs of one
# opcode, and more live registers.
_WINDOW_SIZE = 512


class Operation(NamedTuple):
    """A CasADi operation on registers."""

    code: int
    products: tuple[bool, ...]
    """For each argument, whether it is the product of two operands instead of one operand."""

    @property
    def name(self) -> str:
        return f"operation_{self.code}_" + "".join(str(int(flag)) for flag in self.products)

    @property
    def operand_count(self) -> int:
        return len(self.products) + sum(self.products)

    def create_function(self) -> ca.Function:
        """Return the function from the operands (operand_count,) to the result."""
        symbols = ca.SX.sym("operands", self.operand_count)
        operands = iter(ca.vertsplit(symbols))
        arguments = [next(operands) * (next(operands) if flag else 1) for flag in self.products]
        apply = ca.SX.unary if len(arguments) == 1 else ca.SX.binary
        return ca.Function(self.name, [symbols], [apply(self.code, *arguments)])


@dataclass(frozen=True)
class Program:
    """Registers start with the function's inputs, in order, and then `constants`."""

    runs: list[tuple[Operation, list[list[int]]]]
    """Instructions of one operation. Each lists the registers of its result and operands."""
    constants: list[float]
    outputs: list[int]
    """The register of each output element."""
    register_count: int

    def encode(self, operations: list[Operation]) -> list[int]:
        """Return the words that the interpreter reads. An opcode is an index into `operations`."""
        words: list[int] = []
        for operation, instructions in self.runs:
            words += len(instructions), operations.index(operation), *itertools.chain(*instructions)
        return [*words, 0]


type _Instructions = dict[int, tuple[Operation, list[int]]]
"""In static single assignment form and topological order: operation and operands, by result."""


def translate_function(function: ca.Function) -> Program | None:
    """Return the bytecode of an SX `function` with dense arguments, or None if it calls another."""
    codes = [function.instruction_id(index) for index in range(function.n_instructions())]
    if ca.OP_CALL in codes:
        return None
    input_offsets = [0, *itertools.accumulate(map(function.nnz_in, range(function.n_in())))]
    preloaded_count = input_offsets[-1] + codes.count(ca.OP_CONST)
    constants: list[float] = []
    instructions: _Instructions = {}
    outputs, values = {}, {}  # `values` maps CasADi's reused work indices to unique identifiers
    for index, code in enumerate(codes):
        target = function.instruction_output(index)
        if code == ca.OP_CONST:
            values[target[0]] = input_offsets[-1] + len(constants)
            constants.append(function.instruction_constant(index))
            continue
        sources = function.instruction_input(index)
        if code == ca.OP_INPUT:
            values[target[0]] = input_offsets[sources[0]] + sources[1]
        elif code == ca.OP_OUTPUT:
            outputs[tuple(target)] = values[sources[0]]
        else:
            operation = Operation(code, (False,) * len(sources))
            instructions[preloaded_count + index] = operation, [values[i] for i in sources]
            values[target[0]] = preloaded_count + index
    output_values = [outputs[key] for key in sorted(outputs)]
    instructions = _schedule_instructions(_fuse_products(instructions, output_values))
    return _allocate_registers(instructions, output_values, constants, preloaded_count)


def _fuse_products(instructions: _Instructions, outputs: list[int]) -> _Instructions:
    """Merge each product that is used once into its sum or difference. Rounding is unchanged."""
    use_counts = Counter(itertools.chain(outputs, *(item[1] for item in instructions.values())))
    fused: _Instructions = {}
    for result, (operation, operands) in instructions.items():
        if operation.code in (ca.OP_ADD, ca.OP_SUB):
            factors = [
                fused.pop(value)[1]
                if use_counts[value] == 1 and value in fused and fused[value][0].code == ca.OP_MUL
                else [value]
                for value in operands
            ]
            operation = Operation(operation.code, tuple(len(group) == 2 for group in factors))
            operands = factors[0] + factors[1]
        fused[result] = operation, operands
    return fused


def _schedule_instructions(instructions: _Instructions) -> _Instructions:
    """Sort each window by dependency depth, then by operation, so that a run has no dependency."""
    order = []
    for window in itertools.batched(instructions, _WINDOW_SIZE, strict=False):
        depths: dict[int, int] = {}
        for result in window:
            depths[result] = 1 + max([depths.get(value, 0) for value in instructions[result][1]])
        order += sorted((depths[result], instructions[result][0], result) for result in window)
    return {result: instructions[result] for _, _, result in order}


def _allocate_registers(
    instructions: _Instructions, outputs: list[int], constants: list[float], preloaded_count: int
) -> Program:
    """Reuse the most recently freed register. A result never shares one with its operands."""
    last_users = {
        value: result for result, (_, operands) in instructions.items() for value in operands
    } | dict.fromkeys(outputs)
    registers = {value: value for value in range(preloaded_count)}
    free_registers: list[int] = []
    new_registers = itertools.count(preloaded_count)
    runs: list[tuple[Operation, list[list[int]]]] = []
    for result, (operation, operands) in instructions.items():
        registers[result] = free_registers.pop() if free_registers else next(new_registers)
        if not runs or runs[-1][0] != operation:
            runs.append((operation, []))
        runs[-1][1].append([registers[value] for value in (result, *operands)])
        free_registers += {registers[value] for value in operands if last_users[value] == result}
    return Program(runs, constants, [registers[value] for value in outputs], next(new_registers))
