"""The bench as its page drives it, with no browser."""

import json
import threading
from dataclasses import replace

import pytest

import workbench as wb
from tests.material import shared
from workbench.backends import BACKENDS
from workbench.decoding.model import Whisper
from workbench.progress import pulse
from workbench.settings import DECLARATIONS
from workbench.views.widgets.background import BackgroundWidget
from workbench.views.widgets.controls import BenchSide, control_rows

QUICK = {"backend": "trtllm", "max_new_tokens": 20, "device": "cpu"}


def send(widget, do, data=None, **message):
    widget._handle_custom_msg({"do": do, **message}, [memoryview(data)] if data else [])
    widget.wait()
    json.dumps(widget.get_state(), allow_nan=False)
    return widget.status


@pytest.fixture
def bench():
    made = wb.bench(wb.bundled("two-talkers"), QUICK, QUICK)
    made.wait()
    return made


def test_a_decoding_setting_reruns_neither_the_encoder_nor_the_other_side(bench, monkeypatch):
    panel, first, other = bench.children[0], bench.a, bench.b
    monkeypatch.setattr(Whisper, "encode", lambda *_: pytest.fail("the encoder ran"))
    for name, text in (("no_repeat_ngram_size", "2"), ("beam_size", "2"), ("task", "translate")):
        assert send(panel, "set", sides="A", name=name, text=text) == {}
    assert bench.a.settings.task == "translate" and bench.b is other
    assert panel.results["history"][1].startswith("A: no_repeat_ngram_size=2 → A ")
    send(panel, "back", index=0)
    assert bench.a is first and panel.setups["A"].setup.settings == first.settings
    assert len(panel.results["history"]) == 4 and not panel.results["stale"]


@pytest.mark.parametrize(
    ("do", "message", "reason"),
    [
        ("set", {"sides": "A", "name": "beam_size", "text": "many"}, "beam_size must be a whole"),
        ("set", {"sides": "B", "name": "suppress_tokens", "text": "99999"}, "Side B: suppress_"),
        ("open", {"target": "clip", "path": "nowhere.wav"}, "does not exist"),
        ("open", {"target": "clip", "path": __file__}, "not audio"),
        ("open", {"target": "A", "path": str(wb.bundled("noise"))}, "Choose it as the clip"),
        ("part", {"side": "A", "part": "model", "value": " "}, "Name a model"),
    ],
)
def test_an_error_is_told_in_words_and_the_results_stay(bench, do, message, reason):
    before, sheet, clip = bench.a, bench.stepper.sheet, bench.children[0].clip
    controls = bench.children[0].setup
    assert reason in send(bench.children[0], do, **message)["error"]
    assert bench.children[0].setup == controls
    assert bench.a is before and bench.stepper.sheet is sheet and bench.children[0].clip is clip


def test_a_stale_result_never_lands_and_cancelling_stops_the_work():
    widget, landed, entered, gate = BackgroundWidget(), [], threading.Event(), threading.Event()

    def deaf():
        entered.set()
        gate.wait()
        return "old"

    widget._start("Old", deaf, landed.append)
    entered.wait()
    widget._start("New", lambda: "new", landed.append)
    gate.set()
    widget.wait()
    assert landed == ["new"] and widget.status == {}

    def endless():
        entered.set()
        while True:
            pulse()

    entered.clear()
    widget._start("Endless", endless, landed.append)
    entered.wait()
    assert widget.status["busy"].startswith("Endless")
    assert send(widget, "cancel") == {"note": "Cancelled."} and landed == ["new"]


@pytest.mark.parametrize("backend", BACKENDS)
def test_every_setting_has_a_control_and_every_value_can_be_copied(backend):
    other = BenchSide.given({"backend": "trtllm", "model": "tiny", "beam_size": 3, "prefix": "a b"})
    for profile in BACKENDS[backend].profiles:
        side = BenchSide.given({"backend": backend, "profile": profile, "model": "tiny"})
        rows = {row["name"]: row for row in control_rows(side.setup, other.setup)}
        assert rows.keys() >= DECLARATIONS.keys() | BACKENDS[backend].extras.keys()
        for name in DECLARATIONS:
            cell = rows[name]["cells"][0]
            assert cell["choices"] is None or cell["runs"] in cell["choices"]
            copied = side.with_value_of(other, name)
            (row,) = (row for row in control_rows(copied.setup, other.setup) if row["name"] == name)
            assert not row["differs"] or "runs as" in row["cells"][0]["remark"], name


def test_a_setting_that_the_engine_lacks_is_marked_with_the_reason():
    side = BenchSide.given({"backend": "faster-whisper", "model": "tiny", "padding": "none"})
    rows = {row["name"]: row for row in control_rows(side.setup, side.setup)}
    cell = rows["padding"]["cells"][0]
    assert cell["lacking"] and cell["remark"] == "not available: It always pads the mel"


