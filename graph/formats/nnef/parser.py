"""NNEF text to its syntax tree."""

from __future__ import annotations

import re
from functools import cache
from pathlib import Path
from typing import Any, cast

from lark import Lark, Token, Transformer, UnexpectedCharacters, UnexpectedToken

from ...errors import InputError
from . import syntax
from .syntax import Syntax, TextPosition

_TERMINALS_IN_WORDS = {
    "NAME": "a name",
    "NUMBER": "a number",
    "STRING": "a string",
    "OPERATOR": "an operator",
    "GENERIC": "a <type>",
    "EXTENSION": "'extension'",
    "$END": "the end of the file",
}


def parse_document(text: str, file: str) -> syntax.Document:
    return _parse(text, "document", file)


def parse_quantization(text: str, file: str) -> dict[str, syntax.Invocation]:
    """The entries of a `graph.quant` file, by identifier."""
    return _parse(text, "quantization", file)


def parse_expression(text: str, file: str, place: TextPosition) -> Syntax:
    """Parse a piece of `file` that starts at `place`."""
    return _parse("\n" * (place.line - 1) + " " * (place.column - 1) + text, "expression", file)


@cache
def _parser() -> Lark:
    grammar = Path(__file__).with_name("grammar.lark").read_text(encoding="utf-8")
    starts = ["document", "quantization", "expression"]
    # Building the tree during the parse means that no walk recurses over it.
    return Lark(grammar, parser="lalr", start=starts, transformer=_TreeBuilder())


def _parse(text: str, start: str, file: str) -> Any:
    try:
        return _parser().parse(text, start)
    except UnexpectedCharacters as error:
        raise InputError(f"{file}:{error.line}:{error.column}: unexpected {error.char!r}") from None
    except UnexpectedToken as error:
        token = cast("Token", error.token)
        found = "end of file" if token.type == "$END" else repr(token.value[:40])
        message = f"unexpected {found}{_alternatives(error.expected)}"
        raise InputError(f"{file}:{error.line}:{error.column}: {message}") from None
    except _Malformed as error:
        raise InputError(f"{file}:{error.place.line}:{error.place.column}: {error}") from None


def _alternatives(terminals: set[str]) -> str:
    if "PREFIX" in terminals:
        return "; expected a value"
    if "OPERATOR" in terminals:  # what may follow a value is a long list that helps nobody
        return "; is a ',', a ';' or a closing bracket missing before it?"
    words = {_TERMINALS_IN_WORDS.get(name) or _spelling(name) for name in terminals}
    return "; expected " + " or ".join(sorted(words))


def _spelling(terminal: str) -> str:
    pattern = _parser().get_terminal(terminal).pattern
    return repr(pattern.value) if pattern.type == "str" else terminal.lower().replace("_", " ")


class _Malformed(Exception):
    def __init__(self, message: str, token: Token) -> None:
        super().__init__(message)
        self.place = _place(token)


def _place(token: Token) -> TextPosition:
    return TextPosition(token.line or 1, token.column or 1)


def _unquoted(text: str) -> str:
    return re.sub(r"\\(.)", r"\1", text[1:-1])


def _name(token: Token) -> str:
    return _unquoted(token[1:]) if token[-1] in "'\"" else str(token)


def _number(text: str, token: Token) -> int | float:
    digits = text.strip(" -")
    if not digits.isdigit():
        return float(text)
    if len(digits) > 20 or int(digits) >= 2**64:
        raise _Malformed("this integer does not fit in 64 bits", token)
    return int(text)


def _single_or_tuple(items: list[Syntax]) -> Syntax:
    return items[0] if len(items) == 1 else syntax.TupleOf(items)


