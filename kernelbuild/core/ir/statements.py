"""Statements: an immutable, structured tree. A definition is in scope for the rest of its block."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any, ClassVar, Literal

from kernelbuild.core.errors import Position
from kernelbuild.core.ir.expressions import TRUE, Buffer, Const, Expr, Symbol, Var


@dataclass(frozen=True)
class Stmt:
    at: Position | None = field(default=None, kw_only=True, compare=False, repr=False)


Body = tuple[Stmt, ...]


@dataclass(frozen=True)
class Let(Stmt):
    """Define a variable, or declare a cell and give it its first value."""

    var: Var
    value: Expr


@dataclass(frozen=True)
class Assign(Stmt):
    """Give a cell a new value."""

    var: Var
    value: Expr


@dataclass(frozen=True)
class Store(Stmt):
    """Write one element, or the lanes of a vector whose mask is true, in lane order.

    Where the scalar bool `streaming` holds, what is written will not be read soon, and a dense vector may bypass the
    caches. That is a hint: a renderer that takes it tests the alignment, and fences before the kernel returns.
    """

    buffer: Buffer
    indices: tuple[Expr, ...]
    value: Expr
    mask: Expr | None = None
    streaming: Expr | None = None


@dataclass(frozen=True)
class Prefetch(Stmt):
    """A hint that an element will soon be read. It need not be in range."""

    buffer: Buffer
    indices: tuple[Expr, ...]


@dataclass(frozen=True)
class Map(Stmt):
    """A whole-array assignment: the stores, for all `0 <= axis < extent`, with every read before any write.

    The indices of the stores are affine and name each element at most once. A store with a mask is made only where
    that holds, but all its indices and loads are in range everywhere.
    """

    axes: tuple[Var, ...]
    extents: tuple[Expr, ...]
    stores: tuple[Store, ...]


@dataclass(frozen=True)
class Nonzero(Stmt):
    """List, in C order, the indices of the `count` true elements of `marks`, which is never written again.

    `lists` has an i64 buffer for each axis, with room for `SPARE` more indices, which are left undefined.
    """

    SPARE: ClassVar[int] = 8

    marks: Buffer
    count: Expr
    lists: tuple[Buffer, ...]


GridKind = Literal[
    "groups_x", "groups_y", "groups_z", "strided_x", "strided_y", "strided_z", "threads_x", "threads_y", "threads_z"
]
"""Loops from 0 that a GPU runs side by side, along one axis of its grid. Running them in order gives the same result.