def test_a_saved_trace_is_shown_without_its_audio_and_runs_once_the_clip_is_given(clean, tmp_path):
    lost = replace(clean, audio=replace(clean.audio, path=None), options={"engine_dir": "x"})
    bench = wb.bench(b=QUICK)
    panel, data = bench.children[0], lost.save(tmp_path / "a.trace").read_bytes()
    assert "Choose a clip" in send(panel, "run")["error"]
    piece = {"target": "A", "key": 1, "name": "../a.trace"}
    send(panel, "upload", data[:1000], last=False, **piece)
    send(panel, "upload", data[1000:], last=True, **piece)
    assert bench.a.text == clean.text and bench.b is None and panel.setups["A"].setup.options == {}
    assert "not at hand" in send(panel, "set", sides="A", name="beam_size", text="2")["error"]
    send(panel, "bundled", name="one-talker")
    send(panel, "set", sides="A", name="max_new_tokens", text="3")
    assert bench.a.tokens == clean.tokens[:3] and "3 runs" in repr(bench)


def test_a_late_report_of_the_cursor_does_not_move_it_on_the_next_sheet(long_run):
    stepper = wb.stepper(long_run, window=0, attempt=0, step=0)
    turn = stepper.sheet["turn"]
    stepper.set_state({"cursor": [turn, 7]})
    assert stepper.step == 7
    stepper.go(window=1)
    stepper.set_state({"cursor": [turn, 95]})
    assert stepper.step == 0
    stepper.step = 3
    assert (stepper.sheet["window"], stepper.sheet["step"], stepper.step) == (1, 3, 3)


def test_an_export_outlasts_a_new_run_and_never_replaces_a_file(tmp_path):
    bench = wb.bench(None, shared("cases/loop-trtllm.txt"), shared("cases/loop-faster-whisper.txt"))
    bench.wait()
    (mine := tmp_path / "mine.html").write_text("mine")
    options = {"subject": "A and B", "path": str(mine), "audio": False, "redact": False}
    gate = threading.Event()
    BackgroundWidget()._start("Holding the thread", gate.wait, lambda _: None)
    bench.stepper._handle_custom_msg({"do": "export", **options}, [])
    bench.stepper.load({"A": bench.a, "B": bench.b})  # as a run that ends meanwhile does
    gate.set()
    bench.wait()
    assert "mine-2.html" in bench.stepper.exported and (tmp_path / "mine-2.html").exists()
    assert mine.read_text() == "mine" and bench.stepper.view["verdict"].startswith("A loops")

    assert (
        "no audio"
        in send(bench.stepper, "export", **options | {"audio": True, "redact": True})["error"]
    )
    bench.stepper.load({"A": bench.a, "B": bench.b})
    assert "no audio" in bench.stepper.status["error"]


def test_a_branch_of_a_discarded_attempt_is_compared_with_that_attempt(long_run):
    stepper = wb.stepper(long_run)
    assert (stepper.sheet["attempt"], stepper.step) == (0, wb.inspect(long_run)[-1].step)
    first = long_run.windows[0].attempts[0]
    send(stepper, "branch", step=9, ban=first.tokens[9])
    assert stepper.runs[stepper.view["against"]].tokens == list(first.tokens)
    assert stepper.sheet["fork"] == 9 and len(stepper.branches) == 1
    stepper.load({"A": long_run})
    assert len(stepper.branches) == 1 and len(stepper.runs) == 3


def test_a_branch_is_exported_as_shown_and_goes_with_its_clip(looping, clean, monkeypatch):
    stepper, sent = wb.stepper(looping), []
    monkeypatch.setattr(stepper, "send", sent.append)
    send(stepper, "branch", step=9, ban=" old")
    for redact in (False, True):
        send(stepper, "summary", subject=stepper.subjects[0], redact=redact)
    plain, redacted = (message["text"] for message in sent)
    assert "branch 1 (trtllm example-file, ␣old banned at step 9)" in plain
    assert "branch 1 (trtllm" in redacted and "old" not in redacted.split("| what ran")[0]
    assert "not one token" in send(stepper, "branch", step=9, ban="two words")["error"]
    stepper.load({"A": clean})
    assert stepper.status == {} and list(stepper.runs) == ["A"] and stepper.branches == []
    stepper.load({"A": looping})
    assert len(stepper.branches) == 1


def test_a_window_that_the_other_side_never_decoded_is_drawn_alone(long_run, looping):
    assert "other" in wb.stepper(long_run, looping, window=0).sheet
    sheet = wb.stepper(long_run, looping, window=2).sheet
    assert "other" not in sheet and sheet["unmatched"].startswith(f"{sheet['start']:.1f} to")


