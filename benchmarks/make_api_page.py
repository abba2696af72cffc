"""Writes docs/api.md from the signatures, docstrings and field comments of the public names.

    python benchmarks/make_api_page.py

A test fails when the page is out of date. The classes are found by following annotations from
`workbench.__all__`, so moving a module changes nothing here. Annotations are read from the source,
because their run-time spelling varies with the version of Python and names internal modules.
"""

import ast
import copy
import doctest
import inspect
import io
import re
import sys
import textwrap
import tokenize
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum
from functools import cache
from importlib import import_module
from importlib.util import resolve_name
from pathlib import Path
from types import ModuleType

import workbench as wb
from workbench import plugins
from workbench.sentences import Sentence

PAGE = Path(__file__).parents[1] / "docs" / "api.md"
INTRODUCTION = """\
# API reference

Look up a function, or an attribute of its result. Each function is reached from the package:

```pycon
>>> import workbench as wb
>>> [finding.kind for finding in wb.check("large-v2", vocabulary="large-v3")]
['vocabulary-mismatch']
```

This page and the command line are the public interface; anything else may change. Of the classes,
only those shown as `wb.Name` can be imported, and the names of the others may change.
`python benchmarks/make_api_page.py` writes this page from the source.
"""
# Attributes that the library's own parts need and that we do not promise. Each is spelled as it is
# first reached from a public name, so that renaming a class changes nothing here.
NOT_PROMISED = {
    "Explanation.account",
    "Finding.meets",
    "Trace.audio.of",
    "Trace.audio.same_as",
    "Trace.hearing.voiced",
    "Trace.model.same_as",
    "Trace.recording.file_sha256",
    "Trace.recording.sha256",
    "Trace.spelling.layout",
    "Trace.spelling.piece",
    "Trace.spelling.pieces",
    "Trace.token_ids",
    "Trace.windows.attempts.chosen",
    "Trace.windows.attempts.steps.after.arrays",
    "Trace.windows.attempts.steps.spoken",
    "bench.stepper.close",
    "bench.stepper.load",
    "bench.stepper.offer",
    "bench.stepper.play",
    "bisect.sweep.clips",
    "bisect.sweep.variants",
    "compare_setups.a.engine",
    "compare_setups.a.reach",
    "compare_setups.a.runtime",
    "compare_setups.a.arguments",
    "compare_setups.a.checkpoint",
    "compare_setups.a.config_values",
    "compare_setups.a.configured",
    "compare_setups.a.official_settings",
    "compare_setups.a.options_for",
    "compare_setups.a.device",
    "compare_setups.a.emulate",
    "compare_setups.a.emulated",
    "compare_setups.a.emulating",
    "compare_setups.a.job",
    "compare_setups.a.layout",
    "compare_setups.a.of",
    "compare_setups.a.of_trace",
    "compare_setups.a.require_available",
    "compare_setups.a.require_weights_of",
    "compare_setups.a.with_options",
    "compare_setups.a.as_shown_by",
}
WIDTH = 100


@dataclass
class Member:
    """An attribute or a method, and the package's classes that it gives."""

    name: str
    declaration: str
    description: str
    gives: list[type] = field(default_factory=list)


def is_ours(module_name: str) -> bool:
    return module_name.partition(".")[0] == wb.__name__


@cache
def statements(module: ModuleType) -> list[ast.stmt]:
    """The top level of a module, with what stands under `if TYPE_CHECKING`."""
    top = ast.parse(inspect.getsource(module)).body
    return [inner for node in top for inner in (node.body if isinstance(node, ast.If) else [node])]


def source_of(thing) -> tuple[ast.FunctionDef | ast.ClassDef, ModuleType]:
    module = sys.modules[thing.__module__]
    named = [node for node in statements(module) if getattr(node, "name", None) == thing.__name__]
    return named[-1], module  # overloads come first


@cache
def comments(module: ModuleType) -> dict[int, tuple[str, bool]]:
    """By line: the comment, and whether it has the line to itself."""
    tokens = tokenize.generate_tokens(io.StringIO(inspect.getsource(module)).readline)
    return {
        token.start[0]: (token.string.lstrip("#: "), token.line.lstrip().startswith("#"))
        for token in tokens
        if token.type == tokenize.COMMENT and not re.match(r"# (fmt:|noqa|type:)", token.string)
    }


def comment_on(node: ast.stmt, module: ModuleType) -> str:
    """The comment beside a field, after any on the lines directly above it."""
    found, first = comments(module), node.lineno
    while found.get(first - 1, ("", False))[1]:
        first -= 1
    return " ".join(found[line][0] for line in range(first, node.end_lineno + 1) if line in found)