Each iteration of a `groups` loop has a group of its own; those of a `strided` loop are dealt out among however many
groups there are. `threads` loops lie inside those. All the threads of a group run what is outside them, alike.
"""

LoopKind = Literal["serial", "independent", "threaded", "uneven", "vector", "unrolled"] | GridKind


@dataclass(frozen=True)
class Hints:
    """The plan for a loop, as far as a schedule or the planner has settled it. Later passes carry it out."""

    threads: Literal["none", "static", "dynamic"] | None = None
    vectors: int | None = None
    """How many vectors an iteration works on, or 0 for scalar code."""
    streams: bool | None = None
    """Whether the stores in it bypass the caches."""
    short: bool | None = None
    """Whether it is known to do too little for anything that is planned round the caches to pay."""
    actions: tuple[tuple[str, int], ...] | None = None
    """The verb and the size of each action that is still to be carried out."""

    def size(self, verb: str) -> int | None:
        return dict(self.actions or ()).get(verb)

    def planning(self, verb: str, size: int | None) -> Hints:
        """With an action, or without it."""
        kept = tuple(action for action in self.actions or () if action[0] != verb)
        return replace(self, actions=(kept if size is None else (*kept, (verb, size))) or None)


NO_HINTS = Hints()


@dataclass(frozen=True)
class For(Stmt):
    """Run the body for `start <= var < stop`, in order. The bounds are stable.

    In an `independent` loop no iteration touches an element that another writes, accumulation apart: the author or a
    pass vouches for that. `threaded` and `uneven` loops are scheduled to run on threads; the iterations of an `uneven`
    one differ in cost. A `vector` loop has a constant length, and is to run all at once in vector registers. Only
    vectorised loops have a `step` other than 1.
    """

    var: Var
    start: Expr
    stop: Expr
    body: Body
    kind: LoopKind = "serial"
    step: int = 1
    hints: Hints = NO_HINTS

    @property
    def is_threaded(self) -> bool:
        return self.kind in ("threaded", "uneven")


@dataclass(frozen=True)
class While(Stmt):
    """Run the body again and again, until an `Exit` leaves it."""

    body: Body


@dataclass(frozen=True)
class Block(Stmt):
    """A body that `Exit` can leave: the one jump, behind `break`, `continue` and `return` alike."""

    label: str
    body: Body


@dataclass(frozen=True)
class Exit(Stmt):
    """Go on after the enclosing block that has this label. A guard may assume that an `unusual` one is not reached."""

    label: str
    unusual: bool = field(default=False, kw_only=True)


@dataclass(frozen=True)
class If(Stmt):
    """A branch. If it is `versioned`, its condition guards `then`, a fast form of the general `otherwise`.

    Where that form is empty, `otherwise` is what has to be done in unusual cases.
    """

    condition: Expr
    then: Body
    otherwise: Body = ()
    versioned: bool = False


@dataclass(frozen=True)
class Message:
    """Text to make at run time: a `str.format` template, filled with Python objects made from `values`.

    Each of `types` is the type of one object: `bool`, `int`, `float`, `complex`, `str`, or `numpy.` and a dtype's name.
    A complex type takes two values. A `str` is an int: see `Function.strings`.
    """

    template: str
    types: tuple[str, ...] = ()
    values: tuple[Expr, ...] = ()


MAX_MESSAGE_VALUES = 16
BY_EXPRESSION = "(...)"


@dataclass(frozen=True)
class Check(Stmt):
    """Raise unless the condition holds. `exception` is a built-in's name, or a `module:name` to import.

    If the message has no template, its objects are the exception's arguments. If `exception` ends in `BY_EXPRESSION`,
    the template is a Python expression for the arguments and the cause, which is `...` for none. In it `v` is the
    objects, and `kind` finds a class.
    """

    condition: Expr
    exception: str
    message: Message
    caught_as: tuple[str, ...] | None = field(default=None, kw_only=True)
    """The classes that catch it, if they are not those that its own class, Python's or NumPy's, derives from. There are
    none for an error that Python would not have raised, such as that of an int which outgrows 64 bits."""


@dataclass(frozen=True)
class Try(Stmt):
    """Run the body until a check fails that one of the `clauses` catches, there or in a routine that it calls.

    Each clause is some classes. `clause` is defined as the position of the first that caught the failure, or -1 if the
    body ran to its end. All that came before the failure has then happened, and nothing that comes after it has.
    An interrupt, and running out of memory or stack, are never caught.
    """

    clause: Var
    clauses: tuple[tuple[str, ...], ...]
    body: Body


@dataclass(frozen=True)
class Reraise(Stmt):
    """Fail again, as the check did that was caught by the `Try` which defined `clause`."""

    clause: Var


@dataclass(frozen=True)
class Allocate(Stmt):
    """Define a new, uninitialised, C-ordered buffer, or raise MemoryError. No extent is negative.

    It lives while any buffer or result refers to it. In a kernel, that is at most to the end of the block.
    """

    buffer: Buffer
    shape: tuple[Expr, ...]
    space: str = ""
    """On a GPU, `local` memory is shared by a group. `registers` have one element for each thread, and reading another
    thread's is a shuffle. `fragments` have one tile for each warp. In a host program, `optional` memory that cannot
    be had raises nothing, and has the address 0, and `zeroed` memory is new pages, which cost nothing until they are
    touched."""


@dataclass(frozen=True)
class View(Stmt):
    """Define a buffer over the memory of `source`, `offset` of the source's elements from its start.

    Strides count the new buffer's elements. Shape and strides are stable.
    """

    buffer: Buffer
    source: Buffer
    offset: Expr
    shape: tuple[Expr, ...]
    strides: tuple[Expr, ...]


@dataclass(frozen=True)
class Pointer(Stmt):
    """Declare a buffer cell, which points nowhere yet."""

    buffer: Buffer


@dataclass(frozen=True)
class Point(Stmt):
    """Aim a buffer cell at the memory of `source`, `offset` of its elements from its start."""

    buffer: Buffer
    source: Buffer
    offset: Expr


@dataclass(frozen=True)
class Keep(Stmt):
    """Make a slot hold the memory of `source`, `offset` of its elements from its start, in place of what it held.

    This is how a container owns arrays. Each allocation has slots, numbered from 0 and empty at first, which `holder`
    and its other views share. What they hold is released when the allocation is.
    """

    holder: Buffer
    slot: Expr
    source: Buffer
    offset: Expr


@dataclass(frozen=True)
class Fetch(Stmt):
    """Aim a buffer cell at what a slot holds. The slot is not empty."""

    buffer: Buffer
    holder: Buffer
    slot: Expr


@dataclass(frozen=True)
class Drop(Stmt):
    """Empty the slots `first <= slot < end`."""

    holder: Buffer
    first: Expr
    end: Expr


@dataclass(frozen=True)
class Release(Stmt):
    """Drop a buffer's hold on its memory before the call ends. It is not used until it is defined or aimed again."""

    buffer: Buffer


@dataclass(frozen=True)
class Summary:
    """What a routine may do, so that a call is analysed without its body. The tuples are positions of arguments."""

    reads: tuple[int, ...] = ()
    writes: tuple[int, ...] = ()
    returns: tuple[int, ...] = ()
    """The buffers whose memory a result may show. A result may also show new memory."""
    raises: bool = False
    allocates: bool = False
    loops: bool = False
    endless: bool = False
    """Whether it holds a loop that may never end."""
    host: bool = False
    """Whether it does what only the host program can."""
    launches: bool = False
    """Whether it holds loops that run on threads or on a device."""
    keeps: bool = False
    """Whether it keeps or fetches buffers, and so may touch any that has been kept."""
    cycles: float = 0.0
    extents: tuple[int, ...] = ()
    """A rough cost is `cycles` times the product of these ints."""