class _TreeBuilder(Transformer[Token, Any]):
    """One method for each rule of the grammar."""

    def document(self, parts: list[Any]) -> syntax.Document:
        version, extensions, fragments, graph = parts
        if not version.startswith("1."):
            raise _Malformed(f"NNEF version {version} is not supported, only 1.x", version)
        return syntax.Document(extensions, fragments, *graph)

    def quantization(self, parts: list[Any]) -> dict[str, syntax.Invocation]:
        entries: dict[str, syntax.Invocation] = {}
        for name, entry in zip(parts[::2], parts[1::2], strict=True):
            if not isinstance(entry, syntax.Invocation) or entry.positional:
                raise _Malformed("an entry must be an invocation with named arguments", name)
            entries[_unquoted(name) if name.type == "STRING" else _name(name)] = entry
        return entries

    def extensions(self, tokens: list[Token]) -> list[syntax.Extension]:
        extensions: list[syntax.Extension] = []
        for token in tokens:
            _, name, argument = [*token[:-1].split(None, 2), "", ""][:3]
            line, column = _place(token)
            place = TextPosition(line, column + len(token) - 1 - len(argument))
            extensions.append(syntax.Extension(name, argument.rstrip(), place))
        return extensions

    def fragments(self, fragments: list[syntax.Fragment]) -> dict[str, syntax.Fragment]:
        return {fragment.name: fragment for fragment in fragments}

    def fragment(self, parts: list[Any]) -> syntax.Fragment:
        name, generic, parameters, results, *body = parts
        default = generic and generic.strip("<?=> \t\r\n")
        return syntax.Fragment(_name(name), default, parameters, results, body[0] if body else None)

    def parameter(self, parts: list[Any]) -> syntax.Parameter:
        return syntax.Parameter(_name(parts[0]), parts[1], parts[2])

    def tensor_type(self, _: list[Token]) -> bool:
        return True

    def other_type(self, _: list[Any]) -> bool:
        return False

    def graph(self, parts: list[Any]) -> list[Any]:
        return [_name(parts[0]), *parts[1:]]

    def identifiers(self, tokens: list[Token]) -> list[syntax.Identifier]:
        return [syntax.Identifier(_name(token), _place(token)) for token in tokens]

    def assignment(self, parts: list[Any]) -> syntax.Assignment:
        equals = next(i for i, part in enumerate(parts) if isinstance(part, Token))
        targets, values = parts[:equals], parts[equals + 1 :]
        return syntax.Assignment(
            _single_or_tuple(targets), _single_or_tuple(values), _place(parts[equals])
        )

    def conditional(self, parts: list[Syntax]) -> Syntax:
        return syntax.Conditional(*parts)

    def chain(self, parts: list[Any]) -> Syntax:
        links = list(zip(["", *map(str, parts[1::2])], parts[::2], strict=True))
        for at in reversed(range(len(links) - 1)):
            operator, base = links[at]
            if isinstance(base, syntax.Prefixed) and links[at + 1][0] == "^":  # -x ^ 2 is -(x ^ 2)
                power = syntax.Chain(base.operand, [links[at + 1]])
                links[at : at + 2] = [(operator, syntax.Prefixed(base.operator, power))]
        return syntax.Chain(links[0][1], links[1:])

    def prefixed(self, parts: list[Any]) -> Syntax:
        return syntax.Prefixed(str(parts[0]), parts[1])

    def identifier(self, parts: list[Token]) -> Syntax:
        if parts[0] in ("true", "false"):
            return syntax.Literal(parts[0] == "true")
        return syntax.Identifier(_name(parts[0]), _place(parts[0]))

    def number(self, parts: list[Token]) -> Syntax:
        return syntax.Literal(_number(parts[0], parts[0]))

    def numbers(self, parts: list[Token]) -> Syntax:
        return syntax.Literal([_number(text, parts[0]) for text in parts[0][1:-1].split(",")])

    def string(self, parts: list[Token]) -> Syntax:
        return syntax.Literal(_unquoted(parts[0]))

    def invocation(self, parts: list[Any]) -> Syntax:
        name, generic, *arguments = parts
        positional = [argument for argument in arguments if type(argument) is not tuple]
        keywords = arguments[len(positional) :]
        if any(type(argument) is not tuple for argument in keywords):
            raise _Malformed("positional arguments must come before named ones", name)
        generic = generic and generic[1:-1].strip()
        return syntax.Invocation(_name(name), generic, positional, keywords, _place(name))

    def keyword(self, parts: list[Any]) -> tuple[str, Syntax]:
        return _name(parts[0]), parts[1]

    def parentheses(self, items: list[Syntax]) -> Syntax:
        return _single_or_tuple(items)

    def array(self, items: list[Syntax]) -> Syntax:
        return syntax.ArrayOf(items)

    def comprehension(self, parts: list[Any]) -> Syntax:
        return syntax.Comprehension(*parts)

    def item(self, parts: list[Syntax]) -> Syntax:
        return syntax.Subscript(*parts)

    def span(self, parts: list[Any]) -> Syntax:
        return syntax.SubscriptRange(*parts)

    def body(self, parts: list[Any]) -> list[Any]:
        return parts

    loop = keyword
    parameters = loops = body
