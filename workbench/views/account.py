"""An explanation as it is told. The bench, a cell, both reports and the summary all show this."""

from __future__ import annotations

import ast
import builtins
import re
import symtable
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from importlib import resources

from workbench.analysis.inspection import inspected
from workbench.analysis.symptoms import Finding
from workbench.analysis.symptoms.base import Mechanism
from workbench.experiments.explain.result import Culprit, Experiment, Explanation, Fix, Grade
from workbench.settings import spell
from workbench.views.focus import missing_words
from workbench.views.names import renamed
from workbench.views.runs import RunView
from workbench.views.tables import MarkedText, elided


@dataclass(frozen=True)
class FixView:
    name: str
    route: str  # how the engine gets it, and whether that takes a rebuild
    evidence: str
    price: str
    judgement: str
    text: str | None  # what the clip gives with it; None where that is left out
    how: Sequence[str]
    snippet: str | None
    settings: Mapping[str, object] | None  # None if it is code, which no settings stand for

    @classmethod
    def of(cls, fix: Fix) -> FixView:
        pairs = " ".join(f"{name}={spell(value)}" for name, value in fix.settings.items())
        retry = [f"Only that retry runs with `{pairs}`: the price is not that of the setting."]
        return cls(
            fix.name,
            f"{fix.route}; {fix.rebuild or 'no rebuild'}",
            fix.evidence,
            f"{fix.gain[0].upper()}{fix.gain[1:]}; {fix.price}.",
            fix.judgement,
            fix.text,
            [*fix.how, *retry * fix.on_retry],
            fix.snippet,
            None if fix.on_retry else fix.settings,
        )

    @property
    def code(self) -> str:
        """What to copy."""
        return self.snippet or "\n".join([self.name, *self.how])

    @property
    def placing(self) -> str:
        """Where the snippet goes, with the names that it takes from the code around it."""
        names = ", ".join(f"`{name}`" for name in _undefined(self.snippet or ""))
        return "Put this in place of your own call." + f" It uses your {names}." * bool(names)

    @property
    def files(self) -> dict[str, str]:
        """The source of each standalone file that it needs."""
        said = "\n".join([self.snippet or "", *self.how])
        return {
            file.name: file.read_text("utf-8")
            for file in sorted(resources.files("workbench.standalone").iterdir(), key=str)
            if (stem := file.name.removesuffix(".py")) != file.name
            and re.search(rf"\bfrom {stem} import\b|\b{stem}\.py\b", said)
        }


def _undefined(code: str) -> list[str]:
    """The names that it reads before it has given them a value."""

    def read(scope: symtable.SymbolTable) -> Iterator[str]:
        yield from (
            s.get_name() for s in scope.get_symbols() if s.is_referenced() and s.is_global()
        )
        for inner in scope.get_children():
            yield from read(inner)

    try:
        statements = ast.parse(code).body
    except SyntaxError:  # a command line
        return []
    known, found = set(dir(builtins)), []
    for statement in statements:
        scope = symtable.symtable(ast.unparse(statement), "snippet", "exec")
        bound = {s.get_name() for s in scope.get_symbols() if s.is_assigned() or s.is_imported()}
        own = set() if isinstance(statement, ast.Assign) else bound  # as a loop's variables are
        found += [name for name in read(scope) if name not in known | own]
        known |= bound
    return list(dict.fromkeys(found))


@dataclass(frozen=True)
class AccountView:
    runs: Sequence[RunView]  # the failing one first
    words: Sequence[MarkedText]
    finding: Finding | None
    verdict: str
    headline: str
    reasons: Sequence[str]
    cause: Sequence[Culprit]
    sides: Sequence[str]
    caveats: Sequence[str]
    fixes: Sequence[FixView]
    no_fix: str | None
    rejected: Sequence[FixView]
    grades: Sequence[Grade]
    experiments: Sequence[Experiment]
    mechanism: Mechanism | None
    script: str | None

    @classmethod
    def of(cls, why: Explanation, names: Sequence[str] = ()) -> AccountView:
        """`names` are those of the failing run and the other, if they are not A and B."""
        told, finding = why.account(), why.finding
        traces = [why.bad, why.good] if why.good else [why.bad]
        names = list(names or "AB")
        names += [name for name in "BA" if name not in names]
        found = [why.findings if why.findings.scope else inspected(why.bad)]
        runs = RunView.several(
            traces, names[: len(traces)], found + list(map(inspected, traces[1:]))
        )
        before, fault, after = told.words
        missing = elided((finding and missing_words(finding)) or "")
        words = MarkedText(before, False, False), MarkedText(fault, True, False, missing)
        if finding and finding.kind == "difference":
            finding = replace(finding, message=renamed(finding.message, names))
        view = cls(
            runs,
            [s for s in (*words, MarkedText(after, False, False)) if s.text or s.missing],
            finding,
            why.verdict,
            told.headline,
            [reason for reason in told.reasons if reason != found[0].scope],
            told.cause,
            told.sides,
            told.caveats,
            list(map(FixView.of, told.fixes)),
            told.no_fix,
            list(map(FixView.of, why.rejected)),
            why.grades,
            why.experiments,
            why.mechanism,
            why.script,
        )
        return view.reworded(lambda sentence: renamed(sentence, names))

    def reworded(self, change: Callable[[str], str]) -> AccountView:
        """With `change` applied to each sentence about the runs."""
        return replace(
            self,
            headline=change(self.headline),
            reasons=list(map(change, self.reasons)),
            sides=list(map(change, self.sides)),
            caveats=list(map(change, self.caveats)),
            fixes=[replace(fix, judgement=change(fix.judgement)) for fix in self.fixes],
            rejected=[replace(fix, judgement=change(fix.judgement)) for fix in self.rejected],
            grades=[replace(grade, message=change(grade.message)) for grade in self.grades],
            experiments=[replace(e, description=change(e.description)) for e in self.experiments],
        )

    @property
    def files(self) -> dict[str, str]:
        return {name: source for fix in self.fixes for name, source in fix.files.items()}