def test_a_fix_is_applied_on_top_of_a_running_edit_and_the_guard_never_as_a_setting(bench, guarded):
    panel, gate = bench.children[0], threading.Event()
    panel.current.explain_with(guarded)
    assert "no setting" in send(panel, "apply", index=0)["error"] and len(panel.history) == 1
    BackgroundWidget()._start("Holding the thread", gate.wait, lambda _: None)
    panel._handle_custom_msg({"do": "set", "sides": "A", "name": "max_new_tokens", "text": "9"}, [])
    panel._handle_custom_msg({"do": "apply", "index": 1}, [])
    gate.set()
    bench.wait()
    assert bench.a.options == {"max_new_tokens": 9, "repetition_penalty": 1.1}
    assert bench.explanation is None and "the explanation" not in bench.stepper.subjects


def test_a_transcript_is_held_against_its_clip_and_is_not_credited_to_the_next(bench, tmp_path):
    panel, text = bench.children[0], tmp_path / "other.txt"
    text.write_text("Quarterly revenue grew by nine percent, driven by demand in northern markets.")
    send(panel, "open", target="B", path=str(text))
    assert wb.inspect(bench.b)[0].kind == "invented"
    assert "other.txt was of another clip" in send(panel, "bundled", name="one-talker")["note"]
    assert bench.b.backend == "trtllm"


def test_a_screened_run_can_be_listened_to_in_full():
    side = {"backend": "trtllm", "device": "cpu"}
    bench = wb.bench(wb.bundled("one-talker"), side, side)
    bench.wait()
    panel, text = bench.children[0], bench.a.text
    assert bench.a.hearing.screened and panel.results["screened"]
    assert send(panel, "listen") == {} and send(panel, "run") == {}
    assert not bench.a.hearing.screened and not panel.results["screened"]
    assert bench.a.text == text and len(panel.history) == 2


def test_patient_work_lets_other_work_go_first_and_still_ends():
    slow, quick, landed, entered = BackgroundWidget(), BackgroundWidget(), [], threading.Event()

    def until_the_other_is_done():
        entered.set()
        while not landed:
            pulse()
        return "slow"

    slow._start("Slow", until_the_other_is_done, landed.append, patient=True)
    entered.wait()
    quick._start("Quick", lambda: "quick", landed.append)
    slow.wait()
    assert landed == ["quick", "slow"]


def test_the_stepper_shows_the_rule_that_moved_a_candidate():
    run = wb.trace(wb.bundled("two-talkers"), model="tiny", no_repeat_ngram_size=2, **QUICK)
    sheet = wb.stepper(run).sheet
    step = next(i for i, token in enumerate(sheet["tokens"]) if token["overruled"])
    token, *_, chosen, rule = sheet["before"]["steps"][step][0]
    assert (chosen, rule) == (False, "no_repeat_ngram_size")
    assert token not in [candidate[0] for candidate in sheet["after"]["steps"][step]]
    with pytest.raises(wb.InputError, match="no step 20"):
        wb.stepper(run, step=20)


def test_a_note_outlasts_the_page_asking_for_its_picture(long_run, beamed, tmp_path):
    """The page asks by a timer, which can run out just after the user's click."""
    stepper = wb.stepper(wb.load(long_run.save(tmp_path / "long.trace")), beamed)
    assert "not at hand" in send(stepper, "hear", step=2)["note"]
    assert "not at hand" in send(stepper, "picture")["note"] and stepper.picture["png"]
    assert send(stepper, "go", window=0, step=1) == {}


def test_an_error_from_before_the_page_opened_is_there_to_be_read():
    bench = wb.bench(wb.bundled("two-talkers"), QUICK | {"suppress_tokens": [99999]}, QUICK)
    bench.wait()
    assert "suppress_tokens" in send(bench.children[0], "watch")["error"]


def test_an_explanation_that_runs_unasked_leaves_the_users_error_in_place(
    bench, guarded, monkeypatch
):
    panel, gate, meanwhile = bench.children[0], threading.Event(), []

    def explained(on_verdict):
        gate.wait()
        on_verdict("The loop comes from `beam_size`.")
        meanwhile.append(panel.status)
        return guarded

    monkeypatch.setattr(panel.current, "explained", explained)
    panel._handle_custom_msg({"do": "explain"}, [])
    panel._handle_custom_msg({"do": "open", "target": "clip", "path": "nowhere.wav"}, [])
    gate.set()
    bench.wait()
    assert list(panel.status) == ["error"] and "nowhere.wav" in panel.status["error"]
    assert meanwhile[0]["error"] == panel.status["error"]
    assert meanwhile[0]["found"] == "The loop comes from beam_size."
