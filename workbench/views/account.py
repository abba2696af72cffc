"""An explanation as it is told. The terminal, the bench, a cell and every report show this."""

from __future__ import annotations

import ast
import builtins
import re
import symtable
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from importlib import resources

from workbench.analysis.findings import characters_of
from workbench.analysis.inspection import inspected
from workbench.analysis.symptoms import Finding
from workbench.analysis.symptoms.base import Mechanism
from workbench.experiments.explain.result import Culprit, Experiment, Explanation, Fix, Grade
from workbench.sentences import Sentence, renamed
from workbench.settings.privacy import assignments
from workbench.text.quoting import closing, elided, opening
from workbench.views.focus import missing_words, span_of
from workbench.views.runs import RunView
from workbench.views.tables import MarkedText, bracketed, shortened, stretches

Render = Callable[[str], str]  # turns a sentence into its final text
_AROUND = 120  # characters shown of a fault, and on each side of it
_OPENING = 300  # characters shown of a text whose fault has no place


@dataclass(frozen=True)
class FixView:
    name: str
    evidence: str
    gain: str
    price: str
    judgement: str
    text: str | None  # what the clip gives with it; None where that is left out
    how: Sequence[str]  # what must be known beside the snippet
    snippet: str | None
    settings: Mapping[str, object] | None  # None if it is code, which no settings stand for

    @classmethod
    def of(cls, fix: Fix, render: Render = str) -> FixView:
        how = list(fix.how)
        if fix.on_retry:
            retry = Sentence(
                "Only that retry runs with `{pairs}`.", pairs=assignments(fix.settings)
            )
            how.append(render(retry))
        if fix.rebuild:
            how.append(f"You must {fix.rebuild}.")
        return cls(
            name=render(fix.name),
            evidence=fix.evidence,
            gain=fix.gain,
            price=fix.price,
            judgement=render(fix.judgement),
            text=fix.text,
            how=how,
            snippet=fix.snippet,
            settings=None if fix.on_retry else fix.settings,
        )

    @property
    def code(self) -> str:
        """What to copy."""
        return self.snippet or "\n".join([self.name, *self.how])

    @property
    def placing(self) -> str:
        """Where the snippet goes, with the names that it takes from the code around it."""
        names = ", ".join(f"`{name}`" for name in _undefined(self.snippet or ""))
        place = "Make this change in your code."
        return f"{place} It uses your {names}." if names else place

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
    advice: Sequence[str]  # follows the first fix, or `no_fix`
    rejected: Sequence[FixView]
    grades: Sequence[Grade]
    experiments: Sequence[Experiment]
    mechanism: Mechanism | None
    script: str | None

    @classmethod
    def of(
        cls, why: Explanation, names: Sequence[str] = (), render: Render | None = None
    ) -> AccountView:
        """`names` are those of the failing run and the other, if they are not A and B.

        Each sentence is rendered here and nowhere else: with those names, unless `render` is given.
        """
        traces = [why.bad, why.good] if why.good else [why.bad]
        pair = pair_of_names(names)
        render = render or partial(renamed, names=pair)
        found = [why.findings if why.findings.scope else inspected(why.bad)]
        found += map(inspected, traces[1:])
        shown_names = pair[: len(traces)] if names or why.good else ()
        headline, *reasons = why.summary
        return cls(
            runs=RunView.several(traces, shown_names, found),
            words=_failing_words(why),
            finding=why.finding and replace(why.finding, message=render(why.finding.message)),
            verdict=why.verdict,
            headline=render(headline),
            # What was checked stands beside the run's text.
            reasons=[render(each) for each in reasons if each is not why.findings.scope],
            cause=[replace(c, value=render(c.value), other=render(c.other)) for c in why.culprits],
            sides=[f"in {name}" for name in pair] if _differ(why) else ["now", "in the fix"],
            caveats=list(map(render, why.caveats)),
            fixes=[FixView.of(fix, render) for fix in why.fixes],
            no_fix=_no_fix(why),
            advice=list(map(render, why.advice)),
            rejected=[FixView.of(fix, render) for fix in why.rejected],
            grades=[replace(grade, message=render(grade.message)) for grade in why.grades],
            experiments=[replace(e, description=render(e.description)) for e in why.experiments],
            mechanism=why.mechanism,
            script=why.script,
        )

    @property
    def change(self) -> str:
        """The heading of the first fix."""
        name = self.runs[0].name
        return f"Change for {name}" if name else "Change"

    @property
    def marked_text(self) -> str:
        """`words`, for where there is no colour."""
        return bracketed(self.words)

    @property
    def files(self) -> dict[str, str]:
        return {name: source for fix in self.fixes for name, source in fix.files.items()}


def pair_of_names(names: Sequence[str]) -> list[str]:
    """For the failing run and the other one, though fewer are given."""
    given = [name for name in names if name] or ["A"]
    return [*given, *(name for name in "BA" if name not in given)][:2]


def _differ(why: Explanation) -> bool:
    """Whether the good run has other values of the cause. If not, they are those of a fix."""
    a, b = why.bad.settings, why.good and why.good.settings
    return bool(a and b) and all(getattr(a, name) != getattr(b, name) for name in why.cause)


def _no_fix(why: Explanation) -> str | None:
    if why.verdict == "no-failure" or why.fixes:
        return None
    return (
        "No change of settings that was tried is a fix."
        if why.rejected
        else "There is no fix to offer."
    )


def _failing_words(why: Explanation) -> list[MarkedText]:
    """A fault that has no words, as lost speech has none, is marked where they belong."""
    text, finding = why.text, why.finding
    if finding and "stretches" in finding.details:
        return shortened(stretches(why.bad, [finding]))
    missing = elided((finding and missing_words(finding)) or "")
    if span := finding and characters_of(finding):
        start, end = span
        before = closing(text[:start], _AROUND)
        fault, after = opening(text[start:end], _AROUND), opening(text[end:], _AROUND)
    else:
        before, fault, after = opening(text, _OPENING), "", ""
    parts = (
        MarkedText(before),
        MarkedText(fault, faulty=True, missing=missing, span=span_of(finding) if finding else None),
        MarkedText(after),
    )
    return [part for part in parts if part.text or part.missing]