class Annotation(ast.NodeTransformer):
    """Writes out the package's type aliases, and notes the package's classes that it meets."""

    def __init__(self, module: ModuleType, classes: list[type]) -> None:
        self.module, self.classes = module, classes

    def spell(self, node: ast.expr) -> str:
        return ast.unparse(self.visit(copy.deepcopy(node)))

    def _within(self, module: ModuleType, name: str) -> ast.expr:
        return Annotation(module, self.classes).visit(ast.Name(name))

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        """One flat union, with each type once."""
        types = dict.fromkeys(map(ast.unparse, alternatives(self.generic_visit(node))))
        return expression(" | ".join(types))

    def visit_Constant(self, node: ast.Constant) -> ast.expr:
        if isinstance(node.value, str):  # a forward reference
            return self.visit(expression(node.value))
        return node

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        return node if ast.unparse(node.value).endswith("Literal") else self.generic_visit(node)

    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        owner = getattr(self.module, ast.unparse(node.value), None)
        if inspect.ismodule(owner) and is_ours(owner.__name__):
            return self._within(owner, node.attr)
        return node

    def visit_Name(self, node: ast.Name) -> ast.expr:
        value = getattr(self.module, node.id, None)
        if value is Sentence:  # we promise only its text
            return ast.Name("str")
        if inspect.isclass(value) and is_ours(value.__module__):
            self.classes.append(value)
            return ast.Name(value.__name__)
        for statement in statements(self.module):
            match statement:
                case ast.ImportFrom(module=path, names=names, level=level):
                    path = resolve_name("." * level + (path or ""), self.module.__package__)
                    for imported in names if is_ours(path) else ():
                        if (imported.asname or imported.name) == node.id:
                            return self._within(import_module(path), imported.name)
                case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(ast.Name(id=name)):
                    # A call makes no alias, but a TypeVar or the like.
                    if name == node.id and not isinstance(statement.value, ast.Call):
                        return expression(self.spell(statement.value))
        return node


def expression(source: str) -> ast.expr:
    return ast.parse(source, mode="eval").body


def alternatives(node: ast.expr) -> list[ast.expr]:
    if isinstance(node, ast.BinOp):
        return alternatives(node.left) + alternatives(node.right)
    return [node]


def parameters(function: ast.FunctionDef, module: ModuleType) -> Iterator[str]:
    def spell(argument: ast.arg, default: ast.expr | None = None) -> str:
        text = argument.arg
        if argument.annotation:
            text += f": {Annotation(module, []).spell(argument.annotation)}"
        if isinstance(default, ast.Name):  # a constant of the module
            default = ast.Constant(getattr(module, default.id))
        return text if default is None else f"{text} = " + ast.unparse(default).replace("'", '"')

    given = function.args
    positional = [*given.posonlyargs, *given.args]
    defaults = [None] * (len(positional) - len(given.defaults)) + given.defaults
    for argument, default in zip(positional, defaults, strict=True):
        if argument.arg not in ("self", "cls"):
            yield spell(argument, default)
        if [argument] == given.posonlyargs[-1:]:
            yield "/"
    if given.vararg or given.kwonlyargs:
        yield f"*{spell(given.vararg)}" if given.vararg else "*"
    yield from map(spell, given.kwonlyargs, given.kw_defaults)
    if given.kwarg:
        yield f"**{spell(given.kwarg)}"


def decorators(function: ast.FunctionDef) -> set[str]:
    return {ast.unparse(node).rpartition(".")[2] for node in function.decorator_list}


def callable_member(function: ast.FunctionDef, module: ModuleType, prefix: str = "") -> Member:
    """A function has a `prefix` such as "wb.", and its signature may take several lines."""
    gives: list[type] = []
    result = Annotation(module, gives).spell(function.returns)
    if "contextmanager" in decorators(function):
        result = result.replace("Iterator", "ContextManager", 1)
    listed = list(parameters(function, module))
    declaration = f"{prefix}{function.name}({', '.join(listed)}) -> {result}"
    if decorators(function) & {"property", "cached_property"}:
        declaration = f"{function.name}: {result}"
    elif prefix and len(declaration) > WIDTH:
        lines = "".join(f"    {parameter},\n" for parameter in listed)
        declaration = f"{prefix}{function.name}(\n{lines}) -> {result}"
    return Member(function.name, declaration, ast.get_docstring(function) or "", gives)


def declared(body: list[ast.stmt], module: ModuleType) -> Iterator[Member]:
    """The fields, properties and methods of a class, and what its `__init__` sets."""

    def attribute(name: str, kind: ast.expr, node: ast.stmt) -> Member:
        gives: list[type] = []
        spelled = Annotation(module, gives).spell(kind)
        return Member(name, f"{name}: {spelled}", comment_on(node, module), gives)

    for node in body:
        match node:
            case ast.FunctionDef(name="__init__"):
                yield from declared(node.body, module)
            case ast.FunctionDef() if node.name[0] != "_" and "setter" not in decorators(node):
                yield callable_member(node, module)
            case ast.AnnAssign(ast.Name(name) | ast.Attribute(ast.Name("self"), name), kind):
                yield attribute(name, kind, node)
            case ast.Assign([ast.Attribute(ast.Name("self"), name)], ast.Call(kind)):
                yield attribute(name, kind, node)


