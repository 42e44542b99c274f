"""Make generated statements fit to read: no dead lines, and no name for what is used once."""

import ast
from collections import Counter
from collections.abc import Collection

from tilexplore.backends.export.syntax import Body, Code, Statement, node_of, statements_in

# The longest that a statement may grow by taking in another.
LONG = 84


def assigned(each: Statement) -> str | None:
    node = each.node
    target = node.targets[0] if isinstance(node, ast.Assign) else getattr(node, "target", None)
    return target.id if isinstance(target, ast.Name) else None


def names_read(each: Statement) -> list[str]:
    """With repeats. An augmented assignment reads its target too, which is left out."""
    node = each.node
    read = (
        node.value if isinstance(node, ast.Assign | ast.AugAssign) else getattr(node, "iter", node)
    )
    return [name.id for name in ast.walk(read) if isinstance(name, ast.Name)]


def _is_live(each: Statement, needed: Collection[str]) -> bool:
    if each.body is not None:
        return any(isinstance(inner, Statement) and _is_live(inner, needed) for inner in each.body)
    return (name := assigned(each)) is None or name in needed


def _kept(body: Body, needed: Collection[str]) -> Body:
    """A comment goes with the statements after it."""
    kept: Body = []
    for each in reversed(body):
        if isinstance(each, Statement) and _is_live(each, needed):
            inner = None if each.body is None else _kept(each.body, needed)
            kept.append(Statement(each.node, inner, each.marks))
        elif not isinstance(each, Statement) and kept and isinstance(kept[-1], Statement):
            kept.append(each)
    return kept[::-1]


def without_dead_lines(body: Body) -> Body:
    needed: set[str] = set()
    count = -1
    while len(needed) > count:
        count = len(needed)
        for each in reversed(list(statements_in(body))):
            needed.update(names_read(each) if _is_live(each, needed) else ())
    return _kept(body, needed)


class _Substitution(ast.NodeTransformer):
    def __init__(self, name: str, value: ast.expr) -> None:
        self.name, self.value = name, value

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return node_of(Code(self.value)) if node.id == self.name else node


def _moved_on(first: Statement, name: str, later: Body) -> bool:
    """Put a value where it is used, if that is near and nothing on the way could change it."""
    assert isinstance(first.node, ast.Assign)
    value, inputs = first.node.value, set(names_read(first))
    length = len(ast.unparse(value))
    for each in later:
        if not isinstance(each, Statement):
            return False
        if name in names_read(each):
            grown = len(ast.unparse(each.node).split("\n")[0]) + length - len(name)
            is_copy = isinstance(getattr(each.node, "value", None), ast.Name)
            if grown > LONG and length > len(name) and not is_copy:
                return False
            _Substitution(name, value).visit(each.node)
            each.marks = [*first.marks, *each.marks]
            return True
        if each.body is not None or assigned(each) in (None, *inputs):
            return False
    return False


def inlined(body: Body, temporaries: Collection[str]) -> Body:
    uses = Counter(name for each in statements_in(body) for name in names_read(each))

    def inside(own: Body) -> Body:
        kept: Body = []
        for n, each in enumerate(own):
            if isinstance(each, Statement):
                name = assigned(each) or ""
                if name in temporaries and uses[name] == 1 and _moved_on(each, name, own[n + 1 :]):
                    continue
                each.body = each.body and inside(each.body)
            kept.append(each)
        return kept

    return inside(body)


def renumbered(body: Body, stems: dict[str, str], taken: Collection[str]) -> None:
    """Close the gaps that dropped temporaries leave in the numbers of the others."""
    used = [assigned(each) for each in statements_in(body)]
    free, renames = {*taken, *(name for name in used if name and name not in stems)}, {}
    for name in (each for each in dict.fromkeys(used) if each and each in stems):
        wishes = (f"{stems[name]}_{n}" if n > 1 else stems[name] for n in range(1, len(free) + 3))
        renames[name] = next(each for each in wishes if each not in free)
        free.add(renames[name])
    for each in statements_in(body):
        for node in ast.walk(each.node):
            if isinstance(node, ast.Name):
                node.id = renames.get(node.id, node.id)
