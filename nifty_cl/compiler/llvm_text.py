"""Writing the body of a function in LLVM's text format."""

import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

_TYPES = {"b1": "i1", "i4": "i32", "i8": "i64", "f4": "float", "f8": "double"}
_PREDICATES = {
    "less": ("olt", "slt"),
    "less_equal": ("ole", "sle"),
    "greater": ("ogt", "sgt"),
    "greater_equal": ("oge", "sge"),
    "equal": ("oeq", "eq"),
    "not_equal": ("une", "ne"),
}


def type_name(dtype: np.dtype) -> str:
    return _TYPES[dtype.str[1:]]


def literal(value: float, dtype: np.dtype) -> str:
    if dtype.kind == "f":
        return "0x" + struct.pack(">d", value).hex().upper()
    return str(int(value))


class LlvmFunction:
    """The text of one function's body."""

    def __init__(self) -> None:
        self._variables: list[str] = []
        self._lines: list[str] = []
        #: The lines that its module needs for the functions that it calls.
        self.declarations: dict[str, None] = {}

    def do(self, text: str) -> None:
        self._lines.append(text)

    def let(self, text: str) -> str:
        name = f"%v{len(self._lines)}"
        self.do(f"{name} = {text}")
        return name

    def variable(self, kind: str) -> str:
        name = f"%m{len(self._variables)}"
        self._variables.append(f"{name} = alloca {kind}")
        return name

    @contextmanager
    def loop(self, start: int | str, stop: int | str) -> Iterator[str]:
        counter, label = self.variable("i64"), f"l{len(self._lines)}"
        self.do(f"store i64 {start}, ptr {counter}\nbr label %{label}.test\n{label}.test:")
        now = self.let(f"load i64, ptr {counter}")
        inside = self.let(f"icmp slt i64 {now}, {stop}")
        self.do(f"br i1 {inside}, label %{label}.body, label %{label}.end\n{label}.body:")
        yield now
        following = self.let(f"add nsw i64 {now}, 1")
        self.do(f"store i64 {following}, ptr {counter}\nbr label %{label}.test\n{label}.end:")

    def own_part(self, start: int, stop: int, parts: int) -> tuple[int | str, int | str]:
        """The range of indices that belongs to the kernel's part number ``%part``."""
        if parts == 1:
            return start, stop
        ends = (self.affine(k * (stop - start), ("%part", stop - start)) for k in range(2))
        first, last = (
            self.affine(start, (self.let(f"udiv i64 {end}, {parts}"), 1)) for end in ends
        )
        return first, last

    def binary(self, instruction: str, dtype: np.dtype, *operands: str) -> str:
        return self.let(f"{instruction} {type_name(dtype)} {operands[0]}, {operands[1]}")

    def select(self, condition: str, dtype: np.dtype, *choices: str) -> str:
        kind = type_name(dtype)
        return self.let(f"select i1 {condition}, {kind} {choices[0]}, {kind} {choices[1]}")

    def call(self, name: str, dtype: np.dtype, args: Sequence[str]) -> str:
        """Call a function whose arguments and result all have `dtype`."""
        kind = type_name(dtype)
        self.declarations[f"declare {kind} @{name}({', '.join([kind] * len(args))})"] = None
        return self.let(f"call {kind} @{name}({', '.join(f'{kind} {arg}' for arg in args)})")

    def affine(self, offset: int, *terms: tuple[str, int]) -> str:
        result = str(offset)
        for value, factor in terms:
            product = value if factor == 1 else self.let(f"mul nsw i64 {value}, {factor}")
            result = product if result == "0" else self.let(f"add nsw i64 {result}, {product}")
        return result

    def element(self, buffer: int, dtype: np.dtype, index: str) -> str:
        kind = "i8" if dtype.kind == "b" else type_name(dtype)
        return self.let(f"getelementptr inbounds {kind}, ptr %b{buffer}, i64 {index}")

    def load(self, buffer: int, dtype: np.dtype, index: str) -> str:
        address = self.element(buffer, dtype, index)
        if dtype.kind == "b":
            return self.let(f"icmp ne i8 {self.let(f'load i8, ptr {address}')}, 0")
        return self.let(f"load {type_name(dtype)}, ptr {address}")

    def store(self, buffer: int, dtype: np.dtype, index: str, value: str) -> None:
        kind = type_name(dtype)
        if dtype.kind == "b":
            kind, value = "i8", self.let(f"zext i1 {value} to i8")
        self.do(f"store {kind} {value}, ptr {self.element(buffer, dtype, index)}")

    def add_to(self, address: str, value: str, flags: str = "") -> str:
        total = self.let(f"fadd {flags} double {self.let(f'load double, ptr {address}')}, {value}")
        self.do(f"store double {total}, ptr {address}")
        return total

    def cast(self, value: str, old: np.dtype, new: np.dtype) -> str:
        if type_name(old) == type_name(new):
            return value
        if old.kind == "f":
            how = "fpext" if new.itemsize > old.itemsize else "fptrunc"
        else:
            how = "sext" if new.kind == "i" else "uitofp" if old.kind == "b" else "sitofp"
        return self.let(f"{how} {type_name(old)} {value} to {type_name(new)}")

    def compare(self, op: str, dtype: np.dtype, a: str, b: str) -> str:
        real, integer = _PREDICATES[op]
        test = f"fcmp {real}" if dtype.kind == "f" else f"icmp {integer}"
        return self.let(f"{test} {type_name(dtype)} {a}, {b}")

    def text(self) -> str:
        return "\n".join([*self._variables, *self._lines, "ret void"])
