"""Writes docs/settings.md and docs/dialects.md from the declarations of settings and backends.

    python benchmarks/make_settings_page.py

A test fails when a page is out of date.
"""

from pathlib import Path

from workbench.backends import BACKENDS
from workbench.backends.base import Backend, Route
from workbench.settings import DECLARATIONS, GROUPS, Settings, spell

PAGE = Path(__file__).parents[1] / "docs" / "settings.md"
DIALECTS_PAGE = PAGE.with_name("dialects.md")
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
DIALECTS = """\
# Dialects: what no engine lets you set

This page is for developers. Engines also differ in habits that are fixed in their code. Each habit
is a setting of the reference decoder, so that an emulation can switch it alone and `explain` can
name it as a cause. On a real engine these are refused; the [other settings](settings.md) are those
that you can change.

```python
wb.trace(audio, backend="whisper.cpp", model="tiny", emulate=True, beam_draws=False)
```

## Adding one

`workbench/decoding/` decodes the usual way. A habit that needs code of its own has it in
`dialect.py`, in its runtime's folder.

1. Add a field to `Maths` in `settings/values.py`, with `newer=True` and the usual way as default.
2. In `decoding/`, name it in `@varies_with(...)` on the function that the engine does otherwise.
3. Register the variant. It is handed the usual function, and that function's arguments:

```python
@search.search_for.variant("beam_runs_to_cap")
def beams_to_the_cap(usual, request):
    return BeamsToTheCap(request) if request.uses_beams else usual(request)
```

Where several settings vary one function, the first that is named wraps the others. If a runtime's
folder is deleted, a run that needs one of its variants stops with an error that names the setting.

## The habits

`python benchmarks/make_settings_page.py` generates this table. A backend with no profile after it
has the value in all its profiles.
"""
NOTES = {
    "trtllm": "The engine workflow was read at 1.3.0rc5. Check an earlier runner with "
    "`inspect.signature(ModelRunnerCpp.generate)`: early ones take `min_length` for `min_tokens`, "
    "and 0.13 has no logits processor. Releases after the removal of the engine workflow have only "
    "the PyTorch backend."
}
NO = "**no**"
Side = tuple[Backend, str]


def table(head: list[str], rows: list[list[str]]) -> str:
    lines = [head, ["---"] * len(head), *rows]
    return "\n".join(
        f"| {' | '.join(c.replace('|', chr(92) + '|') for c in cells)} |" for cells in lines
    )


def default(side: Side, name: str) -> str:
    backend, profile = side
    return f"`{spell(getattr(backend.profiles[profile].settings, name))}`"


def is_offered(side: Side, name: str) -> bool:
    return side[0].support(name, side[1]).route is not Route.NONE


def is_fixed(name: str) -> bool:
    """Whether no engine lets a user set it, directly or through another option."""
    if any(name in backend.implied for backend in BACKENDS.values()):
        return DECLARATIONS[name].group == "maths"
    sides = [(backend, profile) for backend in BACKENDS.values() for profile in backend.profiles]
    return not any(is_offered(side, name) for side in sides)


SETTABLE = [name for name in DECLARATIONS if not is_fixed(name)]


def way(side: Side, name: str) -> str:
    backend, profile = side
    support = backend.support(name, profile)
    if support.route is Route.NONE and name not in backend.profiles[profile].support:
        return support.how if name in backend.implied else NO
    limits = [limit.why for limit in backend.profiles[profile].limits if limit.setting == name]
    how = " ".join([support.how, *limits])
    return how if support.route is Route.ARGUMENT else f"**{support.route}**: {how}"


def pair(ours: Side, theirs: Side, label: str, whole: bool) -> str:
    """The settings in which `ours` departs from `theirs`. A `whole` table has its others too."""
    rows, absent, parts = [], [], []
    for name in SETTABLE:
        values = default(theirs, name), default(ours, name)
        differs, how = values[0] != values[1], way(ours, name)
        if how == NO and not differs:
            if is_offered(theirs, name):
                absent.append(f"`{name}`")
        elif differs or how != way(theirs, name) or whole:
            rows.append([f"`{name}`", values[0], values[1] if differs else "same", how])
    if rows:
        parts.append(table(["setting", label, "here", "how to set it here"], rows))
    if absent:
        parts.append(f"It has no {', '.join(absent)}.")
    return "\n\n".join(parts) or f"Its defaults and options are those of {label}."


def engine(backend: Backend) -> list[str]:
    first = next(iter(backend.profiles))
    parts = [f"## {backend.name}\n\n{NOTES.get(backend.name, '')}"]
    for name, profile in backend.profiles.items():
        parts += [f"### {backend.name} `{name}`", f"{profile.summary}. Source: {profile.source}."]
        if (backend, name) == BASELINE:
            had = [n for n in SETTABLE if is_offered(BASELINE, n)]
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
        "profile is its default, and its other profiles are set beside that one. "
        "Engines also have [habits that cannot be set](dialects.md).",
        *(part for backend in backends for part in engine(backend)),
        "## What each setting does",
    ]
    for group in GROUPS:
        names = [name for name in SETTABLE if DECLARATIONS[name].group == group]
        if rows := [[f"`{name}`", DECLARATIONS[name].help] for name in names]:
            heading = "Details" if group == "maths" else group.capitalize()
            parts += [f"### {heading}", table(["setting", "what it does"], rows)]
    return "\n\n".join(part.strip() for part in parts) + "\n"


def departures(name: str) -> str:
    """The engines that have another value than the usual one."""
    by_value: dict[str, list[str]] = {}
    for _, backend in sorted(BACKENDS.items()):
        values = {profile: default((backend, profile), name) for profile in backend.profiles}
        for value in dict.fromkeys(values.values()):
            having = [profile for profile in values if values[profile] == value]
            which = "" if len(having) == len(values) else f" ({', '.join(having)})"
            by_value.setdefault(value, []).append(backend.name + which)
    by_value.pop(f"`{spell(getattr(Settings, name))}`", None)
    listed = [f"{value} on {', '.join(engines)}" for value, engines in by_value.items()]
    return "; ".join(listed) or "it follows from other options"


def dialects_page() -> str:
    rows = [
        [f"`{name}`", declared.help, f"`{spell(getattr(Settings, name))}`", departures(name)]
        for name, declared in DECLARATIONS.items()
        if name not in SETTABLE
    ]
    return f"{DIALECTS}\n{table(['setting', 'what it does', 'usually', 'otherwise'], rows)}\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
    DIALECTS_PAGE.write_text(dialects_page(), encoding="utf-8")
