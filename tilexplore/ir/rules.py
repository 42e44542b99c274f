"""A back end's table from op to rule."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

from tilexplore.ir import sites
from tilexplore.ir.ops import Op

Context = TypeVar("Context")
Result = TypeVar("Result")
Kind = TypeVar("Kind", bound=Op)

# Every table that has been imported, for the test that crosses them with every op.
TABLES: list["Rules[Any, Any]"] = []


class Rules(Generic[Context, Result]):
    """A back end's table of rules. Each takes an op and a context. `name` starts a refusal."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.by_op: dict[type[Op], Callable[[Any, Context], Result]] = {}
        TABLES.append(self)

    def of(
        self, kind: type[Kind]
    ) -> Callable[[Callable[[Kind, Context], Result]], Callable[[Kind, Context], Result]]:
        """Decorates the rule for one kind of op."""

        def register(rule: Callable[[Kind, Context], Result]) -> Callable[[Kind, Context], Result]:
            self.by_op[kind] = rule
            return rule

        return register

    def __call__(self, op: Op, context: Context) -> Result:
        if (rule := self.by_op.get(type(op))) is None:
            raise sites.refusal(f"{self.name} has no rule for {op.word}.", op.site)
        return rule(op, context)
