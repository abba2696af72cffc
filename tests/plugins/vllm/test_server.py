import json
import zipfile

import numpy as np
import pytest

import workbench as wb
from tests.material import emulated, kinds
from tests.plugins.vllm.stand_in import serving
from workbench.audio import RATE, read_audio, wav_bytes
from workbench.backends import backend_named
from workbench.backends.base import Change
from workbench.cli import main
from workbench.plugins.vllm import client
from workbench.text.scoring import error_counts

CLIP = wb.bundled("one-talker")
SAID = (
    "The ferry leaves the harbour at seven, and it never waits for anyone. "
    "We moved the meeting to the small room on the second floor. "
)
RULES = {"without_timestamps": False, "timestamp_rules": True}
HELLO = (200, {"text": " Hello."})


def served(server, /, audio=CLIP, **options):
    return emulated(audio, **{"backend": "vllm", "language": "en", "server": server.url} | options)


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(client, "_FIRST_WAIT", 0.01)
    monkeypatch.delenv("VLLM_API_KEY", raising=False)


@pytest.mark.filterwarnings("ignore:vLLM 0.32.0 garbles")
@pytest.mark.parametrize(
    "options",
    [
        {"language": None},
        {"without_timestamps": False},
        RULES | {"suppress_tokens": [-1]},
        {"initial_prompt": "Hello there.", "max_new_tokens": 12},
    ],
    ids=str,
)
def test_a_server_and_the_emulation_give_the_same_tokens(options):
    with serving() as server:
        run = served(server, **options)
        twin = served(server, **options, emulate=True, profile="0.32")
    assert run.tokens and run.tokens == twin.tokens[: len(run.tokens)]
    assert run.segments == twin.segments and run.windows[0].prompt == twin.windows[0].prompt
    assert (run.evidence, twin.evidence) == ("replayed", "emulated")
    ours, theirs = (
        r.windows[0].attempt.steps.after.logprob[: len(run.tokens)] for r in (run, twin)
    )
    np.testing.assert_allclose(ours, theirs, atol=1e-3)


@pytest.mark.parametrize("chunking", ["sequential", "silence", "overlap"])
def test_a_long_clip_comes_back_as_one_timed_transcript(chunking):
    turn = np.pad(read_audio(CLIP).samples, (0, RATE))
    with serving() as server:
        run = served(server, np.tile(turn, 5), chunking=chunking, **RULES)
    errors = error_counts(5 * SAID, run.text.replace("any one", "anyone"), "en")
    assert len(run.windows) > 1 and (errors.deletions, errors.insertions) == (0, 0)
    floors = [s.end for s in run.segments if "floor" in s.text]
    assert floors == pytest.approx([n * len(turn) / RATE - 1 for n in range(1, 6)], abs=1.3)
    assert set(kinds(run)) <= {"loop"}  # the passage is really said five times


def test_a_server_without_the_processor_is_found_out():
    with serving(processor=False) as server, pytest.warns(match="timestamp_rules and ignores"):
        run = served(server, **RULES, replay=False)
    assert not run.settings.timestamp_rules and run.evidence == "text-only"
    assert any("Restart the server" in note for note in run.notes)


@pytest.mark.parametrize("field", [{"hotwords": "ferry"}, {"logit_bias": {"1": 5}}])
def test_fields_that_the_server_ignores_are_warned_of(field):
    with serving(faults=lambda n: HELLO) as server, pytest.warns(match="and ignores it"):
        run = served(server, **field, replay=False)
    assert run.settings.hotwords is None and not field.keys() & server.asked[0].keys()


@pytest.mark.parametrize("option", [{"repetition_penalty": 1.2}, {"suppress_tokens": [-1]}, RULES])
def test_what_beam_search_would_drop_is_refused(option):
    with serving() as server, pytest.raises(wb.InputError, match="needs beam_size=1"):
        served(server, beam_size=2, **option)
    assert server.asked == []


def test_a_replay_on_another_model_is_never_silent():
    wrong = (200, {"text": " Quantum pickles negotiate bravely."})
    with (
        serving(faults=lambda n: wrong, model="openai/whisper-large-v2") as server,
        pytest.warns() as caught,
    ):
        notes = " ".join(served(server).notes)
    assert "runs large-v2" in notes and "would have chosen otherwise" in notes and len(caught) == 2


def test_the_key_is_sent_and_is_kept_out_of_traces_reports_and_errors(monkeypatch, tmp_path):
    monkeypatch.setenv("VLLM_API_KEY", "sk-hush")
    answers = [HELLO, (400, {"error": {"message": "bad request from sk-hush"}})]
    with serving(faults=answers.__getitem__) as server:
        run = served(server, replay=False)
        with pytest.raises(wb.EngineError, match="400: bad request from <key>"):
            served(server)
    assert server.asked[0]["key"] == "Bearer sk-hush"
    assert b"hush" not in zipfile.ZipFile(run.save(tmp_path / "a.trace")).read("trace.json")
    wb.report(run, tmp_path / "a.html")
    assert "sk-hush" not in (tmp_path / "a.html").read_text()
    for option in ({"api_key": "sk-hush"}, {"server": server.url.replace("//", "//me:sk-hush@")}):
        with pytest.raises(wb.InputError, match="VLLM_API_KEY") as refusal:
            served(server, **option)
        assert "hush" not in str(refusal.value)


