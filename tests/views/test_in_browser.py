"""JupyterLab and the exported report, driven in Chromium."""

import re
import shutil
from dataclasses import replace

import pytest
from playwright.sync_api import expect

import workbench as wb
from tests.material import emulated, transcript
from tests.views import browsing
from workbench.traces import Segment

pytestmark = pytest.mark.skipif(browsing.CHROMIUM is None, reason="needs chromium on PATH")
expect.set_options(timeout=browsing.PATIENCE * 1000)
NASTY = "<script>alert(1)<img src=x onerror=alert(2)> $x$ \"'"
RUN_IN_KERNEL = """code =>
  void jupyterapp.shell.currentWidget.sessionContext.session.kernel.requestExecute({code})"""
GUARD_FIRST = """from dataclasses import replace
why, panel = bench.explanation, bench.children[0]
beams = next(fix for fix in why.fixes if fix.settings == {"beam_size": 4})
panel.current.explain_with(replace(why, fixes=[replace(beams, on_retry=True), beams]))
panel._publish()"""


@pytest.fixture(scope="module")
def browser():
    with browsing.chromium() as running:
        yield running


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with browsing.jupyterlab(tmp_path_factory.mktemp("lab")) as running:
        yield running


@pytest.fixture
def page(browser, lab):
    allowed = ["clipboard-read", "clipboard-write"]
    with browsing.watched(browser, lab.home, permissions=allowed) as (opened, faults):
        yield opened
    assert faults == []


def enter(page, label, text):
    page.get_by_label(label, exact=True).fill(text)
    page.keyboard.press("Enter")


def press(page, name):
    page.locator(".wb.widget").get_by_role("button", name=name, exact=True).click()


CUT_OFF = """root =>
  [...root.querySelectorAll("samp, td, select, input[type=text], .remark, button")]
  .filter(node => node.checkVisibility() && !node.closest(".scroll")).filter(node => {
    const [box, frame] = [node, root].map(each => each.getBoundingClientRect());
    const narrow = node.matches("select, input, .remark") && box.width < 40;
    const clipped = node.matches("td") && node.scrollWidth > node.clientWidth + 1;
    return narrow || clipped || box.right > frame.right + 1;
  }).map(node => node.outerHTML.slice(0, 120))"""


def assert_fits_a_laptop(page):
    """With the file browser open, no token, value or remark is cut off or squeezed."""
    page.evaluate("jupyterapp.shell.expandLeft()")
    for width in (800, 1024, 1400, 1280):
        page.set_viewport_size({"width": width, "height": 1400})
        page.wait_for_function(
            "innerWidth - document.querySelector('.jp-Notebook').getBoundingClientRect().right < 60"
            " && document.querySelector('.jp-Notebook').getBoundingClientRect().right < innerWidth"
        )
        for widget in page.locator(".wb.widget").all():
            assert widget.evaluate(CUT_OFF) == [], width


