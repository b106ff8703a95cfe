"""The shape of the JVM's instructions: their lengths, their jumps and their use of the stack."""

import re
import struct
from typing import NamedTuple

ICONST_0, BIPUSH, SIPUSH, LDC, LDC_W, IINC = 3, 16, 17, 18, 19, 132
IFEQ, IF_ICMPEQ, IF_ACMPEQ, GOTO, JSR, RET = 153, 159, 165, 167, 168, 169
TABLESWITCH, LOOKUPSWITCH, IRETURN, RETURN = 170, 171, 172, 177
GETSTATIC, PUTSTATIC, GETFIELD, PUTFIELD = 178, 179, 180, 181
INVOKEVIRTUAL, INVOKESTATIC, INVOKEDYNAMIC = 182, 184, 186
ANEWARRAY, ATHROW, CHECKCAST, INSTANCEOF, WIDE, MULTIANEWARRAY = 189, 191, 192, 193, 196, 197
IFNULL, IFNONNULL, GOTO_W = 198, 199, 200
LOADS, STORES = range(21, 26), range(54, 59)  # int, long, float, double, reference

NEVER_THROW = {*range(LDC), *LOADS, *STORES, 87}  # with small constants, and pop

# Slots popped and pushed, from each first opcode on, where the values are of no interest.
_RUNS = {
    0: "00 01",
    9: "02 02 01 01 01 02 02",
    20: "02",
    46: "21 22 21 22 21 21 21 21",
    79: "30 40 30 40 30 30 30 30 10 20",
    96: "21 42 " * 10 + "11 22 11 22" + " 21 32" * 3 + " 21 42" * 3,
    133: "12 11 12 21 21 22 11 12 12 21 22 21 11 11 11 41 21 21 41 41",
    153: "10 " * 6 + "20 " * 8 + "00 01 00 10 10",
    187: "01 11 11 11 10 00 11 10 10",
    198: "10 10 00",
}
EFFECTS = {
    first + index: (int(effect[0]), int(effect[1]))
    for first, run in _RUNS.items()
    for index, effect in enumerate(run.split())
}
# dup to swap: the slots taken, and the order in which they come back.
SHUFFLES = {
    89: (1, (0, 0)),
    90: (2, (1, 0, 1)),
    91: (3, (2, 0, 1, 2)),
    92: (2, (0, 1, 0, 1)),
    93: (3, (1, 2, 0, 1, 2)),
    94: (4, (2, 3, 0, 1, 2, 3)),
    95: (2, (1, 0)),
}
_BRANCHES = (*range(IFEQ, RET), IFNULL, IFNONNULL)
_OPERANDS = {
    **dict.fromkeys((LDC, *LOADS, *STORES, RET, 188), ">B"),
    **dict.fromkeys(
        (LDC_W, 20, *range(GETSTATIC, 185), 187, ANEWARRAY, CHECKCAST, INSTANCEOF), ">H"
    ),
    **dict.fromkeys((SIPUSH, *_BRANCHES), ">h"),
    **dict.fromkeys((185, INVOKEDYNAMIC), ">Hxx"),
    BIPUSH: ">b",
    IINC: ">Bx",
    MULTIANEWARRAY: ">xxB",
    GOTO_W: ">i",
}
_TYPE = re.compile(r"\[*(?:L[^;]*;|[A-Z])")


class Instruction(NamedTuple):
    opcode: int
    operand: int
    successors: tuple[int, ...]  # for a conditional jump: not taken, then taken


def decode(code: bytes, at: int) -> Instruction:
    """The instruction at an offset. Short and wide forms come back as the plain one."""
    opcode = code[at]
    if 26 <= opcode <= 45 or 59 <= opcode <= 78:
        kind, slot = divmod(opcode - (26 if opcode <= 45 else 59), 4)
        return Instruction((LOADS if opcode <= 45 else STORES)[kind], slot, (at + 1,))
    if opcode == WIDE:
        opcode, slot = struct.unpack_from(">BH", code, at + 1)
        return Instruction(opcode, slot, (at + (6 if opcode == IINC else 4),))
    if opcode in (TABLESWITCH, LOOKUPSWITCH):
        table = at + 4 & ~3
        default, first, second = struct.unpack_from(">iii", code + bytes(4), table)
        count, step = (second - first + 1, 1) if opcode == TABLESWITCH else (2 * first - 1, 2)
        jumps = struct.unpack_from(f">{max(count, 0)}i", code + bytes(4), table + 12)[::step]
        return Instruction(opcode, 0, tuple({at + jump for jump in (default, *jumps)}))
    layout = _OPERANDS.get(opcode)
    operand = struct.unpack_from(layout, code, at + 1)[0] if layout else 0
    after = at + 1 + (struct.calcsize(layout) if layout else 0)
    if opcode in (GOTO, GOTO_W, JSR):
        return Instruction(opcode, operand, (at + operand,))
    if opcode in (ATHROW, RET) or IRETURN <= opcode <= RETURN:
        return Instruction(opcode, operand, ())
    return Instruction(opcode, operand, (after, at + operand) if opcode in _BRANCHES else (after,))


def width(kind: str) -> int:
    """The stack slots that a value of this type takes."""
    return {"V": 0, "J": 2, "D": 2}.get(kind, 1)


def signature(descriptor: str) -> tuple[list[str], str]:
    """The type in each slot of the arguments, and the type of the result."""
    arguments, _, result = descriptor[1:].partition(")")
    return [kind for kind in _TYPE.findall(arguments) for _ in range(width(kind))], result
