"""What compiled code does: the names that it reads, and the ones that it changes."""

import dis
import sys
from collections.abc import Iterator
from itertools import pairwise
from types import CodeType
from typing import Any, NamedTuple

PYTHON = f"{sys.implementation.cache_tag}{'-O' * sys.flags.optimize}"
"""The same source gives the same instructions only where this is the same."""

_CHANGING_METHODS = frozenset(
    {"add", "append", "appendleft", "clear", "discard", "extend", "insert", "move_to_end"}
    | {"pop", "popitem", "popleft", "remove", "setdefault", "subtract", "update"}
)
_ATTRIBUTE_LOADS = ("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR", "IMPORT_FROM")
_CONSTRUCTORS = ("__init__", "__post_init__", "__new__")
_JUMPS = frozenset(dis.hasjrel)
# How many instructions may lie between loading a container and assigning to an item of it.
_MOST_KEY_INSTRUCTIONS = 30


class Usage(NamedTuple):
    """Covers nested functions too. An attribute's name starts with a dot."""

    instructions: list[Any]
    """Without file names, line numbers, docstrings or the names of local variables."""
    globals: set[str]
    attributes: set[str]
    assigned: set[str]
    """Globals, attributes and variables of enclosing functions that it gives a new value."""
    filled: set[str]
    """Variables and attributes that it changes in place, if they hold a container."""


def usage_of(function_code: CodeType) -> Usage:
    usage = Usage([], set(), set(), set(), set())
    for code in _nested(function_code):
        listing = [each for each in dis.get_instructions(code) if each.opname != "EXTENDED_ARG"]
        signature = code.co_argcount, code.co_kwonlyargcount, code.co_exceptiontable
        usage.instructions.append((signature, code.co_names, [_spelled(each) for each in listing]))
        for at, instruction in enumerate(listing):
            operation, name = instruction.opname, instruction.argval
            if operation in ("LOAD_GLOBAL", "LOAD_NAME"):
                usage.globals.add(name)
            elif operation in _ATTRIBUTE_LOADS:
                usage.attributes.add(name := f".{name}")
            elif operation == "STORE_ATTR" and code.co_name not in _CONSTRUCTORS:
                usage.assigned.add(f".{name}")
            elif operation == "STORE_GLOBAL" or (
                operation == "STORE_DEREF" and name in function_code.co_freevars
            ):
                usage.assigned.add(name)
            if "LOAD_" in operation and instruction.opcode not in dis.hasconst:
                following = listing[at + 1 : at + _MOST_KEY_INSTRUCTIONS]
                # From Python 3.13 on, one instruction may load two variables.
                loaded = name if isinstance(name, tuple) else (name,)
                for above, variable in enumerate(reversed(loaded)):
                    if isinstance(variable, str) and _is_filled(following, above):
                        usage.filled.add(variable)
    return usage


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _spelled(instruction: dis.Instruction) -> str:
    if instruction.opcode not in dis.hasconst:
        return f"{instruction.opname} {instruction.arg}"
    return f"{instruction.opname} {_constant(instruction.argval)}"


def _constant(value: Any) -> str:
    if isinstance(value, tuple):
        return f"({','.join(map(_constant, value))})"
    if isinstance(value, frozenset):  # its order depends on the hash seed
        return f"{{{','.join(sorted(map(_constant, value)))}}}"
    if isinstance(value, CodeType):
        return "code"
    return hex(value) if type(value) is int else ascii(value)


def _is_filled(following: list[dis.Instruction], above: int) -> bool:
    """Whether the value just loaded is used as in `x.append(v)`, `x[k] = v` or `x[k] += v`.

    `above` counts the values that lie above it on the stack.
    """
    for instruction, after in pairwise(following):
        operation = instruction.opname
        if above == 0 and operation in _ATTRIBUTE_LOADS:
            return instruction.argval in _CHANGING_METHODS
        if above == 1 and (
            operation in ("STORE_SUBSCR", "DELETE_SUBSCR") or operation == after.opname == "COPY"
        ):
            return True
        above += dis.stack_effect(instruction.opcode, instruction.arg)
        if above < 0 or instruction.opcode in _JUMPS or operation.startswith("STORE_"):
            break
    return False