def members(cls: type, path: str) -> list[Member]:
    found: dict[str, Member] = {}
    for base in cls.__mro__:
        if is_ours(base.__module__):
            node, module = source_of(base)
            for member in declared(node.body, module):
                found.setdefault(member.name, member)
    # The settings have a page of their own.
    elsewhere = wb.Settings().to_dict() if cls is wb.Settings else ()
    return [
        member
        for name, member in found.items()
        if name[0] != "_" and name not in elsewhere and f"{path}.{name}" not in NOT_PROMISED
    ]


def link(cls: type) -> str:
    return f"[{cls.__name__}](#{cls.__name__.lower()})"


def prose(docstring: str) -> Iterator[str]:
    """A docstring's paragraphs, with its examples fenced."""
    for paragraph in filter(None, re.split(r"\n\n+", docstring)):
        if doctest.DocTestParser().get_examples(paragraph):
            yield f"```pycon\n{paragraph}\n```"
        elif paragraph.startswith(" "):
            yield f"```python\n{textwrap.dedent(paragraph)}\n```"
        else:
            yield paragraph


def function_section(member: Member, prefix: str, heading: bool = True) -> Iterator[str]:
    if heading:
        yield f"### {prefix}{member.name}"
    yield f"```python\n{member.declaration}\n```"
    yield from prose(member.description)
    if member.gives:
        yield f"See {', '.join(map(link, dict.fromkeys(member.gives)))}."


def class_section(cls: type, listed: list[Member], origin: str) -> Iterator[str]:
    yield f"### {cls.__name__}"
    if issubclass(cls, Exception):
        standard = next(base for base in cls.__mro__ if not is_ours(base.__module__))
        origin += f" It is a `{standard.__name__}`."
    yield origin
    yield from prose(ast.get_docstring(source_of(cls)[0]) or "")
    if cls is wb.Settings:
        yield "Each name in [Settings by engine](settings.md) is a keyword and an attribute."
    if issubclass(cls, Enum):
        yield "One of " + ", ".join(f'`"{choice.value}"`' for choice in cls) + "."
    lines = []
    for member in listed:
        description = " ".join(member.description.partition(">>>")[0].split())
        lines.append(f"- `{member.declaration}`" + f" — {description}" * bool(description))
    if lines:
        yield "\n".join(lines)


def page() -> str:
    public = {name: getattr(wb, name) for name in sorted(wb.__all__)}
    plots = {name: getattr(wb.plots, name) for name in sorted(wb.plots.__all__)}
    functions, drawings = (
        [callable_member(*source_of(f), prefix) for f in names.values() if inspect.isfunction(f)]
        for prefix, names in (("wb.", public), ("wb.plots.", plots))
    )
    plugged_in = [
        callable_member(*source_of(getattr(verbs, member.name)), "wb.")
        for verbs in plugins.load("verbs")
        for member in functions
        if hasattr(verbs, member.name) and getattr(verbs, member.name).__doc__
    ]
    # A trace comes first, since the other results hold traces.
    exported = sorted(filter(inspect.isclass, public.values()), key=lambda c: c is not wb.Trace)
    sections: dict[type, list[str]] = {}

    def describe(cls: type, path: str, origin: str) -> None:
        listed = members(cls, path)
        sections[cls] = list(class_section(cls, listed, origin))
        for member in listed:
            follow(member, f"{path}.{member.name}", f"From `{member.name}` of {link(cls)}.")

    def follow(member: Member, path: str, origin: str) -> None:
        for cls in member.gives:
            if cls not in sections and cls not in exported:
                describe(cls, path, origin)

    for cls in exported:
        describe(cls, cls.__name__, f"`wb.{cls.__name__}`.")
    for member in [*functions, *plugged_in]:
        follow(member, member.name, f"From [`wb.{member.name}`](#wb{member.name}).")

    parts = [INTRODUCTION.strip(), "## Functions"]
    parts.append(", ".join(f"[{member.name}](#wb{member.name})" for member in functions))
    for member in functions:
        parts += function_section(member, "wb.")
        for other in (each for each in plugged_in if each.name == member.name):
            parts += function_section(other, "wb.", heading=False)
    parts += ["## wb.plots", *prose(inspect.getdoc(wb.plots))]
    parts += [part for member in drawings for part in function_section(member, "wb.plots.")]
    for title, errors in (("Classes", False), ("Errors", True)):
        classes = [cls for cls in sections if issubclass(cls, Exception) == errors]
        parts += [f"## {title}", ", ".join(map(link, classes))]
        parts += [part for cls in classes for part in sections[cls]]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8", newline="\n")