def test_one_line_is_enough_to_see_a_loop_cure_it_and_export_the_report(page, lab, tmp_path):
    lab.run(page, "walk", "import workbench as wb; bench = wb.bench(); bench")
    headline, readout, history = (page.locator(s) for s in (".headline", ".readout", ".history li"))
    language = page.get_by_label("language", exact=True)
    for keys, code in (("zh", "zh"), ("dd", "zh"), ("ru", "ru"), (None, "ko"), ("en", "en")):
        language.press_sequentially(keys) if keys else language.press("ArrowDown")
        if keys:
            page.keyboard.press("Enter")
        expect(page.get_by_label("A language", exact=True)).to_have_value(code)
        expect(language).to_be_focused()
    expect(page.locator(".jp-CodeCell")).to_have_count(1)

    page.get_by_label("clip", exact=True).select_option("two-talkers")
    press(page, "Cancel")
    expect(page.locator(".bench .note")).to_have_text("Cancelled.")
    press(page, "Run")
    expect(headline).to_contain_text("A (trtllm example-file) loops; B")
    expect(page.locator(".account .loop").first).to_contain_text("old old")
    expect(page.locator(".bench .busy")).to_contain_text("Looking for the cause")
    press(page, "Cancel")
    expect(page.locator(".tabs")).to_have_count(0)
    expect(readout).to_be_hidden()
    expect(page.locator(".picture img")).to_have_attribute("alt", re.compile("A chooses “old”"))
    hear = page.locator(".account .hear").first
    hear.click()
    expect(hear).to_have_text("Stop")
    hear.click()
    expect(hear).to_have_text("Hear")
    enter(page, "clip path", "nowhere.wav")
    expect(page.locator(".bench .error")).to_contain_text("nowhere.wav")
    expect(page.get_by_label("clip path")).to_have_value("nowhere.wav")

    page.get_by_text("Step through the tokens").click()
    page.locator(".tokens > span").first.click()
    expect(readout).to_contain_text("step 0 ")
    page.keyboard.press("f")
    expect(readout).to_have_text("step 9 of 0–95 ␣old")
    expect(page.locator(".tokens .current.looping")).to_have_text("old")
    expect(page.locator(".candidates.after .chosen")).to_contain_text("␣old")

    press(page, "all settings")
    assert_fits_a_laptop(page)
    expect(page.get_by_label("B timestamp_rules", exact=True)).to_be_disabled()
    enter(page, "A beam_size", "wide")
    expect(page.locator(".bench .error")).to_contain_text("beam_size must be a whole number")
    expect(page.get_by_label("A beam_size", exact=True)).to_have_value("1")
    expect(readout).to_contain_text("step 9 ")
    press(page, "copy beam_size to A")
    expect(headline).to_contain_text("A (trtllm example-file) shows no gross fault")
    expect(page.locator(".beams tr")).to_have_count(5)

    press(page, "Export report")
    with page.expect_download() as download:
        page.get_by_text("Download report.html").click()
    report = (lab.folder / "report.html").read_bytes()
    assert download.value.path().read_bytes() == report and len(report) < 1.5e6
    assert b"A before (trtllm example-file, beam_size=1) loops; A (trtllm" in report
    press(page, "Copy summary")
    expect(page.locator(".stepper .copied")).to_contain_text("Copied")
    assert "| `beam_size` | `1` | `5` |" in page.evaluate("navigator.clipboard.readText()")

    history.first.get_by_role("link").click()
    expect(headline).to_contain_text("loops; B")
    expect(page.get_by_label("A beam_size", exact=True)).to_have_value("1")
    expect(page.locator(".stepper .copied")).to_be_empty()
    expect(page.locator(".exported")).to_contain_text("Download report.html of A before and A")

    press(page, "all settings")
    search = 3000 * browsing.PATIENCE  # milliseconds: this waits for a whole `explain`
    page.get_by_text("The reasons, the code to paste").click(timeout=search)
    expect(page.locator(".bench .culprits")).to_contain_text("beam_size")
    expect(page.get_by_label("A beam_size", exact=True)).to_be_visible()
    assert_fits_a_laptop(page)
    press(page, "Copy summary")
    expect(page.locator(".stepper .copied")).to_contain_text("the explanation")
    copied = re.sub(r"[`\\]", "", page.evaluate("navigator.clipboard.readText()"))
    for said in page.locator(
        ".headline, :is(.explanation, .more) > p:not(.faint)"
    ).all_inner_texts():
        assert said.startswith("Save ") or said in copied
    press(page, "Copy fix")
    expect(page.locator(".bench .copied pre")).to_contain_text("generate(")
    assert "generate(" in page.evaluate("navigator.clipboard.readText()")
    page.evaluate(RUN_IN_KERNEL, GUARD_FIRST)
    expect(page.locator(".bench [data-fix='0']")).to_contain_text("cannot apply it")
    page.get_by_role("button", name="Apply fix 2: beam_size=4").click()
    expect(history).to_have_count(3)
    expect(headline).to_contain_text("A (trtllm example-file) shows no gross fault")
    expect(page.locator(".explanation, .bench .copied pre")).to_have_count(0)

    text = tmp_path / f"{NASTY}.txt"
    text.write_text(NASTY * 9)
    page.get_by_label("clip upload").set_input_files(text)
    expect(page.locator(".bench .error")).to_have_text(f"{text.name} has no audio track.")
    expect(page.get_by_label("clip", exact=True).locator(":checked")).to_have_text(
        "two-talkers.flac"
    )
    page.get_by_label("B upload").set_input_files(text)
    expect(page.locator(".aligned .head").last).to_contain_text(text.name)
    expect(page.locator(".aligned")).to_contain_text(NASTY * 2)
    page.get_by_label("clip upload").set_input_files(
        shutil.copy(wb.bundled("one-talker"), tmp_path / f"{NASTY}.flac")
    )
    expect(history.last).to_contain_text(f"{NASTY}.flac → A shows no fault")
    expect(headline).to_contain_text("B (faster-whisper")
    expect(page.locator(".wb :is(script, img[src=x], mjx-container)")).to_have_count(0)


