"""Parses a filter, such as `split = test and (class = open or score > 0.5)`, into a tree.

It is a recursive descent parser for this grammar, and nothing in a filter is ever run as code:

    any   = all {"or" all}
    all   = term {"and" term}
    term  = "not" term | "(" any ")" | field operator value | field ["not"] "in" "(" values ")"
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple, NoReturn

from aoi.pipeline.system.errors import InputError

MAX_LENGTH = 10_000  # characters
MAX_DEPTH = 32  # of nested brackets and `not`
MAX_CONDITIONS = 100  # each costs a pass over the images; a list after `in` counts as one
_OPERATORS = ("=", "==", "!=", "<", "<=", ">", ">=", "~")
_SHOWN = 30  # characters of the filter that an error quotes
_TOKEN = re.compile(
    r"""\s*(?:(?P<quoted>'(?:[^']|'')*+'|"(?:[^"]|"")*+"|[“„][^“”]*+[“”]|‘[^’]*+’)"""
    r"""|(?P<sign>[=!<>~&|]+|[(),])|(?P<word>[^\s=!<>~&|(),'"“„‘]+)|(?P<unclosed>\S))"""
)


@dataclass(frozen=True)
class Condition:
    """One field compared with a value. `=` may have several, and None stands for no value."""

    field: str
    operator: str  # =, <, <=, >, >= or ~
    values: tuple[str | None, ...]


@dataclass(frozen=True)
class Combination:
    """Filters joined by `and` or `or`, or one filter after `not`."""

    operator: Literal["and", "or", "not"]
    parts: tuple["Filter", ...]


Filter = Condition | Combination


class _Token(NamedTuple):
    kind: str  # a group of _TOKEN, or "end"
    text: str  # without its quotes
    start: int


def parse_filter(text: str) -> Filter:
    """The tree of a filter. Raises InputError, with the place, if it is malformed or too large."""
    if len(text) > MAX_LENGTH:
        raise InputError(f"the filter is longer than {MAX_LENGTH:,} characters")
    if re.search("[\ud800-\udfff]", text):
        raise InputError("the filter is not UTF-8 text")
    return _Parser(text).whole()


def _tokens(text: str) -> Iterator[_Token]:
    for match in _TOKEN.finditer(text.rstrip()):
        kind = str(match.lastgroup)
        value = match[kind]
        if kind == "quoted":
            value = value[1:-1].replace(value[0] * 2, value[0])
        yield _Token(kind, value, match.start(kind))
    yield _Token("end", "", len(text))


class _Parser:
    def __init__(self, text: str) -> None:
        self._text, self._ahead = text, list(_tokens(text))[::-1]
        self._conditions = 0

    def whole(self) -> Filter:
        tree = self._any(0)
        if self._ahead[-1].kind != "end":
            self._fail("`and` or `or` (put a value with spaces in quotes)")
        return tree

    def _any(self, depth: int) -> Filter:
        return self._joined("or", lambda: self._joined("and", lambda: self._term(depth)))

    def _joined(self, word: Literal["and", "or"], part: Callable[[], Filter]) -> Filter:
        parts = [part()]
        while self._takes(word):
            parts.append(part())
        return Combination(word, tuple(parts)) if parts[1:] else parts[0]

    def _term(self, depth: int) -> Filter:
        if depth > MAX_DEPTH:
            raise InputError(f"the filter is nested more than {MAX_DEPTH} deep")
        if self._takes("not"):
            return Combination("not", (self._term(depth + 1),))
        if self._takes("("):
            tree = self._any(depth + 1)
            self._expect(")", "`and`, `or` or `)`")
            return tree
        self._conditions += 1
        if self._conditions > MAX_CONDITIONS:
            raise InputError(f"the filter has more than {MAX_CONDITIONS} conditions; use `in`")
        return self._condition()

    def _condition(self) -> Filter:
        field = self._name("a field, such as `split`").text
        if operator := next(filter(self._takes, _OPERATORS), None):
            is_negated = operator == "!="
            operator = "=" if operator in ("==", "!=") else operator
            condition = Condition(field, operator, (self._value(),))
        else:
            is_negated = self._takes("not")
            self._expect("in", "one of = != < <= > >= ~ in")
            condition = Condition(field, "=", self._list())
        return Combination("not", (condition,)) if is_negated else condition

    def _list(self) -> tuple[str | None, ...]:
        self._expect("(", "a list in round brackets")
        values = [self._value()]
        while self._takes(","):
            values.append(self._value())
        self._expect(")", "`,` or `)`")
        return tuple(values)

    def _value(self) -> str | None:
        return None if self._takes("none") else self._name("a value").text

    def _name(self, what: str) -> _Token:
        if self._ahead[-1].kind not in ("word", "quoted"):
            self._fail(what)
        return self._ahead.pop()

    def _takes(self, text: str) -> bool:
        """Consume the next token if it is this keyword or operator, and return whether it was."""
        token = self._ahead[-1]
        is_next = token.kind != "quoted" and token.text.casefold() == text
        if is_next:
            self._ahead.pop()
        return is_next

    def _expect(self, text: str, what: str) -> None:
        if not self._takes(text):
            self._fail(what)

    def _fail(self, expected: str) -> NoReturn:
        token = self._ahead[-1]
        rest = self._text[token.start :][:_SHOWN]
        if token.kind == "unclosed":
            raise InputError(f"the filter has a quote that is never closed: {rest!r}")
        place = f"at character {token.start + 1}, before {rest!r}" if rest else "at its end"
        raise InputError(f"the filter needs {expected} {place}")
