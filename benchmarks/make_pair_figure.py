"""Draws docs/pair.png: python -m benchmarks.make_pair_figure"""

import base64
from pathlib import Path

from matplotlib.figure import Figure

import workbench as wb
from workbench.views.plots.figures import png


def main() -> None:
    clip, out = wb.bundled("two-talkers"), Path(__file__).parents[1] / "docs/pair.png"
    a = wb.trace(clip, backend="trtllm", model="tiny", language="en")
    b = wb.trace(clip, backend="faster-whisper", model="tiny", language="en")
    out.write_bytes(base64.b64decode(png(wb.plots.overview(a, b, figure=Figure()))))
    print(out)


if __name__ == "__main__":
    main()