def test_the_stepper_follows_mouse_and_keyboard_through_a_long_run(page, lab, long_run, beamed):
    long_run.save(lab.folder / "long.trace")
    beamed.save(lab.folder / "beams.trace")
    forced = {"language": "zh", "prefix": "貨物", "prefix_is_output": True}
    chinese = emulated(wb.bundled("noise"), beam_size=2, max_new_tokens=6, **forced)
    chinese.save(lab.folder / "zh.trace")
    code = "import workbench as wb; s = wb.stepper('long.trace', 'beams.trace'); s"
    lab.run(page, "steps", code)
    readout, key = page.locator(".readout"), page.keyboard.press
    window, attempt = (page.get_by_label(name, exact=True) for name in ("window", "attempt"))
    expect(attempt.locator(":checked")).to_contain_text("0: T=0, discarded: compression ratio")
    expect(page.locator(".timeline")).to_contain_text("mel energy")

    page.locator(".tokens > span").nth(2).click()
    expect(page.locator(".stepper .note")).to_contain_text("audio is not at hand")
    for pressed, step in (("ArrowRight", 3), ("Shift+ArrowRight", 13), ("ArrowLeft", 12)):
        key(pressed)
        expect(readout).to_contain_text(f"step {step} ")
    steps = long_run.windows[0].attempts[0].steps
    entropy = page.locator("[data-signal=entropy]")
    expect(entropy.locator("b.A")).to_have_text(f"{steps.after.entropy[12]:.2f}")
    expect(page.locator(".chart").first).to_contain_text(f"at {steps.attention[12]:.2f} s")
    entropy.scroll_into_view_if_needed()
    box = entropy.locator(".plot").bounding_box()
    page.mouse.click(box["x"] + box["width"] * 48.5 / 96, box["y"] + 20)
    expect(readout).to_contain_text("step 48 ")

    key("End")
    key("ArrowRight")
    expect(window).to_have_value("1")
    key("ArrowLeft")
    expect(attempt.locator(":checked")).to_contain_text("kept")
    expect(readout).to_contain_text("<|endoftext|>")
    page.locator(".timeline .discarded").first.click()
    expect(attempt).to_have_value("0")
    window.press("ArrowDown")
    expect(page.locator(".unmatched")).to_contain_text("B is not drawn")
    expect(window).to_be_focused()
    page.locator(".timeline .segment").last.click()
    expect(window).to_have_value("2")
    key(" ")
    expect(readout).to_contain_text("<|endoftext|>")
    expect(page.locator(".play")).to_have_text("Play")

    page.get_by_label("run", exact=True).select_option("B")
    overtook = page.get_by_role("button", name=re.compile("overtook"))
    overtook.click()
    expect(page.locator(".beams tr").first).to_contain_text("winner")
    key("ArrowLeft")
    expect(page.locator(".beams tr").first).not_to_contain_text("winner")
    page.locator(".tokens > span").nth(3).click()
    page.wait_for_function(
        "Math.abs(document.querySelector('.stepper audio').duration - 0.8) < 0.01"
    )

    page.locator(".candidates.after").get_by_role("button", name="force").first.click()
    expect(page.locator(".aligned .head").last).to_contain_text(
        re.compile("branch 1 .* forced at step 3")
    )
    key("Home")
    key("d")
    expect(readout).to_contain_text("step 3 ")

    load = "s.load({'A': wb.load('zh.trace')}); s.step = 1"
    page.evaluate(RUN_IN_KERNEL, load)
    expect(page.locator(".tokens")).to_contain_text("貨物")
    expect(page.locator(".candidates.after .chosen samp")).to_contain_text("貨")
    expect(page.locator(".tokens .current.split")).to_have_attribute("title", re.compile("bytes"))
    key("End")
    expect(page.locator(".beams tr").first).to_contain_text("貨物")
    assert "‹" not in page.locator(".stepper").inner_text()

    ink = "getComputedStyle(document.querySelector('.stepper')).color"
    light = page.evaluate(ink)
    lab.theme(page, "Dark")
    assert page.evaluate(ink) != light


