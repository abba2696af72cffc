"""Runs every remedy's snippet on the real whisper-cli, whisper-server or WhisperX.

    python benchmarks/pasted_fixes.py cli server --vad-model ggml-silero-v6.2.0.bin
    python benchmarks/pasted_fixes.py whisperx

The first needs those two programs on the PATH, and the second the package whisperx. Prints the
table in docs/figures.md, and exits with 1 if a snippet does not give the text that was promised.
"""

import argparse
import contextlib
import json
import logging
import os
import re
import socket
import subprocess
import sys
import tempfile
import time
import types
import warnings
from functools import cache, partial
from pathlib import Path
from unittest import mock

import httpx

import workbench as wb
from tests import pasting
from workbench.audio import RATE, read_audio, wav_bytes
from workbench.backends.faster_whisper.loading import converted_folder
from workbench.backends.setup import Setup
from workbench.checkpoints import open_checkpoint
from workbench.decoding.voice import speech_spans
from workbench.plugins.whisper_cpp.library import model_file

TITLES = {"cli": "whisper-cli", "server": "whisper-server", "whisperx": "WhisperX"}
# No remedy has these, and a fix can still take them from the run that it is compared with.
OTHER_CHANGES = (
    {"clip_timestamps": (2.0, 6.0)},
    {"audio_ctx": 200},
    {"attends_to_padding": False},
    {"initial_prompt": "THE FERRY LEAVES", "carry_initial_prompt": True},
    {"hotwords": "FERRY HARBOUR"},
    {"chunk_length": 5},
    {"no_speech_threshold": 0.01},
)
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


def cpp_names(audio, vad_model):
    """What a snippet for whisper.cpp expects to find."""
    Path("clip.wav").write_bytes(wav_bytes(audio.samples))
    model = model_file(open_checkpoint("tiny"))[0]
    return {"model_path": str(model), "audio_path": "clip.wav", "vad_path": str(vad_model)}


def on_cli(change, audio, vad_model):
    run, written = subprocess.run, Path("written.json")

    def writing_json(words, check):
        run([*words, "-t", "1", "-oj", "-of", written.stem], check=check, **QUIET)

    written.unlink(missing_ok=True)
    with mock.patch("subprocess.run", writing_json):
        exec(change.snippet, cpp_names(audio, vad_model))
    return "".join(line["text"] for line in json.loads(written.read_bytes())["transcription"])


@contextlib.contextmanager
def whisper_server(flags):
    """A fresh one, since a request leaves its random numbers to the next."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    address = ["--host", "127.0.0.1", "--port", str(port)]
    with subprocess.Popen(["whisper-server", "-t", "1", *address, *flags], **QUIET) as server:
        try:
            while server.poll() is None:
                with contextlib.suppress(httpx.TransportError):
                    if httpx.get(f"http://127.0.0.1:{port}/health").is_success:
                        break
                time.sleep(0.5)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.kill()


def on_server(change, audio, vad_model):
    """It is started with the flags that the snippet's comments ask for."""
    names = cpp_names(audio, vad_model)
    asked = re.findall(r"Start (?:the server|an earlier one) with (.*)\.$", change.snippet, re.M)
    flags = [names.get(word, word) for words in asked for word in words.split()]
    with whisper_server(["-m", names["model_path"], *flags]) as url:
        exec(change.snippet, names := names | {"server": url})
    return names["answer"]["text"]


@cache
def whisperx_asr():
    """Only its voice detector needs pyannote, and that is replaced."""
    for part in ("core", "audio", "audio.core.io", "audio.pipelines", "audio.pipelines.utils"):
        sys.modules[f"pyannote.{part}"] = mock.MagicMock()
    import whisperx.asr

    logging.disable(logging.WARNING)  # it would log into the table
    whisperx.asr.load_model = partial(whisperx.asr.load_model, threads=1)
    return whisperx.asr


def on_whisperx(change, audio, vad_model):
    """Silero finds the speech, as in the emulation. WhisperX joins it into chunks."""
    asr, settings = whisperx_asr(), pasting.fixed(change).settings
    voice = dict(settings.vad_parameters) | {"max_speech_duration_s": settings.chunk_length}

    class Detector(asr.Vad):
        preprocess_audio = staticmethod(lambda samples: samples)

        def __call__(self, given):
            spans = speech_spans(given["waveform"], voice)
            return [
                types.SimpleNamespace(start=start / RATE, end=end / RATE, speaker=None)
                for start, end in spans
            ]

    model = str(converted_folder(open_checkpoint("tiny")))
    names = {"model_name": model, "device": "cpu", "audio": audio.samples}
    with mock.patch.object(asr, "Pyannote", lambda *_, vad_onset, **__: Detector(vad_onset)):
        exec(change.snippet, names)
    return "".join(segment["text"] for segment in names["result"]["segments"])


def promised(setup, audio, known):
    """The words that the workbench itself gets with this set-up."""
    if (key := (audio.name, setup.settings)) not in known:
        known[key] = wb.trace(audio, **setup.arguments, replay=False, listen=False).text.split()
    return known[key]


def row(program, vad_model):
    """The row of the table, and whether every snippet gave its text."""
    if program == "whisperx":
        start = Setup.of("faster-whisper", "tiny", program)
    else:
        start = Setup.of("whisper.cpp", "tiny", program, n_threads=1)
    paste = {"cli": on_cli, "server": on_server, "whisperx": on_whisperx}[program]
    known, run, same, changing = {}, 0, 0, 0
    for change in pasting.adjustments(start, [*pasting.remedies(), *OTHER_CHANGES]):
        if change.snippet is None:
            continue
        audio = read_audio(wb.bundled("noise" if pasting.needs_silence(change) else "one-talker"))
        expected = promised(pasting.fixed(change), audio, known)
        text = paste(change, audio, vad_model).split()
        run += 1
        same += text == expected
        changing += text == expected != promised(change.setup, audio, known)
        print(f"{change.name}: {' '.join(text)}", file=sys.stderr)
        if text != expected:
            print(f"  PROMISED: {' '.join(expected)}", file=sys.stderr)
    return f"| {TITLES[program]} | {run} | {same} | {changing} |", same == run


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", nargs="+", choices=TITLES)
    parser.add_argument("--vad-model", type=lambda path: Path(path).resolve())
    given = parser.parse_args()
    if given.vad_model is None and set(given.programs) != {"whisperx"}:
        parser.error("whisper.cpp's voice filter needs --vad-model")
    warnings.simplefilter("ignore")
    print("| program | snippets | give the promised text | of those, other text than before |")
    print("|---|--:|--:|--:|")
    held = []
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)  # a snippet can write a file
        for program in given.programs:
            line, all_same = row(program, given.vad_model)
            print(line, flush=True)
            held.append(all_same)
    return int(not all(held))


if __name__ == "__main__":
    sys.exit(main())
