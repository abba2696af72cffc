"""Files that a release wrote. They are never made again: every later release must open them."""

import json
import zipfile
from pathlib import Path

import pytest

import workbench as wb

HERE = Path(__file__).parent


def test_a_trace_of_format_1_opens_whole(tmp_path):
    run = wb.load(HERE / "format-1.trace")
    assert (run.title, run.evidence) == ("faster-whisper sequential", "emulated")
    assert (run.model.name, run.audio.seconds, run.language) == ("tiny", 1.5, "en")
    assert (run.settings.temperature, run.options["beam_size"]) == ((0, 0.2), 2)
    assert run.tokens == [50364, 440, 19104, 5510, 264, 36947, 412, 485, 50464]
    assert "00:00:01,500\nThe fairy leaves the harbor at..." in wb.subtitles(run)
    (window,) = run.windows
    assert window.mel.astype(float).sum() == pytest.approx(1821.385)
    assert [attempt.rejected_by for attempt in window.attempts] == [("log_prob_threshold",)] * 2
    steps = window.attempt.steps
    assert steps.rules == ("suppress_tokens", "suppress_blank", "timestamp_rules")
    second = steps.after.entropy[1], steps.attention[1], steps.audio_dependence[1]
    assert second == pytest.approx((2.08022, 0.3, 4.276647))
    assert window.attempt.beams.shape == (10, 2, 3) and steps.before.ids.shape == (10, 8)
    assert [finding.kind for finding in wb.inspect(run)] == ["fallback"]
    assert "harbor" in wb.report(run, tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_trace_of_067981b_keeps_its_newer_setting_and_what_was_heard(tmp_path):
    stored = wb.load(HERE / "format-1-heard.trace")
    for run in (stored, wb.load(stored.save(tmp_path / "again.trace"))):
        assert run.text == "the fairy leaves the harbor at 7. And it never..."
        assert run.settings.level_audio and run.hearing.screened
        assert run.hearing.voice == ((0.0, 2.05), (2.43, 3.0))
        (passage,) = run.hearing.passages
        assert (passage.language, passage.words[2]) == ("en", (0.7, -0.09, "leaves "))
        assert list(wb.inspect(run)) == []


def test_a_transcript_that_067981b_held_against_its_audio_is_judged_without_it(tmp_path):
    run = wb.load(HERE / "format-1-heard-transcript.trace")
    (segment,), (support,) = run.segments, run.hearing.support
    assert (segment.tokens, segment.avg_logprob, run.language) == ((440, 32967), -0.25, "en")
    assert (support.character, support.dependence[0]) == (38, -4.51)
    assert {"invented", "speech-skipped"} <= {finding.kind for finding in wb.inspect(run)}
    assert "giraffes" in wb.report(run, tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_run_that_uses_no_newer_setting_is_saved_as_the_first_release_reads_it(looping, tmp_path):
    def header(file):
        with zipfile.ZipFile(file) as archive:
            return json.loads(archive.read("trace.json"))

    def fields(saved):
        window = saved["windows"][0]
        parts = [window, window["attempts"][0], window["attempts"][0]["steps"]]
        parts += [saved[name] for name in ("model", "audio")]
        return [saved["version"], *map(set, [*parts, saved["segments"][0]])]

    now = header(looping.save(tmp_path / "now"))
    assert fields(now) == fields(header(HERE / "format-1.trace"))
    released = {*json.loads((HERE / "format-1-defaults.json").read_text())}
    released |= {"beam_runs_to_cap", "beam_length_counts_prompt", "seeks_in_one_window"}
    assert now["settings"].keys() == released


def test_a_setting_that_a_file_leaves_out_still_means_what_it_did():
    released = json.loads((HERE / "format-1-defaults.json").read_text())
    now = wb.Settings().to_dict()
    assert {name: now[name] for name in released} == released
