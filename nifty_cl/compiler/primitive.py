"""What the compiler must know of an operation, and the registry of all operations."""

import enum
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from ..arrays.any_array import AnyArray, wrap
from ..backends.protocol import Backend, Capabilities, Raw, Shape
from .graph import CONSTANT, Graph, Node, Rewrite, Spec, Value

if TYPE_CHECKING:
    from .indices import Index
    from .kernel import Kernel
    from .lowering import LoopWriter

#: All primitives by name. Rules use it for those whose files import their own.
PRIMITIVES: dict[str, "Primitive"] = {}
#: For a NumPy function: ``rule(graph, spec of the result, *args, **kwargs)``, with Values for
#: arrays. It returns the result as a Value, or raises `NoRule`.
RECORDING_RULES: dict[Callable[..., Any], Callable[..., Value]] = {}

Rule = TypeVar("Rule", bound=Callable[..., Value])
Tangents = Sequence[Node | None]


def records(*functions: Callable[..., Any]) -> Callable[[Rule], Rule]:
    """Register the rule by which calls of `functions` become nodes."""

    def register(rule: Rule) -> Rule:
        RECORDING_RULES.update(dict.fromkeys(functions, rule))
        return rule

    return register


class NoRule(Exception):
    """This form of a call stays a library call."""


class NoDerivative(NotImplementedError):
    """A node lacks the derivative or the transpose that is needed."""


class Lowering(enum.Enum):
    """How a node's values come about in a program."""

    GIVEN = "It is in memory from the start."
    INLINE = "`element` computes one element, inside any loop that needs it."
    LOOP = "`writes` puts it into memory, from a loop that others may share."
    KERNEL = "`kernel` gives a kernel of its own."
    CALL = "`routine` gives a function to call."
    RESULT = "The call that is its argument writes it."


class Context(NamedTuple):
    """What the calls of one linearisation share."""

    backend: Backend
    objects: dict[object, Any]
    #: Results from the recording, which stand in for users' code in a program's first run.
    recorded: Mapping[Any, Sequence[AnyArray]] | None = None


#: Takes contiguous inputs, outputs to fill, whether the first input is spare, and the context.
Routine = Callable[[list[Raw], list[Raw], bool, Context], None]


