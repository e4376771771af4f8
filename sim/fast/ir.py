"""A small builder of LLVM IR, in which Python's operators write instructions.

It writes text directly, which is several times quicker than llvmlite's own builder. Variables are
stack slots, which LLVM's SROA pass turns into registers, so nothing here needs a phi node.
"""

import ctypes
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partialmethod
from itertools import count, product
from types import SimpleNamespace

from bitneuron.sim.fast.gates import INPUT_TABLES, ONES, A, B
from bitneuron.sim.fast.target import Target


class Value:
    """A number, a vector or a pointer. Arithmetic is unsigned, and a pointer counts bytes."""

    __slots__ = ("f", "name", "type")

    def __init__(self, f: Routine, type: str, name: str) -> None:
        self.f, self.type, self.name = f, type, name

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    @property
    def width(self) -> int:
        """The bits of a number, or of each number in a vector."""
        return int(self.type.rpartition("i")[2].removesuffix(">"))

    def apply(self, operation: str, other: Value | int) -> Value:
        """Any instruction with two operands of one type."""
        result = "i1" if operation.startswith("icmp") else self.type
        return self.f.value(result, f"{operation} {self}, {self.f.of(other, self.type).name}")

    def __add__(self, other: Value | int) -> Value:
        if self.type == "ptr":
            return self.f.value("ptr", f"getelementptr i8, {self}, {self.f.of(other)}")
        return self.apply("add", other)

    __sub__ = partialmethod(apply, "sub")
    __mul__ = partialmethod(apply, "mul")
    __and__ = partialmethod(apply, "and")
    __or__ = partialmethod(apply, "or")
    __xor__ = partialmethod(apply, "xor")
    __lshift__ = partialmethod(apply, "shl")
    __rshift__ = partialmethod(apply, "lshr")
    __lt__ = partialmethod(apply, "icmp ult")
    equals = partialmethod(apply, "icmp eq")
    differs = partialmethod(apply, "icmp ne")

    def __invert__(self) -> Value:
        return self ^ -1

    def cast(self, how: str, type: str) -> Value:
        """The value as another type."""
        return self.f.value(type, f"{how} {self} to {type}")

    def sized(self, width: int, *, signed: bool = False) -> Value:
        """A number, or each number in a vector, cut or extended to `width` bits."""
        if self.width == width:
            return self
        how = "trunc" if width < self.width else "sext" if signed else "zext"
        return self.cast(how, self.type.replace(f"i{self.width}", f"i{width}"))

    def choose(self, one: Value, zero: Value | int) -> Value:
        """`one` if this condition holds, else `zero`."""
        return self.f.value(one.type, f"select {self}, {one}, {self.f.of(zero, one.type)}")

    def least(self, other: Value) -> Value:
        """The smaller of two numbers."""
        return (self < other).choose(self, other)

    def splat(self) -> Value:
        """A vector of copies of a 64-bit number."""
        vector = self.f.vector
        first = self.f.value(vector, f"insertelement {vector} poison, {self}, i64 0")
        return first.shuffle(first, [0] * self.f.target.words)

    def shuffle(self, other: Value, indices: Sequence[int]) -> Value:
        """The words at `indices`, where those of the vector `other` follow this one's."""
        mask = f"<{len(indices)} x i32> <{', '.join(f'i32 {k}' for k in indices)}>"
        return self.f.value(self.type, f"shufflevector {self}, {other}, {mask}")

    def any(self) -> Value:
        """Whether a vector has a 1 in it."""
        words = self.f.target.words
        each = self.f.value(f"<{words} x i1>", f"icmp ne {self}, zeroinitializer")
        return each.cast("bitcast", f"i{words}").differs(0)

    def load(self, type: str = "i64") -> Value:
        """What a pointer points at, aligned or not."""
        return self.f.value(type, f"load {type}, {self}, align 1")

    def store(self, value: Value | int) -> None:
        """Write where a pointer points."""
        self.f.lines.append(f"store {self.f.of(value)}, {self}, align 1")

    def fields(self, structure: type[ctypes.Structure]) -> SimpleNamespace:
        """Load the fields, which are `int64` or pointers, of the C structure that it points at."""
        loaded = SimpleNamespace()
        for name, ctype, *_ in structure._fields_:
            pointer = self + getattr(structure, name).offset
            setattr(loaded, name, pointer.load("ptr" if ctype is ctypes.c_void_p else "i64"))
        return loaded

    def opaque(self) -> Value:
        """The same pointer, which LLVM cannot see through."""
        return self.f.value("ptr", f'call ptr asm "", "=r,0"({self})')

    def slot(self, index: Value | int) -> Value:
        """A pointer `index` vectors further on."""
        return self if index == 0 else self + index * (self.f.target.lanes // 8)

    def __getitem__(self, index: Value | int) -> Value:
        """Load a vector from an array of them."""
        return self.f.value(self.f.vector, f"load {self.f.vector}, {self.slot(index)}")

    def reload(self) -> Value:
        """Load a vector here and now. LLVM would keep an earlier load's value, and spill that."""
        return self.f.value(self.f.vector, f"load volatile {self.f.vector}, {self}")

    def __setitem__(self, index: Value | int, value: Value | int) -> None:
        self.f.lines.append(f"store {self.f.of(value, self.f.vector)}, {self.slot(index)}")


@cache
def _formulas() -> dict[int, tuple[str, int, int]]:
    """For each truth table, the last operation of its cheapest formula of two-input gates.

    This is for instruction sets without ternary logic, and is a search in order of cost. A tie
    goes to one with A ^ B, so that a full adder's sum and carry share it.
    """
    formulas: dict[int, tuple[str, int, int]] = {}
    known, sharing = {*INPUT_TABLES, 0, ONES}, {A ^ B}
    by_cost = [sorted(known)]
    while len(known) < 256:
        found = []
        pairs = [p for sides in zip(by_cost, by_cost[::-1], strict=True) for p in product(*sides)]
        for a, b in sorted(pairs, key=sharing.isdisjoint):
            options = ("and", a & b), ("or", a | b), ("xor", a ^ b), ("andnot", a & ~b)
            for operation, table in options:
                if table not in known:
                    known.add(table)
                    found.append(table)
                    formulas[table] = operation, a, b
        sharing.update(table for table in found if not sharing.isdisjoint(formulas[table][1:]))
        by_cost.append(found)
    return formulas


class Routine:
    """A function of `parameters`, which are types. `result`, if it is set, is returned."""

    def __init__(self, target: Target, name: str, *parameters: str) -> None:
        self.target, self.name = target, name
        self.vector = f"<{target.words} x i64>"
        self.parameters = [Value(self, type, f"%p{k}") for k, type in enumerate(parameters)]
        self.null = Value(self, "ptr", "null")
        self.result: Value | None = None
        self.lines: list[str] = []
        self.callees: dict[str, str] = {}
        self.constants: dict[bytes, str] = {}
        self._numbers = count()

    def value(self, type: str, instruction: str) -> Value:
        """The result of an instruction."""
        name = f"%v{next(self._numbers)}"
        self.lines.append(f"{name} = {instruction}")
        return Value(self, type, name)

    def of(self, value: Value | int, type: str = "i64") -> Value:
        """`value`, or if it is a Python number, a constant of `type`."""
        if isinstance(value, Value):
            return value
        number = f"u{value:#x}" if value >> 64 > 0 else str(value)  # Python limits decimal digits.
        if type.startswith("<"):
            element_type = type.removesuffix(">").split()[-1]
            number = f"splat ({element_type} {number})"
        return Value(self, type, number)

    def alloca(self, type: str, count: int = 1) -> Value:
        """A pointer to space on the stack."""
        pointer = self.value("ptr", f"alloca {type}, i64 {count}")
        self.lines.insert(0, self.lines.pop())
        return pointer

    def constant(self, data: bytes) -> Value:
        """A pointer to `data`, which is kept once however often it is asked for."""
        return Value(
            self, "ptr", self.constants.setdefault(data, f"@{self.name}.c{len(self.constants)}")
        )

    def variable(self, initial: Value | int) -> Value:
        """A pointer to a variable."""
        pointer = self.alloca(self.of(initial).type)
        pointer.store(initial)
        return pointer

    def call(self, callee: Value | str, *arguments: Value | int, returns: str = "void") -> Value:
        """Call a function by its name or through a pointer."""
        values = list(map(self.of, arguments))
        if isinstance(callee, str):
            types = ", ".join(value.type for value in values)
            self.callees[callee] = f"declare {returns} @{callee}({types})\n"
        name = f"@{callee}" if isinstance(callee, str) else callee.name
        instruction = f"call {returns} {name}({', '.join(map(str, values))})"
        if returns != "void":
            return self.value(returns, instruction)
        self.lines.append(instruction)
        return self.of(0)

    @contextmanager
    def when(self, condition: Value, *, then: str = "") -> Iterator[None]:
        """Run the body if `condition` holds, and leave it by the instruction `then`, if given."""
        if condition.name == "1":
            yield
            return
        label = f"if{next(self._numbers)}"
        self.lines += [f"br {condition}, label %{label}, label %{label}.end", f"{label}:"]
        yield
        self.lines += [then or f"br label %{label}.end", f"{label}.end:"]

    def leave_if(self, condition: Value, result: Value | None = None) -> None:
        """Return if `condition` holds."""
        with self.when(condition, then=f"ret {result or 'void'}"):
            pass

    def repeat_if(self, condition: Value, label: str) -> None:
        """Go back to a `label` if `condition` holds."""
        with self.when(condition, then=label):
            pass

    def label(self) -> str:
        """Mark this place, and return the instruction that comes back to it."""
        label = f"loop{next(self._numbers)}"
        self.lines += [f"br label %{label}", f"{label}:"]
        return f"br label %{label}"

    @contextmanager
    def loop(self, start: Value | int, stop: Value | int, by: Value | int = 1) -> Iterator[Value]:
        """Run the body for each number of a range."""
        counter, again = self.variable(start), self.label()
        index = counter.load()
        with self.when(index < stop, then=again):
            yield index
            counter.store(index + by)

    @contextmanager
    def each_one(self, number: Value) -> Iterator[Value]:
        """Run the body for the place of each 1 in a 64-bit number."""
        rest, again = self.variable(number), self.label()
        bits = rest.load()
        with self.when(bits.differs(0), then=again):
            yield self.call("llvm.cttz.i64", bits, self.of(1, "i1"), returns="i64")
            rest.store(bits & bits - 1)

    def gate(self, table: int, *operands: Value) -> Value:
        """A function of up to three vectors, by its truth table."""
        zero = self.of(0, self.vector)
        # A table that ignores an input may still mention it in its cheapest formula.
        values = {0: zero, ONES: self.of(-1, self.vector)}
        values.update(zip(INPUT_TABLES, (*operands, zero, zero, zero), strict=False))
        is_one_instruction = table in values or {*_formulas()[table][1:]} <= {*INPUT_TABLES}
        if self.target.has_ternary_logic and not is_one_instruction:
            name = f"llvm.x86.avx512.pternlog.q.{self.target.lanes}"
            three = (*operands, *operands, *operands)[2::-1]
            return self.call(name, *three, self.of(table, "i32"), returns=self.vector)

        def formula(table: int) -> Value:
            if table not in values:
                operation, left, right = _formulas()[table]
                a, b = formula(left), formula(right)
                values[table] = a & ~b if operation == "andnot" else a.apply(operation, b)
            return values[table]

        return formula(table)

    def __str__(self) -> str:
        returns = self.result.type if self.result else "void"
        heading = f"define {returns} @{self.name}({', '.join(map(str, self.parameters))})"
        heading += " nounwind alignstack(64)"  # Or spilt vectors straddle cache lines.
        arrays, escape = [], "\\"
        for data, name in self.constants.items():
            text = escape + (data + bytes(1)).hex(escape)
            arrays.append(f'{name} = private constant [{len(data) + 1} x i8] c"{text}"')
        body = [heading + " {", *self.lines, f"ret {self.result or 'void'}", "}\n"]
        return "\n".join(arrays + body)


def module(functions: Sequence[Routine]) -> str:
    """The text of a module."""
    defined = {f.name for f in functions}
    declared = {k: text for f in functions for k, text in f.callees.items() if k not in defined}
    return "".join([*declared.values(), *map(str, functions)])
