"""Makes the clips in data/ from synthetic speech and noise.

    pip install piper-tts
    python benchmarks/make_data.py

The voices are Piper's en_US-ljspeech-medium and en_US-john-medium, both trained on
public-domain recordings. The sentences were written for this project.
"""

import csv
from functools import cache
from pathlib import Path

import numpy as np
import soundfile

from workbench.audio import RATE, read_audio

FOLDER = Path(__file__).parents[1] / "data"
SENTENCES = (
    "The ferry leaves the harbour at seven, and it never waits for anyone.",
    "We moved the meeting to the small room on the second floor.",
    "My neighbour grows tomatoes on the roof of her garage.",
    "Could you check whether the microphone is still switched on?",
    "The northern road was closed for most of the winter.",
    "He paid for the tickets and then left them on the counter.",
    "A good map shows the rivers as well as the towns.",
    "They repaired the clock in the station hall last spring.",
    "I think the second recording sounds better than the first one.",
    "The bakery on the corner sells out of bread before noon.",
    "Nobody expected the rain to last for three whole days.",
    "She wrote the address on the back of an old envelope.",
    "Our train stopped in the middle of a field for an hour.",
    "The library keeps its oldest books in the basement.",
    "Please send the report to the rest of the team by Friday.",
    "The children built a bridge out of paper and string.",
)


@cache
def speak(voice: str, text: str) -> np.ndarray:
    from huggingface_hub import hf_hub_download
    from piper import PiperVoice, SynthesisConfig

    stem = f"en/en_US/{voice}/medium/en_US-{voice}-medium.onnx"
    model, config = (hf_hub_download("rhasspy/piper-voices", stem + end) for end in ("", ".json"))
    repeatable = SynthesisConfig(noise_scale=0, noise_w_scale=0)
    chunks = list(PiperVoice.load(model, config).synthesize(text, repeatable))
    samples = np.concatenate([chunk.audio_float_array for chunk in chunks])
    return read_audio((samples, chunks[0].sample_rate)).samples


def talk(voice: str, sentences: tuple[int, ...]) -> np.ndarray:
    return np.concatenate([speak(voice, SENTENCES[index]) for index in sentences])


def crosstalk(main: np.ndarray, second: np.ndarray, second_db: float, noise_db: float, seed: int):
    """One talker over another and white noise, at levels relative to the first."""
    noise = np.random.default_rng(seed).standard_normal(len(main))
    mixed = main.astype(np.float64)
    for layer, level in ((np.resize(second, len(main)), second_db), (noise, noise_db)):
        mixed += layer * main.std() / layer.std() * 10 ** (level / 20)
    return (0.9 * mixed / np.abs(mixed).max()).astype(np.float32)


def clips() -> dict[str, tuple[np.ndarray, str]]:
    def text(sentences: tuple[int, ...]) -> str:
        return " ".join(SENTENCES[index] for index in sentences)

    # One of the few mixes that make tiny loop under small noise as well: about 1 in 300 does.
    main, second = (11, 10, 3, 15), (7, 5, 1, 8)
    two_talkers = crosstalk(talk("john", main), talk("ljspeech", second), -1, -10, seed=50)
    repeats = "No, no, no. It was very, very, very cold. Thank you, thank you."
    return {
        "two-talkers": (two_talkers, text(main)),
        "one-talker": (0.9 * talk("ljspeech", (0, 1)), text((0, 1))),
        "real-repeats": (0.9 * speak("john", repeats), repeats),
        "noise": (0.05 * np.random.default_rng(0).standard_normal(4 * RATE), ""),
    }


if __name__ == "__main__":
    with (FOLDER / "MANIFEST.tsv").open("w", encoding="utf-8", newline="") as stream:
        manifest = csv.writer(stream, delimiter="\t", lineterminator="\n")
        manifest.writerow(["path", "language", "text"])
        for name, (samples, text) in clips().items():
            soundfile.write(FOLDER / f"{name}.flac", samples, RATE, "PCM_16")
            manifest.writerow([f"{name}.flac", "en", text])
