"""Moving the stepper's cursor against rebuilding the figure: python -m benchmarks.cursor"""

import statistics
import tempfile
import time
from pathlib import Path

import numpy as np

import workbench as wb
from tests.views.browsing import chromium, jupyterlab, watched
from workbench.audio import read_audio
from workbench.views.focus import Focus
from workbench.views.runs import overview_picture

# From the key to the end of the frame that shows it, so the wait for that frame counts too.
MOVES = """async (key) => {
  const times = [];
  for (let i = 0; i < 40; i++) {
    await new Promise((go) => setTimeout(go, 50));
    const start = performance.now();
    document.querySelector(".stepper").dispatchEvent(new KeyboardEvent("keydown", { key }));
    await new Promise((go) => requestAnimationFrame(() => setTimeout(go)));
    times.push(performance.now() - start);
  }
  return times;
}"""


def main() -> None:
    clip = read_audio(wb.bundled("two-talkers"))
    edges = [clip.seconds * (i + end) for i in range(20) for end in (0, 1)]
    options = {"chunking": "sequential", "clip_timestamps": edges, "max_new_tokens": 444}
    run = wb.trace(np.tile(clip.samples, 20), backend="trtllm", model="tiny", **options)
    overview_picture(Focus.on(run), "A", None, ())  # loads the fonts
    moves, rebuilds = [], []
    with (
        tempfile.TemporaryDirectory() as folder,
        jupyterlab(Path(folder)) as lab,
        chromium() as browser,
        watched(browser, lab.home) as (page, _),
    ):
        run.save(lab.folder / "long.trace")
        lab.run(page, "cursor", "import workbench as wb; wb.stepper('long.trace', step=0)")
        page.wait_for_selector(".tokens .current")
        for _ in range(3):  # interleaved, so that a busy machine slows both alike
            moves += page.evaluate(MOVES, "ArrowRight")
            start = time.perf_counter()
            overview_picture(Focus.on(run), "A", None, ())
            rebuilds.append(1000 * (time.perf_counter() - start))
        assert "step 120 " in page.inner_text(".readout")
        start = time.perf_counter()
        page.get_by_label("window", exact=True).select_option("6")
        page.wait_for_selector(".window .here[data-window='6']")
        turn = 1000 * (time.perf_counter() - start)
    move, rebuild = statistics.median(moves), statistics.median(rebuilds)
    print(f"{len(run.tokens)} steps in {len(run.windows)} windows")
    print(f"cursor: median {move:.0f} ms, 95th percentile {np.percentile(moves, 95):.0f} ms")
    print(f"figure: median {rebuild:.0f} ms; cursor / figure = {move / rebuild:.3f}")
    print(f"opening another window: {turn:.0f} ms")


if __name__ == "__main__":
    main()
