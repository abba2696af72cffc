"""The proof of fidelity, on a subset. benchmarks/fidelity.py runs every clip."""

from dataclasses import replace

import pytest

import workbench as wb
from tests.material import PLAIN, real, shared
from workbench.experiments.fidelity import TIE, reproduce

GREEDY, BEAM = {"beam_size": 1, "temperature": 0}, {"temperature": 0}
ZH, EN, LONG = (
    "audio/zh/fleurs_zh_004.wav",
    "audio/en/fleurs-en-002.ogg",
    "audio/long/librivox_sonnet1.mp3",
)
CASES = [
    ("two-talkers", PLAIN),
    ("two-talkers", GREEDY | {"repetition_penalty": 1.3, "no_repeat_ngram_size": 2}),
    (
        "two-talkers",
        {"beam_size": 1, "best_of": 2, "temperature": [0, 0.6], "log_prob_threshold": -0.1},
    ),
    ("one-talker", BEAM),
    ("one-talker", BEAM | {"length_penalty": 0, "prefix": "The ferry"}),
    ("one-talker", BEAM | {"beam_size": 2, "patience": 2, "suppress_tokens": [11, 13]}),
    ("one-talker", GREEDY | {"prefix": "The ferry", "hotwords": "harbour", "chunk_length": 4}),
    ("one-talker", PLAIN | {"initial_prompt": " Ferries.", "max_new_tokens": 20}),
    ("one-talker", GREEDY | {"clip_timestamps": "1,3,4", "max_initial_timestamp": 0}),
    ("noise", {"beam_size": 1, "language": None}),
    (ZH, BEAM | {"language": None, "without_timestamps": True}),
    (
        ZH,
        GREEDY
        | {"language": "zh", "task": "translate", "suppress_tokens": [], "suppress_blank": False},
    ),
    (EN, BEAM | {"repetition_penalty": 1.2, "no_repeat_ngram_size": 3}),
    ("audio/long/librivox_sonnet2.mp3", BEAM),  # has a tie of 1e-5 at the edge of the beam
    (
        LONG,
        GREEDY
        | {
            "vad_filter": True,
            "vad_parameters": {"min_silence_duration_ms": 200},
            "multilingual": True,
        },
    ),
    (LONG, {"beam_size": 1, "best_of": 1, "temperature": [0, 0.8], "log_prob_threshold": -0.2}),
    (
        LONG,
        {
            "profile": "batched",
            "beam_size": 2,
            "initial_prompt": "Sonnet",
            "without_timestamps": False,
        },
    ),
    (
        LONG,
        {
            "profile": "batched",
            "beam_size": 1,
            "clip_timestamps": [{"start": 2.5, "end": 9}, {"start": 40, "end": 45}],
        },
    ),
]


@pytest.mark.parametrize(("clip", "options"), CASES, ids=str)
def test_the_reference_does_what_faster_whisper_does(reference, clip, options):
    run = real(shared(clip) if "/" in clip else wb.bundled(clip), replay=False, **options)
    result = reproduce(run, run.recording, reference)
    assert result.mismatch is None
    assert [d for d in result.departures if d.gap > TIE["float32"]] == []
    assert result.score_error < 1e-3
    assert result.attempts == sum(len(window.attempts) for window in run.windows) > 0


@pytest.mark.parametrize("beam_size", [1, 3])
def test_a_run_under_other_rules_than_it_states_is_caught(reference, beam_size):
    run = real(
        wb.bundled("one-talker"), **PLAIN | {"beam_size": beam_size, "no_repeat_ngram_size": 1}
    )
    misstated = replace(run, settings=run.settings.replace(no_repeat_ngram_size=0))
    (departure,) = reproduce(misstated, run.recording, reference).departures
    assert departure.gap > 0.05
    assert run.tokens[departure.step] == departure.engine_token != departure.reference_token
