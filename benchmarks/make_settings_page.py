"""Writes docs/settings.md from the declarations of the settings and the backends.

    python benchmarks/make_settings_page.py

A test fails when the page is out of date.
"""

from pathlib import Path

from workbench.backends import BACKENDS
from workbench.backends.base import Route
from workbench.settings import DECLARATIONS, GROUPS, spell

PAGE = Path(__file__).parents[1] / "docs" / "settings.md"
INTRODUCTION = """\
# Settings by engine

Which of faster-whisper's options the other engines have, how to get each, and where the limit is.
A setting that faster-whisper has keeps its name here. This page is generated from the backends'
declarations by `python benchmarks/make_settings_page.py`.

After `--set KEY=`, text is taken as it is; numbers, `true`, `false`, `null` and lists are JSON.

For TensorRT-LLM, the engine workflow was read at 1.3.0rc5. The runner of 0.18, the release in the
欸 report, was not read, so check it with `inspect.signature(ModelRunnerCpp.generate)`: early
runners take `min_length` for `min_tokens`, and 0.13 has no logits processor. Releases after the
removal of the engine workflow have only the PyTorch backend.
"""


def table(head: list[str], rows: list[list[str]]) -> str:
    lines = [head, ["---"] * len(head), *rows]
    return "\n".join(
        f"| {' | '.join(c.replace('|', chr(92) + '|') for c in cells)} |" for cells in lines
    )


def page() -> str:
    names = sorted(BACKENDS, key=lambda name: (name != "faster-whisper", name != "trtllm", name))
    profiles = [(BACKENDS[name], profile) for name in names for profile in BACKENDS[name].profiles]
    labels = [f"{backend.name} `{profile}`" for backend, profile in profiles]
    described = [backend.profiles[profile] for backend, profile in profiles]
    parts = [INTRODUCTION, "## Profiles\n\nThe first of each backend is its default."]
    rows = [[label, p.summary, p.source] for label, p in zip(labels, described, strict=True)]
    parts.append(table(["profile", "what it is", "read from"], rows))

    parts.append("## Defaults that differ")
    values = {n: [f"`{spell(getattr(p.settings, n))}`" for p in described] for n in DECLARATIONS}
    parts.append(
        table(["setting", *labels], [[f"`{n}`", *v] for n, v in values.items() if len(set(v)) > 1])
    )

    # Profiles that support the same things share a column.
    columns: dict[tuple[str, ...], list[str]] = {}
    for (backend, profile), label in zip(profiles, labels, strict=True):
        supports = (backend.support(name, profile) for name in DECLARATIONS)
        cells = tuple(
            f"**{s.route}**: {s.how}"
            if s.route is not Route.NONE or "no such option" not in s.how
            else "**no**"
            for s in supports
        )
        columns.setdefault(cells, []).append(label)
    for group in GROUPS:
        members = [(i, n, d) for i, (n, d) in enumerate(DECLARATIONS.items()) if d.group == group]
        parts.append(f"## {group.capitalize()}")
        if group == "maths":
            parts.append("These are fixed in each engine. Only an emulation can vary them.")
            parts.append(
                table(["setting", "what it does"], [[f"`{n}`", d.help] for _, n, d in members])
            )
        else:
            rows = [[f"`{n}`", d.help, *(cells[i] for cells in columns)] for i, n, d in members]
            parts.append(
                table(["setting", "what it does", *map(", ".join, columns.values())], rows)
            )
    return "\n\n".join(part.strip() for part in parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
