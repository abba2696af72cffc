"""The values in JSON, in a stream of events, or in what Python prints of a result."""

import ast
import json
import re
import warnings
from pathlib import Path
from typing import Any

from workbench.errors import InputError

# Speech never opens so. `["` and `['` it might.
_SURE = re.compile(r"""[\s\[(]*(?:\{\s*["']\w+["']\s*:|[A-Z]\w+\(\w+=)""")
_POSSIBLE = re.compile(r"""\s*\[[\s\[]*["'\]]""")
_RECORD_LINE = re.compile(
    r"""(?m)^[ \[]*(?:\{(?=["']).*?["']text["']:|(?:Transcription\w*|Segment)\(\w+=)"""
)
_EVENT = re.compile(r"\s*(?:event: \S+\n)?data: ?\{")
_SPACE = re.compile(r"\s*")
_NAMES = {"nan": float("nan"), "inf": float("inf"), "null": None, "true": True, "false": False}


class Line(str):
    """One that stands between printed results, and is part of none."""


def values_in(text: str, file: Path, named_json: bool) -> list[Any] | None:
    """None if the text is of another kind."""
    if _EVENT.match(text):
        text = re.sub(r"(?m)^(?:event: .*|data: ?\[DONE\]|data:)", "", text)
    sure = named_json or _SURE.match(text)
    if sure or _POSSIBLE.match(text):
        try:
            return _json(text)
        except ValueError as error:
            if (values := _python(text)) is not None:
                return values
            if named_json or re.match(r'[\s\[]*\{\s*"', text):
                raise InputError(f"{file} is not valid JSON: {error}.") from None
    return among_lines(text, file) if sure else None


def _json(text: str) -> list[Any]:
    """Any number of values. whisper.cpp does not escape control characters."""
    decoder, values, at = json.JSONDecoder(strict=False), [], 0
    while (at := _SPACE.match(text, at).end()) < len(text):  # type: ignore[union-attr]
        value, at = decoder.raw_decode(text, at)
        values.append(value)
    return values


def among_lines(text: str, file: Path) -> list[Any] | None:
    """Printed results among other lines, which are kept as text. None if there are none."""
    if not _RECORD_LINE.search(text):
        return None
    values: list[Any] = []
    for number, line in enumerate(text.split("\n"), 1):
        if not _RECORD_LINE.match(line.lstrip()):
            values += [Line(line)] if line.strip() else []
        elif (found := _python(line)) is not None:
            values += found
        else:
            raise InputError(f"{file}, line {number}, is a printed result that is cut or damaged.")
    return values


def _python(text: str) -> list[Any] | None:
    """Parsed, and never run."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of escapes that Python does not know
            statements = ast.parse(text.strip()).body
        return [_value(statement) for statement in statements]
    except (SyntaxError, ValueError, TypeError, MemoryError):
        return None


def _value(node: ast.AST | None) -> Any:
    match node:
        case ast.Expr(value) | ast.Call(args=[value, *_]):  # such as np.float64(1.5)
            return _value(value)
        case ast.Call(keywords=keywords):  # such as Segment(id=1, …)
            return {keyword.arg: _value(keyword.value) for keyword in keywords}
        case ast.Dict(keys, values):
            return dict(zip(map(_value, keys), map(_value, values), strict=True))
        case ast.List(items) | ast.Tuple(items):
            return [_value(item) for item in items]
        case ast.UnaryOp(ast.USub(), operand):
            return -_value(operand)
        case ast.Name(name) if name in _NAMES:
            return _NAMES[name]
        case ast.Constant(constant):
            return constant
    raise ValueError("not a literal")
