"""`summary`: a result in Markdown, short enough to paste into a bug report."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from workbench.views.report.data import ReportData, Subject, digest

_MOST_FINDINGS = 5
_LONGEST_TEXT = 400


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
    pad = " " * ("`" in text)
    return text and f"{_fence(text, 1)}{pad}{text}{pad}{_fence(text, 1)}"


def _table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (head, ["---"] * len(head), *rows))


def summary(subject: Subject, *, redact: bool = False) -> str:
    """The verdict, findings, differing settings, fixes and versions of what `report` takes.

    `redact` leaves out text, token ids and paths.
    """
    gist = digest(ReportData.of(subject), redact)
    names = [_prose(run.name or run.title) for run in gist.runs]
    blocks = [f"**{_prose(gist.headline)}**", _prose(" ".join(gist.sentences))]
    for name, run in zip(names, gist.runs, strict=True):
        lines = [f"- {f.kind}: {_prose(f.message)}" for f in run.findings[:_MOST_FINDINGS]]
        if (more := len(run.findings) - _MOST_FINDINGS) > 0:
            lines.append(f"- and {more} more")
        if len(text := run.trace.text) > _LONGEST_TEXT:
            text = f"{text[: _LONGEST_TEXT - 100]} … {text[-100:]}"
        quote = text and f"{_fence(text, 3)}text\n{text}\n{_fence(text, 3)}"
        blocks += [f"**{name}**" + ": no findings" * (not lines), quote, "\n".join(lines)]
        blocks.append(_prose(run.scope))
    if gist.fixes:
        blocks += [
            "**Fixes**",
            "\n".join(f"- {_code(fix)}: {_prose(how)}" for fix, how in gist.fixes),
        ]
    if gist.differences:
        blocks.append(_table(["setting", *names], ([*map(_code, row)] for row in gist.differences)))
    facts = [
        [
            fact,
            *(
                (_code if fact in ("options", "model") else _prose)(r.facts[fact])
                for r in gist.runs
            ),
        ]
        for fact in gist.runs[0].facts
    ]
    blocks.append(_table(["what ran", *names], (row for row in facts if any(row[1:]))))
    blocks.append(
        "Made with Whisper Workbench." + " Text, token ids and paths are left out." * redact
    )
    return Markdown("\n\n".join(filter(None, blocks)) + "\n")
