"""Servers with OpenAI's API that are not vLLM, and what holds for any server."""

import email.utils
import shutil
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

import workbench as wb
from tests.material import emulated, kinds
from tests.plugins.vllm.stand_in import OTHERS, serving
from tests.plugins.vllm.test_server import CLIP, HELLO, served
from workbench.checkpoints import open_checkpoint
from workbench.cli import main
from workbench.plugins.vllm import client, protocol
from workbench.plugins.vllm.server import Server

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.fixture(scope="module")
def plain():
    return emulated(CLIP, backend="vllm", language="en")


@pytest.mark.parametrize("kind", OTHERS)
def test_a_stripped_or_wrapped_text_is_replayed_as_the_tokens_that_the_model_wrote(kind, plain):
    with serving(kind=kind) as server:
        run = served(server)
    assert (run.tokens, run.text, run.profile) == (plain.tokens, plain.text, "openai-compatible")
    assert server.asked[0].keys() == {
        "file",
        "model",
        "language",
        "response_format",
        "temperature",
        "key",
    }


@pytest.mark.parametrize("kind", ["speaches", "localai"])
def test_times_are_kept_in_the_segments_and_never_scored_as_tokens(kind, tmp_path):
    with serving(kind=kind) as server:
        run = wb.load(served(server, without_timestamps=False).save(tmp_path / "a.trace"))
    assert run.segments[-1].end > 6 and "7. And it never" in run.text
    assert run.segments[0].start == pytest.approx(0.51 if kind == "speaches" else 0, abs=0.011)
    assert max(run.tokens) < 50257 and run.windows[0].attempt.steps.after.logprob.min() > -4
    assert kinds(run) == []


def test_what_only_vllm_reads_is_neither_sent_nor_recorded():
    own = {"repetition_penalty": 1.3, "max_new_tokens": 5, "seed": 3, "suppress_tokens": (-1,)}
    with serving(kind="openai") as server, pytest.warns(match="no field for repetition_penalty"):
        run = served(server, **own, initial_prompt="Hi", replay=False)
    assert all(getattr(run.settings, name) != value for name, value in own.items())
    assert server.asked[0]["prompt"] == "Hi" and run.settings.initial_prompt == "Hi"


def test_a_vllm_that_hides_behind_a_proxy_can_be_named():
    with serving(kind="speaches", faults=lambda n: HELLO) as server:
        run = served(server, is_vllm=True, repetition_penalty=1.3, replay=False)
    assert server.asked[0]["repetition_penalty"] == "1.3" and run.profile == "0.35"


def test_a_translation_is_sent_without_a_language_or_its_missing_route_is_named():
    with serving(kind="openai") as server:
        assert served(server, task="translate", replay=False).text
    with serving(kind="localai") as server, pytest.raises(wb.EngineError, match="for translations"):
        served(server, task="translate")


words = st.lists(
    st.text("abé7¿", min_size=1).filter(lambda w: w.strip("¿")), min_size=1, max_size=5
)


@given(st.lists(words.map(" ".join), min_size=1, max_size=4))
def test_each_servers_way_to_join_segments_gives_back_what_whisper_wrote(texts):
    written = "".join(f" {text}" for text in texts)
    for sent in (written, written.strip(), "".join(f" {text}\n" for text in texts)):
        assert protocol.as_written({"text": sent})["text"] == written
    stripped = protocol.as_written({"segments": [{"text": text} for text in texts]})
    assert "".join(segment["text"] for segment in stripped["segments"]) == written


def test_a_script_without_spaces_gets_none():
    assert protocol.as_written({"text": "你好\n「世界」\n"})["text"] == "你好「世界」"


@pytest.mark.parametrize(
    ("listed", "chosen"),
    [
        ([{"id": "llama-3"}, {"id": "openai/whisper-small"}], "openai/whisper-small"),
        ([{"id": "whisper-1"}, {"id": "acme/tuned"}], "acme/tuned"),
        ([{"id": "llama-3"}, {"id": "asr", "root": "/models/tuned"}], "asr"),
        ([{"id": "asr"}], "asr"),
        ([{"id": "llama-3"}, {"id": "kokoro"}], None),
    ],
)
def test_a_fine_tuned_folder_is_matched_to_a_served_whisper(tmp_path, listed, chosen):
    tuned = shutil.copytree(open_checkpoint("tiny").folder, tmp_path / "tuned")
    with serving(faults=lambda n: HELLO) as server:
        server.pages["/v1/models"] = {"data": listed}
        if chosen is None:
            with pytest.raises(wb.InputError, match="served_model: 'llama-3', 'kokoro'"):
                served(server, model=tuned)
        else:
            served(server, model=tuned, replay=False)
    assert [asked["model"] for asked in server.asked] == [chosen] * bool(chosen)


def test_retry_after_may_be_a_fraction_or_a_date():
    soon = email.utils.formatdate(time.time() + 20, usegmt=True)
    assert client._retry_after("1.5") == 1.5 and 15 < client._retry_after(soon) <= 20
    assert client._retry_after("soon") is client._retry_after("") is None


def test_ctrl_c_keeps_the_windows_that_are_done(tmp_path, capsys, monkeypatch):
    def decode(self, request, samples, answer=Server.decode):
        if request.window:
            raise KeyboardInterrupt
        return answer(self, request, samples)

    monkeypatch.setattr(Server, "decode", decode)
    with serving() as server:
        flags = ["--backend", "vllm", "--model", "tiny", "--language", "en", "--server", server.url]
        flags += ["--set", "chunk_length=5", "--out", str(tmp_path / "a.trace")]
        assert main(["trace", str(CLIP), *flags]) == 130
    assert "clip_timestamps=" in capsys.readouterr().err
    partial = wb.load(tmp_path / "a.trace")
    assert "leaves the harbo" in partial.text and "interrupted" in partial.notes[-1]


def test_whisper_server_is_asked_to_detect_the_language_since_it_would_echo_english():
    answer = {"text": " Hallo", "language": "english", "detected_language": "german"}
    with serving(kind="whisper.cpp", faults=lambda number: (200, answer)) as server:
        run = served(server, language=None, replay=False)
    assert [asked["language"] for asked in server.asked] == ["auto", "de"] and run.language == "de"
