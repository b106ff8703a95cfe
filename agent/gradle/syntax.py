"""One tree for Groovy and Kotlin. List and map literals, and indexing, become calls."""

from dataclasses import dataclass, field


class Node:
    """An expression or a statement. Both have a value."""


@dataclass
class Constant(Node):
    value: object


@dataclass
class Template(Node):
    parts: list[Node]


@dataclass
class Name(Node):
    name: str


@dataclass
class Member(Node):
    target: Node
    name: str


@dataclass
class Call(Node):
    target: Node | None
    name: str
    arguments: list[Node] = field(default_factory=list)
    named: dict[str, Node] = field(default_factory=dict)
    type: str = ""  # the T of Kotlin's name<T>(...)


@dataclass
class Operation(Node):
    sign: str
    left: Node
    right: Node


@dataclass
class Body(Node):
    statements: list[tuple[int, Node]]  # with their lines


@dataclass
class Lambda(Node):
    parameters: dict[str, Node | None]  # with their defaults
    body: Node
    is_function: bool = False
    is_extension: bool = False  # Kotlin's `fun Project.name()`
    is_getter: bool = False  # and its `val String.name get() = ...`


@dataclass
class Declare(Node):
    name: str
    value: Node
    is_delegated: bool = False  # Kotlin's `by`


@dataclass
class Assign(Node):
    target: Node
    value: Node
    adds: bool = False


@dataclass
class If(Node):
    condition: Node
    then: Node
    otherwise: Node


@dataclass
class Return(Node):
    value: Node


@dataclass
class Members(Node):
    """The body of a class or an object, for its constants and functions."""

    body: Body


@dataclass
class Unreadable(Node):
    words: frozenset[str]  # the names in it, which say what it may set


NULL = Constant(None)
