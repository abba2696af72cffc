"""Draws docs/pair.png: python -m benchmarks.make_pair_figure"""

from pathlib import Path

from matplotlib.figure import Figure

import workbench as wb


def main() -> None:
    clip, out = wb.bundled("two-talkers"), Path(__file__).parents[1] / "docs/pair.png"
    a = wb.trace(clip, backend="trtllm", model="tiny", language="en")
    b = wb.trace(clip, backend="faster-whisper", model="tiny", language="en")
    wb.plots.overview(a, b, figure=Figure()).savefig(out, dpi=150)
    print(out)


if __name__ == "__main__":
    main()
