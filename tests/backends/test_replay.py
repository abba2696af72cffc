import json

import numpy as np
import pytest

import workbench as wb
from tests.material import emulated, kinds, real, transcript
from workbench.audio import read_audio

TRTLLM = {"backend": "trtllm", "model": "tiny"}


def test_ids_get_the_numbers_of_the_run_that_made_them(looping):
    run = wb.replay(wb.bundled("two-talkers"), looping.tokens, **TRTLLM)
    ours, theirs = (trace.windows[0].attempt for trace in (run, looping))
    assert (run.evidence, ours.tokens, ours.stop) == ("replayed", theirs.tokens, "cap")
    np.testing.assert_allclose(ours.steps.after.logprob, theirs.steps.after.logprob, atol=1e-4)
    assert "loop" in kinds(run) and "re-tokenised" not in " ".join(run.notes)


def test_a_runners_row_of_ids_loses_its_prompt_and_padding(clean):
    row = np.array([[[*clean.windows[0].prompt, *clean.tokens, *[50257] * 9]]])
    assert wb.replay(wb.bundled("one-talker"), row, **TRTLLM).tokens == clean.tokens
    with pytest.raises(wb.InputError, match=r"begin with the prompt .*<\|en\|>.* build .*<\|zh\|>"):
        wb.replay(wb.bundled("one-talker"), row, **TRTLLM, language="zh")


def test_text_regains_its_leading_space_and_says_that_it_was_retokenised(clean):
    run = wb.replay(wb.bundled("one-talker"), transcript(clean.text), **TRTLLM)
    assert run.tokens == clean.tokens and run.evidence == "replayed"
    assert any("re-tokenised" in note for note in run.notes)


def test_text_that_the_model_would_never_write_is_kept_whole_and_scores_badly():
    text = "Purple <b>monkeys</b> 欸 dishwasher. " * 12
    run = wb.replay(wb.bundled("one-talker"), text, **TRTLLM)
    assert run.text == text.strip()
    assert run.windows[0].attempt.steps.after.logprob[0] < -5
    assert any("where these settings allow 96" in note for note in run.notes)


def test_a_long_transcript_regains_its_windows_and_timestamps(tmp_path):
    clips = [read_audio(wb.bundled(name)).samples for name in ("one-talker", "real-repeats")]
    audio = np.concatenate([*clips, np.zeros(16_000 * 12, np.float32), *clips])
    options = {"language": "en", "beam_size": 1, "temperature": 0}
    made = real(audio, replay=False, **options)
    assert len(made.windows) > 1
    for output in (made.text, made.tokens, written(tmp_path, made.text, made.tokens)):
        run = wb.replay(audio, output, backend="faster-whisper", model="tiny", **options)
        assert run.text == made.text
        assert [w.start for w in run.windows] == [w.start for w in made.windows]


def written(folder, text, ids):
    (folder / "a.json").write_text(json.dumps({"segments": [{"text": text, "tokens": ids}]}))
    return folder / "a.json"


def test_a_transcripts_own_ids_are_replayed_if_they_spell_its_text(reference, tmp_path):
    vocabulary = reference.checkpoint.vocabulary
    odd = [token for piece in (" The", " f", "er", "ry") for token in vocabulary.encode(piece)]
    assert odd != vocabulary.encode(" The ferry")
    clip, stamp = wb.bundled("one-talker"), vocabulary.layout.first_timestamp
    run = wb.replay(clip, written(tmp_path, "The ferry", odd), **TRTLLM)
    assert run.tokens == odd and "re-tokenised" not in " ".join(run.notes)
    timed = [stamp + 7, *odd, stamp + 61]
    options = {"backend": "faster-whisper", "model": "tiny", "language": "en"}
    assert wb.replay(clip, written(tmp_path, "The ferry", timed), **options).tokens == timed
    run = wb.replay(clip, written(tmp_path, "The boat", odd), **TRTLLM)
    assert run.text == "The boat" and "do not spell its text" in " ".join(run.notes)


def test_an_empty_output_is_one_step_of_end_of_text():
    run = wb.replay(wb.bundled("noise"), "", **TRTLLM)
    assert (run.text, run.windows[0].attempt.steps.after.logprob.shape) == ("", (1,))


def test_a_wrong_vocabulary_is_replayed_under_its_own_prompt():
    made = emulated(wb.bundled("one-talker"), vocabulary="large-v3")
    run = wb.replay(wb.bundled("one-talker"), made.text, **TRTLLM, vocabulary="large-v3")
    assert (run.text, run.windows[0].prompt) == (made.text, made.windows[0].prompt)


@pytest.mark.parametrize(
    ("output", "message"),
    [
        ([1, 99_999], "id 99999"),
        ([[1], [2]], "one list"),
        (None, "must be text"),
        ("a " * 600, "fit"),
    ],
)
def test_an_output_that_cannot_be_replayed_is_refused(output, message):
    with pytest.raises(wb.InputError, match=message):
        wb.replay(wb.bundled("noise"), output, **TRTLLM)