ANYWHERE = Const(-1)


@dataclass(frozen=True)
class Call(Stmt):
    """Run one of the function's routines, and define its results.

    An array travels as a *descriptor*: a buffer, with ints for its offset, shape and strides, of which the receiver
    makes a `View`. The buffer brings its owner along. An argument is lent until the call returns, and arguments may
    share memory. A result is a buffer cell, which holds its memory. A routine that fails releases all that it holds,
    and the call then fails as a `Check` does.
    """

    routine: str
    arguments: tuple[Expr, ...]
    results: tuple[Symbol, ...]
    windows: tuple[tuple[Expr, ...], ...] = ()
    """For each buffer among the arguments, the indices of all that the routine may touch, with `ANYWHERE` for the axes
    along which it is free. If there are none, each buffer has one axis."""
    summary: Summary | None = None
    """None if nothing is known."""

    @property
    def buffers(self) -> tuple[Buffer, ...]:
        return tuple(argument for argument in self.arguments if isinstance(argument, Buffer))

    @property
    def may(self) -> Summary:
        """The summary, or one that fears the worst of the arguments."""
        if self.summary is not None:
            return self.summary
        every = tuple(at for at, argument in enumerate(self.arguments) if isinstance(argument, Buffer))
        owns = any(isinstance(result, Buffer) for result in self.results)
        return Summary(every, every, every, raises=True, allocates=True, host=owns)

    def chosen(self, positions: Iterable[int]) -> list[Buffer]:
        return [argument for at in positions if isinstance(argument := self.arguments[at], Buffer)]


@dataclass(frozen=True)
class ExternCall(Call):
    """Run the function that `routine` names as `module:name`, through a table that is filled at import.

    Passes treat it as any other call, by its summary. For a C function the `signature` is C's, a pointer is a buffer
    and an offset, and the call cannot fail. A *foreign* function is Python's: it is given views of the descriptors, and
    an array comes back as a buffer, a shape and strides. `externs.ForeignFunction` describes its signature.
    """

    signature: str = ""
    is_foreign: bool = False

    @property
    def objects(self) -> list[tuple[str | tuple[str, int, bool], tuple[Expr, ...]]]:
        """What a foreign function is given: the type of each object, with its share of the arguments."""
        kinds, words = ast.literal_eval(self.signature)[0], iter(self.arguments)
        return [(kind, tuple(islice(words, _word_count(kind)))) for kind in kinds]


@dataclass(frozen=True)
class Intrinsic(Stmt):
    """One of `intrinsics.INTRINSICS`."""

    name: str
    operands: tuple[Expr, ...] = ()


@dataclass(frozen=True)
class Print(Stmt):
    """Write to `sys.stdout`. The message holds its own line ending."""

    message: Message


@dataclass(frozen=True)
class Push(Stmt):
    """Push a Python object on the stack of results. The call returns the top one, or None if there is none.

    | kind       | tag                    | values                                                      |
    |------------|------------------------|-------------------------------------------------------------|
    | `scalar`   | a type, as in Message  | its one or two values                                       |
    | `constant` | a Python literal       |                                                             |
    | `array`    | a dtype's name         | buffer, offset, argument, writable, the shape, the strides  |
    | `tuple`    | empty, or `Name a b`   | how many objects to pop into it; with a tag, a namedtuple   |
    | `list`     |                        | how many objects to pop into it                             |
    | `dict`     |                        | how many key and value pairs to pop into it                 |
    | `call`     | a name, as in Check    | how many objects to pop, as the arguments of that function  |
    | `again`    |                        | the position of an object, from the bottom of the stack     |

    An array's offset and strides count the buffer's elements. If `argument` is not negative, the result is the very
    object that was passed as that array input, counting array inputs from 0.
    """

    kind: Literal["scalar", "constant", "array", "tuple", "list", "dict", "call", "again"]
    tag: str
    values: tuple[Expr, ...] = ()


@dataclass(frozen=True)
class Launch(Stmt):
    """Run a kernel over `begin <= i < end`, in one call or in ranges shared among threads.

    `work` is an f64 estimate of the whole in processor cycles, by which the runtime decides whether threads pay. Unless
    `shared` holds, it is one call.
    """

    kernel: str
    arguments: tuple[Symbol, ...]
    begin: Expr
    end: Expr
    work: Expr
    shared: Expr = TRUE
    uneven: bool = False
    grid: tuple[Expr, ...] = ()
    """On a GPU, how many groups there are along x, y and z."""
    block: tuple[Expr, ...] = ()
    """On a GPU, how many threads each group has along x, y and z."""


def is_grid(stmt: Stmt) -> bool:
    """Whether a statement is a loop over the groups of a GPU."""
    return isinstance(stmt, For) and stmt.kind.startswith(("groups", "strided"))


def _word_count(kind: Any) -> int:
    """How many of a foreign call's arguments a value takes. An array has a buffer, an offset, and two an axis."""
    if isinstance(kind, str):
        return 2 if "complex" in kind else 1
    return 2 + 2 * int(kind[1])