class Primitive:
    """One operation with all of its rules. docs/architecture.rst shows how to add one.

    A subclass needs only `evaluate`, and `spec` unless the result is like the first argument.
    """

    #: The arguments in which it is linear, all together. It then has a derivative by itself.
    linear_in: slice = slice(0)
    #: Whether each element of its result is one of its first argument's.
    only_moves = False
    #: Whether a CUDA graph may contain its `routine`.
    capturable = False
    #: Rules of the pass `simplify`. Each says in its docstring how exact it is.
    simplifications: Sequence[Rewrite] = ()

    def __init__(self, name: str) -> None:
        if PRIMITIVES.setdefault(name, self) is not self:
            raise ValueError(f"name must be that of no other primitive, got {name!r}")
        self.name = name

    def __repr__(self) -> str:
        return self.name

    def __call__(self, *arrays: AnyArray, params: Hashable = None) -> AnyArray:
        """Apply it to real arrays, whether they are being recorded or not."""
        for array in arrays:
            if type(array) is not AnyArray:
                return array._execute(self, arrays, {"params": params})
        return self.evaluate(arrays, params, arrays[0].backend)

    # Meaning

    def spec(self, args: Sequence[Node], params: Any) -> Spec:
        """The shape and dtype of the result."""
        return Spec.of(args[0])

    def accepts(self, node: Node) -> bool:
        """Whether the node's arguments and params fit together. Only the validator asks."""
        return True

    def stage(self, args: Sequence[Node], params: Any) -> int:
        return max((arg.stage for arg in args), default=CONSTANT)

    def evaluate(self, args: Sequence[AnyArray], params: Any, backend: Backend) -> AnyArray:
        """Compute the result at once."""
        raise NotImplementedError(f"{self.name} must define evaluate")

    def label(self, node: Node) -> str:
        """Its name in reports and errors."""
        return self.name

    def accuracy(self, node: Node) -> float:
        """Its relative error beyond rounding. A rewrite may change its result by that much."""
        return 0.0

    def passes_zeros(self, node: Node, k: int) -> bool:
        """Whether the sign of a zero in argument `k` can only change the sign of a zero."""
        return k in range(len(node.args))[self.linear_in]

    # Derivatives. None stands for zero.

    def jvp(self, graph: Graph, node: Node, tangents: Tangents) -> Node | None:
        """The change of the result, given that of each argument. At least one is not None."""
        linear = range(len(node.args))[self.linear_in]
        if any(tangent and k not in linear for k, tangent in enumerate(tangents)):
            raise NoDerivative(f"{self.label(node)} has no derivative")
        args = list(node.args)
        for k in linear:
            args[k] = tangents[k] or zeros(graph, Spec.of(args[k]))
        return graph.add(self, args, node.params)

    def transpose(self, graph: Graph, node: Node, cotangent: Node) -> Tangents:
        """For each argument of the node's own stage: the transposed map applied to `cotangent`."""
        raise NoDerivative(f"{self.label(node)} has no transpose")

    def batched(self, params: Any) -> tuple[Any] | None:
        """The `params`, in a tuple, with which `routine` takes a leading axis of samples.

        With None it is called for each sample. Kernels need no such rule.
        """
        return None

    # Lowering

    def lowering(self, node: Node, capabilities: Capabilities) -> Lowering:
        return Lowering.CALL

    def legalizations(self, capabilities: Capabilities) -> Sequence[Rewrite]:
        """Rules of the pass `legalize`, which bring it into a form that can be lowered."""
        return ()

    def memory_specs(self, node: Node) -> tuple[list[Spec], list[Spec]]:
        """The arrays that `routine` sees as its inputs and its outputs."""
        return [*map(Spec.of, node.args)], [Spec.of(node)]

    def routine(self, params: Any, inputs: Sequence[Spec], backend: Backend) -> Routine:
        """The function that does its work in a program."""

        def run(raws: list[Raw], outputs: list[Raw], spare: bool, context: Context) -> None:
            result = self.evaluate([wrap(raw, backend) for raw in raws], params, backend)
            backend.assign(outputs[0], result.val)

        return run

    def kernel(self, node: Node, capabilities: Capabilities) -> "Kernel":
        """Its own kernel, whose buffers are its arguments and then its result."""
        raise NotImplementedError(f"{self.name} must define kernel")

    def element(self, loop: "LoopWriter", node: Node, index: "Index") -> int:
        """Emit the work for one element, and return the line that holds it."""
        raise NotImplementedError(f"{self.name} must define element")

    def writes(self, loop: "LoopWriter", node: Node, index: "Index") -> list[tuple["Index", int]]:
        """Where one iteration of the node's loop writes, and which line."""
        return [(index, loop.value(node, index))]

    # What the schedule asks of a node inside a loop

    #: Whether `writes` adds to the result, in float64, rather than setting it.
    accumulates = False

    def loop_shape(self, node: Node) -> Shape:
        """The loops in which its indices are simplest."""
        return node.shape

    def needs_axes(self, node: Node) -> bool:
        """Whether a flat loop would have to divide its index for this node."""
        return False

    def reads_in_order(self, node: Node, k: int) -> bool:
        """Whether iteration i reads just element i of argument `k`."""
        return False

    def reads_per_element(self, node: Node) -> float:
        """How often, on average, it reads each element of an argument."""
        return 1.0

    def reads_at_random(self, node: Node) -> Sequence[Node]:
        """The arguments that it needs in memory."""
        return ()

    def is_cheap_to_repeat(self, node: Node) -> bool:
        """Whether computing an element costs less than reading it from memory."""
        return False


def zeros(graph: Graph, spec: Spec) -> Node:
    """An array of zeros."""
    zero = graph.add(PRIMITIVES["literal"], (), (0, spec.dtype))
    return graph.add(PRIMITIVES["broadcast"], [zero], spec.shape) if spec.shape else zero