LOUDNESS = """async audio => {
  const bytes = await (await fetch(audio.src)).arrayBuffer();
  const sound = await new OfflineAudioContext(1, 1, 16000).decodeAudioData(bytes);
  const middle = sound.getChannelData(0).slice(16000, -16000);
  return Math.sqrt(middle.reduce((sum, sample) => sum + sample * sample, 0) / middle.length);
}"""


def test_the_stepper_aligns_a_pair_and_plays_a_finding(page, lab, looping, timed, skipping):
    for name, run in (("looping", looping), ("timed", timed), ("skipping", skipping)):
        run.save(lab.folder / f"{name}.trace")
    lab.run(
        page, "pair", "import workbench as wb; s = wb.stepper('looping.trace', 'timed.trace'); s"
    )
    picture, readout = page.locator(".picture img"), page.locator(".readout")
    deciding = wb.compare(looping, timed).deciding
    where = f"step {deciding.a.place.step} of A ({deciding.b.place.step} of B)"
    expect(picture).to_have_attribute("alt", re.compile(re.escape(where)))
    assert picture.bounding_box()["y"] < page.locator(".aligned").bounding_box()["y"]
    page.locator(".tokens > span", has_text="back").click()
    twin = timed.spelling.labels(timed.tokens).index("␣back")
    entropy = timed.windows[0].attempt.steps.after.entropy[twin]
    expect(page.locator("[data-signal=entropy] b.B")).to_have_text(f"{entropy:.2f}")
    page.keyboard.press("Home")
    page.locator(".findings .hear").first.focus()
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(readout).to_have_text("step 9 of 0–95 ␣old")

    page.evaluate(RUN_IN_KERNEL, "s.load({'A': wb.load('skipping.trace')})")
    (finding,), audio = wb.inspect(skipping), page.locator(".stepper audio")
    hear, playhead = page.locator(".findings .hear"), page.locator(".timeline .playhead")
    page.locator(".tokens ins").click()
    expect(hear).to_have_text("Stop")
    share = playhead.evaluate("head => parseFloat(head.style.left) / 100")
    assert finding.seconds - 0.5 < share * skipping.audio.seconds < finding.until + 0.5
    page.keyboard.press("Escape")
    expect(playhead).to_be_hidden()
    assert audio.evaluate("audio => audio.paused")
    assert 0 < audio.evaluate("audio => audio.duration") - (finding.until - finding.seconds) < 1
    assert audio.evaluate(LOUDNESS) > 0.03  # as recorded, it is under 0.001
    expect(picture).to_be_hidden()

    press(page, "Hear window")
    expect(readout).to_contain_text(re.compile(r"step \d "))
    expect(readout).to_contain_text(re.compile(r"step \d\d "))
    press(page, "Stop sound")
    assert audio.evaluate("audio => audio.paused")

    hear.focus()
    page.keyboard.press("Enter")
    expect(hear).to_have_text("Stop")
    expect(hear).to_be_focused()
    page.keyboard.press("Escape")

    before, _, after = skipping.text.partition(" After")
    cues = (Segment(0, 8.5, before), Segment(14, 20, f" After{after}"))
    wb.Trace(cues, hearing=skipping.hearing, audio=skipping.audio).save(lab.folder / "cues.trace")
    page.evaluate(RUN_IN_KERNEL, "s.load({'A': wb.load('cues.trace')})")
    page.locator(".cues ins").click()
    expect(page.locator(".cues .current")).to_contain_text("[missing: Many")
    expect(page.locator(".cues .current")).to_have_count(0)


