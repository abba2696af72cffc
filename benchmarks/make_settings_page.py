"""Writes docs/settings.md from the declarations of the settings and the backends.

    python benchmarks/make_settings_page.py

A test fails when the page is out of date.
"""

from pathlib import Path

from workbench.backends import BACKENDS
from workbench.backends.base import Backend, Route
from workbench.settings import DECLARATIONS, GROUPS, spell

PAGE = Path(__file__).parents[1] / "docs" / "settings.md"
BASELINE = BACKENDS["faster-whisper"], "sequential"
INTRODUCTION = """\
# Settings by engine

Each engine is set beside faster-whisper: its defaults, and how to get each setting on it. For any
other pair, with your own options, use [`wb.compare_setups`](api.md#wbcompare_setups):

```python
wb.compare_setups({"backend": "whisper.cpp", "profile": "cli"}, "openai-whisper")
```

A setting that faster-whisper has keeps its name here. After `--set KEY=`, text is taken as it is;
numbers, `true`, `false`, `null` and lists are JSON. `python benchmarks/make_settings_page.py`
generates this page from the backends' declarations.
"""
NOTES = {
    "trtllm": "The engine workflow was read at 1.3.0rc5. Check an earlier runner with "
    "`inspect.signature(ModelRunnerCpp.generate)`: early ones take `min_length` for `min_tokens`, "
    "and 0.13 has no logits processor. Releases after the removal of the engine workflow have only "
    "the PyTorch backend."
}
Side = tuple[Backend, str]


def table(head: list[str], rows: list[list[str]]) -> str:
    lines = [head, ["---"] * len(head), *rows]
    return "\n".join(
        f"| {' | '.join(c.replace('|', chr(92) + '|') for c in cells)} |" for cells in lines
    )


def default(side: Side, name: str) -> str:
    backend, profile = side
    return f"`{spell(getattr(backend.profiles[profile].settings, name))}`"


def way(side: Side, name: str) -> str:
    support = side[0].support(name, side[1])
    if support.route is Route.ARGUMENT:
        return support.how
    return "**no**" if "no such option" in support.how else f"**{support.route}**: {support.how}"


def pair(ours: Side, theirs: Side, label: str, whole: bool) -> str:
    """The settings in which `ours` departs from `theirs`. A `whole` table has its others too."""
    rows, absent, maths = [], [], []
    for name, declared in DECLARATIONS.items():
        values = default(theirs, name), default(ours, name)
        differs, how = values[0] != values[1], way(ours, name)
        if declared.group == "maths":
            maths += [f"`{name}`={values[1]}"] * differs
        elif how == "**no**" and not differs:
            absent += [f"`{name}`"] * (theirs[0].support(name, theirs[1]).route is not Route.NONE)
        elif differs or how != way(theirs, name) or whole:
            rows.append([f"`{name}`", values[0], values[1] if differs else "same", how])
    parts = [table(["setting", label, "here", "how to set it here"], rows)] * bool(rows)
    parts += [f"It has no {', '.join(absent)}."] * bool(absent)
    parts += [f"Its [maths](#maths) differs in {', '.join(maths)}."] * bool(maths)
    return "\n\n".join(parts) or f"Its defaults and options are those of {label}."


def engine(backend: Backend) -> list[str]:
    first = next(iter(backend.profiles))
    parts = [f"## {backend.name}\n\n{NOTES.get(backend.name, '')}"]
    for name, profile in backend.profiles.items():
        parts += [f"### {backend.name} `{name}`", f"{profile.summary}. Source: {profile.source}."]
        if (backend, name) == BASELINE:
            had = [n for n in DECLARATIONS if backend.support(n, name).route is not Route.NONE]
            rows = [[f"`{n}`", default(BASELINE, n), way(BASELINE, n)] for n in had]
            parts.append(table(["setting", "default", "how to set it"], rows))
        elif name == first:
            parts.append(pair((backend, name), BASELINE, BASELINE[0].name, whole=True))
        else:
            parts.append(pair((backend, name), (backend, first), f"`{first}`", whole=False))
    return parts


def page() -> str:
    backends = sorted(BACKENDS.values(), key=lambda b: (b is not BASELINE[0], b.name))
    links = ", ".join(f"[{b.name}](#{b.name.replace('.', '')})" for b in backends)
    parts = [
        INTRODUCTION,
        f"Go to {links}, or [what each setting does](#what-each-setting-does). An engine's first "
        "profile is its default, and its other profiles are set beside that one.",
        *(part for backend in backends for part in engine(backend)),
        "## What each setting does",
    ]
    for group in GROUPS:
        parts.append(f"### {group.capitalize()}")
        if group == "maths":
            parts.append("These are fixed in each engine. Only an emulation can vary them.")
        rows = [[f"`{n}`", d.help] for n, d in DECLARATIONS.items() if d.group == group]
        parts.append(table(["setting", "what it does"], rows))
    return "\n\n".join(part.strip() for part in parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
