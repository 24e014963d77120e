"""Label expressions, such as `gpu.model in (A100, H100) & !spot`. `Nodes.matching` gives them their meaning."""

import re
from typing import Final

from treadle.core.values.quantities import Invalid
from treadle_schemas import limits

_BARE: Final = r"""[^\s()!&|=<>,"']+"""
_TOKEN: Final = re.compile(rf"""&&|\|\||[=!<>]=|[()!&|=<>,]|"[^"]*"|'[^']*'|{_BARE}|\S""")
_IS_BARE: Final = re.compile(_BARE).fullmatch
_NUMBER: Final = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)
_SPELLINGS: Final = {"&&": "&", "and": "&", "||": "|", "or": "|", "not": "!", "==": "=", "in": "in"}
_BINDING: Final = {"|": 0, "&": 1}
COMPARISONS: Final = ("<", "<=", ">", ">=")


def number(text: str) -> float | None:
    """A label's value as a number, if it is one."""
    return float(text) if (text.isascii() and text.isdigit()) or _NUMBER.fullmatch(text) else None


def _quoted(word: str) -> str:
    if (word.isalnum() or _IS_BARE(word)) and word.lower() not in _SPELLINGS:
        return word
    return f"'{word}'" if '"' in word else f'"{word}"'


class Expr:
    """`op` is "has", "in" or a comparison, on `key` and `values`; or "!", "&" or "|", on `parts`."""

    def __init__(self, op: str, key: str, values: list[str], parts: "list[Expr]") -> None:
        self.op = op
        self.key = key
        self.values = values
        self.parts = parts

    def asks_for(self, positive: bool = True) -> set[str]:
        """The keys that it wants a node to have, as opposed to lack."""
        if not self.parts:
            return {self.key} if positive else set()
        return {key for part in self.parts for key in part.asks_for(positive != (self.op == "!"))}

    def text(self, binding: int = 0) -> str:
        """One spelling for all the ways to write the expression."""
        if self.op in _BINDING:
            joined = f" {self.op} ".join([part.text(_BINDING[self.op]) for part in self.parts])
            return f"({joined})" if _BINDING[self.op] < binding else joined
        if self.op == "!":
            return self.parts[0].membership("!=", "not in") if self.parts[0].op == "in" else "!" + self.parts[0].text(2)
        if self.op == "in":
            return self.membership("=", "in")
        return _quoted(self.key) if self.op == "has" else f"{_quoted(self.key)} {self.op} {self.values[0]}"

    def membership(self, one: str, many: str) -> str:
        listed = ", ".join([_quoted(value) for value in self.values])
        return _quoted(self.key) + (f" {one} {listed}" if len(self.values) == 1 else f" {many} ({listed})")


class _Parser:
    def __init__(self, text: str, field: str) -> None:
        self.text = text
        self.field = field
        self.tokens: list[str] = _TOKEN.findall(text)
        self.tokens.append("")
        self.symbols = [
            _SPELLINGS.get(token.lower(), token) if len(token) in (2, 3) else token for token in self.tokens
        ]
        self.position = 0

    def peek(self) -> str:
        return self.symbols[self.position]

    def skip(self, symbol: str) -> bool:
        found = self.peek() == symbol
        self.position += int(found)
        return found

    def expected(self, what: str) -> Invalid:
        column = [*(match.start() for match in _TOKEN.finditer(self.text)), len(self.text)][self.position] + 1
        after = f' after "{self.tokens[self.position - 1][:40]}"' if self.position else ""
        shown = self.text if len(self.text) <= 200 else self.text[:200] + "…"
        return Invalid(self.field, f'expected {what}{after} at column {column} of "{shown}"')

    def word(self, what: str) -> str:
        token = self.tokens[self.position]
        if not token or token[0] in "()!&|=<>," or token == "'" or token == '"':
            raise self.expected("a closing quote" if token in ("'", '"') else what)
        self.position += 1
        return token[1:-1] if token[0] in "'\"" else token

    def joined(self, op: str, depth: int) -> Expr:
        parts: list[Expr] = []
        while not parts or self.skip(op):
            parts.append(self.joined("&", depth) if op == "|" else self.unary(depth))
        return parts[0] if len(parts) == 1 else Expr(op, "", [], parts)

    def unary(self, depth: int) -> Expr:
        if depth > limits.EXPRESSION_DEPTH:
            raise Invalid(self.field, f"nests more than {limits.EXPRESSION_DEPTH} deep; flatten it", "limit")
        if self.skip("!"):
            return Expr("!", "", [], [self.unary(depth + 1)])
        if self.skip("("):
            inner = self.joined("|", depth + 1)
            if not self.skip(")"):
                raise self.expected('")"')
            return inner
        if self.peek() in ("&", "|"):
            raise self.expected("a label")
        return self.test(self.word("a label"))

    def test(self, key: str) -> Expr:
        op = self.peek()
        if op not in ("=", "!=", "in", "!") and op not in COMPARISONS:
            return Expr("has", key, [], [])
        self.position += 1
        if op in COMPARISONS:
            bound = self.word("a number")
            if number(bound) is None:
                self.position -= 1
                raise self.expected("a number")
            return Expr(op, key, [bound], [])
        if op == "!" and not self.skip("in"):
            raise self.expected('"in"')
        test = Expr("in", key, [self.word("a value")] if op in ("=", "!=") else self.values(), [])
        return Expr("!", "", [], [test]) if op in ("!=", "!") else test

    def values(self) -> list[str]:
        if not self.skip("("):
            raise self.expected('"("')
        values = {self.word("a value")}
        while self.skip(","):
            values.add(self.word("a value"))
        if not self.skip(")"):
            raise self.expected('"," or ")"')
        return sorted(values)


_parsed: Final[dict[str, Expr]] = {}


def parse(text: str, field: str = "where") -> Expr:
    """Raises `Invalid`, naming `field` and the column."""
    expr = _parsed.get(text)
    if expr is None:
        parser = _Parser(text, field)
        expr = parser.joined("|", 0)
        if parser.peek():
            raise parser.expected('"&" or "|"')
        if len(_parsed) >= 1024:
            _parsed.clear()
        _parsed[text] = expr
    return expr


def spelled(text: str | None, field: str) -> str | None:
    """The one spelling of an input's expression; None if it is absent or blank."""
    if text is None or not text.strip():
        return None
    expr = parse(text, field)
    spelling = expr.text()
    _parsed[spelling] = expr
    return spelling
