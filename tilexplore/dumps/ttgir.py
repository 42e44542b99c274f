"""The types of a TTGIR dump, line by line, each with the aliases that are in force there."""

import re
from collections.abc import Iterator

from tilexplore import limits
from tilexplore.dumps.found import CONVERT, LOAD, STORE, Dump, Move, Statement, Use
from tilexplore.notation.triton import types

_NESTED = "<[^<>]*+>"
for _ in range(6):
    _NESTED = f"<(?:[^<>]++|{_NESTED})*+>"
# An asynchronous copy prints its memdesc without that word.
_TYPE = re.compile(
    rf"(?:\btensor|!\w+\.(?:memdesc|tensordesc\w*)|(?<= )(?P<bare>))"
    rf"(?=<(?:\d+x)++(?:!tt\.ptr<[^<>]*>|\w+)\s*,\s*#){_NESTED}"
)
_DEFINITION = re.compile(r"[^#<]*+(#\w+)\s*=\s*(#.*)")
_ALIAS = re.compile(r"#\w++(?!\.)")
_OPERATION = re.compile(r"\.(convert_layout|local_load|local_store|local_alloc)\b")
_KINDS = {"convert_layout": CONVERT, "local_load": LOAD, "local_store": STORE, "local_alloc": STORE}
_TARGET = re.compile(r'\.target"? = "([\w:]+)"')


class _Aliases:
    """The attributes that have names so far. A later module of the dump may name others alike."""

    def __init__(self) -> None:
        self.attributes: dict[str, str] = {}
        self._written: dict[str, str] = {}

    def define(self, name: str, text: str) -> None:
        self.attributes[name], self._written = text.strip(), {}

    def written_out(self, text: str) -> str:
        """An alias that is not defined, or that never ends, stays for the reader to refuse."""
        if (known := self._written.get(text)) is not None:
            return known
        full = text
        for _ in range(8):
            if (
                sum(len(self.attributes.get(name, "")) for name in _ALIAS.findall(full))
                > limits.TEXT_LENGTH
            ):
                break
            before, full = (
                full,
                _ALIAS.sub(lambda name: self.attributes.get(name[0], name[0]), full),
            )
            if full == before:
                break
        self._written[text] = full
        return full


def _code(dump: Dump, aliases: _Aliases) -> Iterator[tuple[int, str]]:
    """Each line less its comment. A definition is taken in, with the lines that it runs on to."""
    name, pending = "", ""
    for number, line in enumerate(dump.lines, 1):
        code = line.partition("//")[0]
        if definition := _DEFINITION.match(code):
            name, pending = definition[1], definition[2]
        elif name:
            pending += f" {code.strip()}"
        else:
            yield number, code
            continue
        if pending.count("<") <= pending.count(">") or len(pending) > 4000:
            aliases.define(name, pending)
            name = ""


def scan(dump: Dump) -> None:
    aliases, target, moves = _Aliases(), "", dict[Move, Move]()
    for number, code in _code(dump, aliases):
        if ".target" in code and (named := _TARGET.search(code)):
            target = named[1]
        if "#" not in code:
            continue
        uses = []
        for each in _TYPE.finditer(code):
            name = "!ttg.memdesc" * (each["bare"] is not None) + each[0]
            uses.append(Use(dump.note(name, aliases.written_out(name), number), *each.span()))
        if not uses:
            continue
        subject = types.subject_of(code[: uses[0].start], [each.found.name for each in uses])
        move = None
        if len(uses) == 2 and (operation := _OPERATION.search(code, 0, uses[0].start)):
            move = Move(_KINDS[operation[1]], uses[0].found, uses[1].found, target)
            move = moves.setdefault(move, move)
        dump.statements[number] = Statement(uses, subject, move)
