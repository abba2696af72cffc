"""Takes docs/screenshot.png from real JupyterLab: python -m benchmarks.make_screenshot [--dark]"""

import argparse
import io
import tempfile
from pathlib import Path

from PIL import Image

from tests.views.browsing import chromium, jupyterlab, watched


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", default=Path(__file__).parents[1] / "docs/screenshot.png")
    parser.add_argument("--dark", action="store_true")
    given = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        jupyterlab(Path(folder)) as lab,
        chromium() as browser,
        watched(browser, lab.home) as (page, faults),
    ):
        lab.run(page, "bench", "import workbench as wb; wb.bench()")
        page.get_by_label("clip", exact=True).select_option("two-talkers")
        page.wait_for_selector(".bench .explanation", timeout=0)
        page.wait_for_selector(".picture img")
        page.get_by_text("Step through the tokens").click()
        page.set_viewport_size({"width": 1280, "height": 3000})
        if given.dark:
            lab.theme(page, "Dark")
        page.mouse.move(0, 0)
        image = Image.open(io.BytesIO(page.locator(".jp-CodeCell").first.screenshot()))
        if faults:
            raise SystemExit(f"The page had faults: {faults}")
    image.convert("RGB").save(given.out, optimize=True)
    print(given.out)


if __name__ == "__main__":
    main()
