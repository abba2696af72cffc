"""With a clock that the test moves, so that nothing here rests on real time."""

from types import SimpleNamespace

import pytest

import workbench as wb
from workbench.backends import stopwatch
from workbench.backends.faster_whisper import running
from workbench.standalone import capture


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(seconds=0)
    monkeypatch.setattr(stopwatch, "now", lambda: clock.seconds)
    return clock


def taking(clock, seconds, function):
    def slowed(*arguments, **options):
        clock.seconds += seconds
        return function(*arguments, **options)

    return slowed


def test_a_row_has_the_engines_time_without_loading_warming_up_or_recording(clock, monkeypatch):
    from faster_whisper import WhisperModel

    encode, calls = WhisperModel.encode, []

    def engine(model, features):
        clock.seconds += 1 if calls else 5
        calls.append(model)
        return encode(model, features)

    monkeypatch.setattr(WhisperModel, "encode", engine)
    monkeypatch.setattr(stopwatch, "_warm", type(stopwatch._warm)())
    monkeypatch.setattr(running, "whisper_model", taking(clock, 100, running.whisper_model))
    monkeypatch.setattr(capture.Rows, "add", taking(clock, 1000, capture.Rows.add))
    how = {"language": "en", "beam_size": 1, "temperature": 0, "without_timestamps": True}
    clips = [wb.bundled("one-talker")]
    result = wb.sweep(clips, backend="faster-whisper", model="tiny", listen=False, **how)
    assert (result.rows["decode_seconds"].tolist(), len(calls)) == ([1], 2)
    assert clock.seconds > 1000


def test_with_no_engine_there_is_no_time_and_not_zero():
    with stopwatch.timing() as reading:
        pass
    assert reading.seconds is None