@pytest.mark.parametrize(
    ("fault", "words", "requests"),
    [
        ((503, b"busy"), "answered 503: busy. Tried 3 times", 3),
        (0.6, r"did not answer within 0\.3 s", 3),
        ((401, {}), "wants an API key", 1),
        ((307, b"", [("Location", "/elsewhere")]), "redirect to /elsewhere, not followed", 1),
        ((200, b"<html>Welcome</html>"), "not answer with a JSON object, but: <html>", 1),
        ((200, {"text": "Hi"}), 'no "segments"', 1),
        ((200, {"segments": [{"text": "Hi", "start": 0, "end": "x"}]}), "not a time", 1),
        ((200, b" " * (5 << 20)), "over 4 MB", 1),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_answer_is_a_clear_error_after_bounded_tries(fault, words, requests):
    timeout = 0.3 if isinstance(fault, float) else 30
    with (
        serving(faults=lambda n: fault) as server,
        pytest.raises(wb.EngineError, match=words) as failure,
    ):
        served(server, without_timestamps=False, timeout=timeout)
    assert len(server.asked) == requests and failure.value.partial is None


def test_a_passing_fault_is_retried_and_a_server_that_is_down_is_an_error():
    with serving(faults=lambda n: HELLO if n else (429, b"")) as server:
        assert served(server, replay=False).text == "Hello."
    with pytest.raises(wb.EngineError, match="cannot be reached"):
        served(server)


def test_another_server_with_text_only_segments_is_understood():
    answer = {"text": "Hi.", "segments": [{"start": 0.5, "end": 2.0, "text": " Hi."}]}
    with serving(faults=lambda n: (200, answer)) as server:
        server.pages.clear()
        run = served(server, without_timestamps=False, replay=False)
    assert [(s.start, s.end, s.text) for s in run.segments] == [(0.5, 2.0, " Hi.")]
    assert "vllm_xargs" not in server.asked[0] and "does not say that it is vLLM" in run.notes[0]


def test_speech_with_no_closed_segment_is_found_and_can_be_asked_for_again():
    nothing = (200, {"text": "", "segments": []})
    with serving(faults=lambda n: nothing if n < 2 else None) as server:
        assert kinds(served(server, without_timestamps=False)) == ["speech-skipped"]
        again = served(server, without_timestamps=False, chunking="silence")
    assert "leaves the harbo" in again.text and kinds(again) == []


@pytest.mark.parametrize(("start", "blamed"), [(0.0, True), (6.5, False)])
def test_only_a_gap_at_the_end_is_put_down_to_the_server(start, blamed):
    answer = {"text": "Hi.", "segments": [{"start": start, "end": start + 1, "text": " Hi."}]}
    with serving(faults=lambda n: (200, answer)) as server:
        run = served(server, without_timestamps=False, replay=False)
    (skipped,) = [finding for finding in wb.inspect(run) if finding.kind == "speech-skipped"]
    assert ("server may have dropped" in skipped.message) == blamed


def test_a_window_with_no_tokens_is_empty_though_the_server_answers_500():
    all_but_the_end = [token for token in range(51865) if token != 50257]
    with serving() as server, pytest.warns(match="taken as no text"):
        run = served(server, without_timestamps=False, suppress_tokens=all_but_the_end)
    assert run.text == "" and len(run.windows) == 1


def test_the_windows_done_before_a_failure_are_saved(tmp_path, capsys):
    (out := tmp_path / "a.trace").write_text("an earlier run")
    with serving(faults=lambda n: None if n == 0 else (500, b"")) as server:
        flags = ["--backend", "vllm", "--model", "tiny", "--language", "en", "--server", server.url]
        status = main(["trace", str(CLIP), *flags, "--set", "chunk_length=5", "--out", str(out)])
    assert status == 3 and "the window before it is kept" in capsys.readouterr().err
    partial = wb.load(tmp_path / "a.partial.trace")
    assert out.read_text() == "an earlier run" and "leaves the harbo" in partial.text
    assert partial.notes[-1].startswith("Incomplete")


@pytest.mark.parametrize("more", [{}, {"chunking": "overlap"}], ids=["request", "client"])
def test_a_snippet_runs_and_gets_timestamps(more, tmp_path, reference):
    vllm = backend_named("vllm")
    before = vllm.resolve({"language": "en"}, "0.32")
    after = vllm.resolve({"language": "en"} | RULES | more, "0.32")
    code = vllm.snippet(Change(before, after, "0.32", reference.checkpoint.vocabulary))
    (file := tmp_path / "a.wav").write_bytes(wav_bytes(read_audio(CLIP).samples))
    with serving() as server:
        exec(code, names := {"audio_path": file, "server": server.url, "model": "tiny"})
    last = vars(names["run"].segments[-1]) if more else names["answer"]["segments"][-1]
    assert "Restart" in code and "floor" in last["text"] and last["end"] > 5
    assert json.loads(server.asked[-1]["vllm_xargs"]) == {"timestamp_rules": 1}


def test_a_snippet_sends_the_levelled_audio(tmp_path, reference, monkeypatch):
    monkeypatch.chdir(tmp_path)
    vllm, quiet = backend_named("vllm"), read_audio(CLIP).samples / 50
    before = vllm.resolve({"language": "en"}, "0.35")
    change = Change(
        before, before.replace(level_audio=True), "0.35", reference.checkpoint.vocabulary
    )
    (file := tmp_path / "a.wav").write_bytes(wav_bytes(quiet))
    with serving(faults=lambda n: HELLO) as server:
        exec(vllm.snippet(change), {"audio_path": file, "server": server.url})
    (sent := tmp_path / "sent.wav").write_bytes(server.asked[0]["file"])
    assert read_audio(sent).samples.std() > 10 * quiet.std()
