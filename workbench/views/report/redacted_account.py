"""An explanation's account, less whatever could give away the text, a path or a prompt."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from workbench.backends import BACKENDS
from workbench.experiments.explain.result import Culprit, Explanation
from workbench.settings import DECLARATIONS, spell
from workbench.traces import Trace
from workbench.views.account import AccountView, FixView
from workbench.views.report.redaction import LEFT_OUT, blank_finding, is_private, public
from workbench.views.runs import RunView
from workbench.vocabulary import OFFICIAL

_OPENING = 12  # characters by which a private value is known, in case a sentence shortens it
_SHORTEST = 4  # a shorter value is found only behind its name, since any sentence may hold it
_HIDDEN = "(A sentence that names a private value is left out.)"
_NO_CODE = "The code is left out, because it would hold a private value."


def _private(trace: Trace) -> Iterator[tuple[str, Any]]:
    """Its options and settings that are the user's own, and not its profile's."""
    engine = BACKENDS.get(trace.backend or "")
    profile = engine.profiles.get(trace.profile or "") if engine else None
    usual = profile.settings.to_dict() if profile else {}
    ran = trace.settings.to_dict() if trace.settings else {}
    for name, value in (*trace.options.items(), *ran.items()):
        if value and is_private(name, value) and value != usual.get(name):
            yield name, value


class _Secrets:
    def __init__(self, why: Explanation) -> None:
        traces = [trace for trace in (why.bad, why.good) if trace]
        self.values = [pair for trace in traces for pair in _private(trace)]
        for fix in (*why.fixes, *why.rejected):
            self.values += [(name, v) for name, v in fix.settings.items() if is_private(name, v)]
        named = [value for _, value in self.values]
        for trace in traces:
            named += [trace.name, *((trace.audio.name, trace.audio.path) if trace.audio else ())]
            named += [trace.model.name] if trace.model and trace.model.name not in OFFICIAL else []
        openings = {spell(value).strip()[:_OPENING] for value in named if value}
        self._marks = {opening for opening in openings if len(opening) >= _SHORTEST}
        # Code can hold a setting in another form, as a prompt's ids, where no search would find it.
        self._in_any_code = any(name in DECLARATIONS for name, _ in _private(why.bad))

    def _shows(self, text: str) -> bool:
        return any(mark in text for mark in self._marks)

    def sentence(self, text: str) -> str:
        for name, value in sorted(self.values, key=lambda pair: -len(spell(pair[1]))):
            text = text.replace(f"{name}={spell(value)}", f"{name}={LEFT_OUT}")
        text = re.sub(r"(on the real engine):.*", r"\1.", text, flags=re.DOTALL)  # its own error
        return _HIDDEN if self._shows(text) else text

    def fix(self, fix: FixView) -> FixView:
        settings = fix.settings and public(fix.settings)
        pairs = ", ".join(f"{name}={spell(value)}" for name, value in (settings or {}).items())
        private = self._in_any_code or settings != fix.settings or self._shows(fix.snippet or "")
        return FixView(
            pairs or self.sentence(fix.name),
            self.sentence(fix.route),
            self.sentence(fix.evidence),
            self.sentence(fix.price),
            _unquoted(fix.judgement),
            None,
            [*map(self.sentence, fix.how), *[_NO_CODE] * bool(fix.snippet and private)],
            None if private else fix.snippet,
            settings,
        )


def _unquoted(sentence: str) -> str:
    return re.sub("“.*”", "“…”", sentence, flags=re.DOTALL)


def _culprit(culprit: Culprit) -> Culprit:
    def shown(text: str) -> str:
        value = DECLARATIONS[culprit.name].kind.parse(text) if text else None
        return LEFT_OUT if is_private(culprit.name, value) else text

    return replace(culprit, value=shown(culprit.value), other=shown(culprit.other))


def public_account(view: AccountView, why: Explanation, runs: Sequence[RunView]) -> AccountView:
    """`runs` are the blank ones. Fields are copied one by one, so a new one must be judged here."""
    secrets = _Secrets(why)
    return AccountView(
        runs=runs,
        words=(),
        finding=view.finding and blank_finding(view.finding),
        verdict=view.verdict,
        headline=view.headline,
        reasons=view.reasons,
        cause=list(map(_culprit, view.cause)),
        sides=view.sides,
        caveats=view.caveats,
        fixes=list(map(secrets.fix, view.fixes)),
        no_fix=view.no_fix,
        rejected=list(map(secrets.fix, view.rejected)),
        grades=[replace(grade, message=_unquoted(grade.message)) for grade in view.grades],
        experiments=view.experiments,
        mechanism=None,
        script=None,
    ).reworded(secrets.sentence)
