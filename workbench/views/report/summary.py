"""`summary`: a result in Markdown, short enough to paste into a bug report."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from workbench.views.account import AccountView, FixView
from workbench.views.report.data import ReportData, Subject, digest
from workbench.views.runs import RunView, headline
from workbench.views.tables import bracketed

_MOST_FINDINGS = 5
_MOST_FIXES = 3


class Markdown(str):
    """A string that a notebook shows as it is, ready to be copied."""

    def _repr_pretty_(self, printer: object, cycle: bool) -> None:
        printer.text(str(self))  # type: ignore[attr-defined]


def _prose(text: str) -> str:
    """One line in which nothing is markup, a formula, a link or a mention."""
    text = re.sub(
        r"[\\`*\[\]<>|~$&#!]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(text.split())
    )
    # GitHub finds mentions and addresses after it has undone escapes, but not inside code.
    return re.sub(r"(?:@|https?://|www\.)[\w./-]+", r"`\g<0>`", text)


def _fence(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def _code(text: str) -> str:
    """Inline code, fit for a table's cell."""
    text = " ".join(text.split()).replace("|", "\\|")
    pad = " " if "`" in text else ""
    return text and f"{_fence(text, 1)}{pad}{text}{pad}{_fence(text, 1)}"


def _table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (head, ["---"] * len(head), *rows))


def _sentence(text: str) -> str:
    """Prose of our own, in which `code` is meant as code."""
    parts = _prose(text).split("\\`")
    return "".join(_code(re.sub(r"\\(.)", r"\1", p)) if i % 2 else p for i, p in enumerate(parts))


def _block(text: str, language: str) -> str:
    return text and f"{_fence(text, 3)}{language}\n{text}\n{_fence(text, 3)}"


def _run(name: str, run: RunView, account: AccountView | None) -> list[str]:
    findings, text = run.listed, bracketed(run.excerpt)
    if account and account.finding and run.name == account.runs[0].name:
        findings = [account.finding, *(f for f in findings if f != account.finding)]
        text = account.marked_text
    lines = []
    for finding in findings[:_MOST_FINDINGS]:
        lines.append(f"- {finding.kind}: {_prose(finding.message)}")
        wrong = finding.details.get("stretches", ())
        lines += [f"  - {_prose(stretch['message'])}" for stretch in wrong[:_MOST_FINDINGS]]
    if (more := len(findings) - _MOST_FINDINGS) > 0:
        lines.append(f"- and {more} more")
    title = f"**{name}**" if lines else f"**{name}**: no findings"
    return [title, _block(text, "text"), "\n".join(lines), _prose(run.findings.scope)]


def _fix(fix: FixView) -> str:
    name = _prose(fix.name) if fix.settings is None else _code(fix.name)
    about = _sentence(" ".join([fix.judgement, fix.gain, fix.price, *fix.how]))
    return f"{name} ({_prose(fix.evidence)}). {about}"


def _account(account: AccountView) -> list[str]:
    blocks = [f"**{_sentence(account.headline)}** ({account.verdict})"]
    if account.cause:
        rows = ([*map(_code, (c.name, c.value, c.other)), _prose(c.meaning)] for c in account.cause)
        blocks.append(_table(["setting", *account.sides, "what it does"], rows))
    blocks += [
        _sentence(" ".join(account.reasons)),
        *(f"> {_sentence(c)}" for c in account.caveats),
    ]
    blocks.append(account.no_fix or "")
    for fix in account.fixes[:1]:
        blocks.append(f"**{_prose(account.change)}:** {_fix(fix)}")
        blocks += [_sentence(fix.placing), _block(fix.snippet, "python")] if fix.snippet else []
        for name, source in fix.files.items():
            title = f"<summary>Save this as {name}, beside your code</summary>"
            blocks += [f"<details>{title}", _block(source.rstrip(), "python"), "</details>"]
    blocks.append(_sentence(" ".join(account.advice)))
    others = [f"- {_fix(fix)}" for fix in account.fixes[1:_MOST_FIXES]]
    if others:
        blocks += ["**Other fixes**", "\n".join(others)]
    return blocks


def summary(subject: Subject, *, redact: bool = False) -> str:
    """The verdict, findings, differing settings, fixes and versions of what `report` takes.

    `redact` leaves out text, token ids and paths.
    """
    gist = digest(ReportData.of(subject), redact)
    names = [_prose(run.name or run.title) for run in gist.runs]
    blocks = [f"**{_prose(headline(gist.runs))}**", *(f"> {_prose(c)}" for c in gist.caveats)]
    blocks.append(_prose(" ".join(gist.sentences)))
    for name, run in zip(names, gist.runs, strict=True):
        blocks += _run(name, run, gist.account)
    blocks += _account(gist.account) if gist.account else []
    if gist.differences:
        blocks.append(_table(["setting", *names], ([*map(_code, row)] for row in gist.differences)))
    facts = [
        [fact, *((_code if fact in ("options", "model") else _prose)(f[fact]) for f in gist.facts)]
        for fact in gist.facts[0]
    ]
    blocks.append(_table(["what ran", *names], (row for row in facts if any(row[1:]))))
    left_out = " Text, token ids and paths are left out." if redact else ""
    blocks.append(f"Made with Whisper Workbench.{left_out}")
    return Markdown("\n\n".join(filter(None, blocks)) + "\n")