def expect_loaded(player):
    """A report forbids scripts, so `wait_for_function` fails there whenever it has to wait."""
    expect(player).not_to_have_js_property("readyState", 0)


def test_a_report_plays_a_finding_with_one_click_and_no_script(browser, skipping, tmp_path):
    file = wb.report(skipping, tmp_path / "r.html", audio=True)
    (finding,) = wb.inspect(skipping)
    with browsing.watched(browser, file.as_uri()) as (page, faults):
        page.goto(file.as_uri())
        player = page.locator("li", has_text="speech-skipped").locator("audio")
        expect(player).to_be_in_viewport()
        expect_loaded(player)
        player.click(position={"x": 24, "y": 16})
        expect(player).not_to_have_js_property("currentTime", 0)
        extra = player.evaluate("audio => audio.duration") - (finding.until - finding.seconds)
        assert 0 < extra < 1 and page.locator("script").count() == 0
    assert faults == []


def test_a_report_shows_candidates_and_windows_with_no_script_on_any_screen(
    browser, long_run, tmp_path
):
    run = replace(long_run, audio=replace(long_run.audio, name=NASTY))
    file = wb.report([run, transcript(NASTY * 9, name=NASTY)], tmp_path / "r.html", audio=True)
    tip = "token => getComputedStyle(token, '::after').content"
    with browsing.watched(browser, file.as_uri(), has_touch=True) as (page, faults):
        page.goto(file.as_uri())
        expect(page.locator("h1")).to_contain_text(NASTY)
        assert page.locator("script, img[src=x]").count() == 0
        recording = page.locator("p > audio").first
        expect_loaded(recording)
        assert recording.evaluate("audio => audio.duration") > 15
        token = page.locator(".tips > span").nth(9)
        assert token.evaluate(tip) == "none"
        token.hover()
        after = long_run.windows[0].attempts[0].steps.after
        assert all(run.spelling.label(t) in token.evaluate(tip) for t in after.ids[9, :4].tolist())

        last = page.locator("section").last
        expect(last).to_be_hidden()
        page.locator(".timeline .discarded").first.click()
        expect(page.locator(":target")).to_contain_text("attempt 0 (T=0, discarded)")
        page.locator(".timeline .window").last.click()
        expect(last).to_contain_text("second floor")
        expect(last).to_be_in_viewport()
        last.get_by_text("Back to the timeline").click()
        expect(page.locator(".timeline").first).to_be_in_viewport()
        page.locator(".timeline .segment").last.click()
        expect(last.locator(".tips > :target")).to_be_in_viewport()

        page.set_viewport_size({"width": 360, "height": 700})
        last.locator(".tips > span").nth(2).tap()
        assert "step 2:" in last.locator(".tips > span").nth(2).evaluate(tip)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        assert page.locator(".figure").first.bounding_box()["width"] <= 360
        text = last.locator("td.wide").first.bounding_box()
        assert text["x"] + text["width"] <= 360
        page.set_viewport_size({"width": 720, "height": 1000})
        page.emulate_media(media="print")
        assert page.evaluate("document.documentElement.scrollWidth") <= 720
    assert faults == []


def test_a_report_opens_on_the_failure_the_cause_and_the_change_and_prints_all_code(
    browser, guarded, tmp_path
):
    file, laptop = wb.report(guarded, tmp_path / "why.html"), {"width": 1280, "height": 720}
    with browsing.watched(browser, file.as_uri(), viewport=laptop) as (page, faults):
        page.goto(file.as_uri())
        for part in (".text .loop", ".culprits", ".change", ":not(.save) > pre"):
            expect(page.locator(part).first).to_be_in_viewport()
        page.get_by_text("Show loop_guard.py").click()
        expect(page.locator(".save pre")).to_contain_text("def guarded(")
        with page.expect_download() as download:
            page.get_by_role("link", name="loop_guard.py").first.click()
        assert "def guarded(" in download.value.path().read_text("utf-8")
        page.emulate_media(media="print")
        whole = "pre => pre.checkVisibility() && pre.scrollHeight <= pre.clientHeight + 1"
        assert [pre.evaluate(whole) for pre in page.locator(":not(.save) > pre").all()] == [
            True
        ] * 3
    assert faults == []
