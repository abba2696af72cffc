"""Holds the emulation of vLLM against a live server, token for token, on a folder of clips.

    python benchmarks/vllm_fidelity.py ../shared/audio http://localhost:8000 --profile 0.32

The server runs whisper-tiny in float32, with the processor of standalone/timestamp_rules.py.
Prints the table in docs/figures.md, and exits with 1 on any difference.
"""

import argparse
import csv
import sys
import warnings
from pathlib import Path

import httpx

import workbench as wb
from workbench.audio import read_audio, wav_bytes

TIMED = {"without_timestamps": False}
CASES = {
    "json": {},
    "verbose_json": TIMED,
    "verbose_json, timestamp rules": TIMED | {"timestamp_rules": True},
    "verbose_json, timestamp rules, suppression": TIMED
    | {"timestamp_rules": True, "suppress_tokens": [-1]},
    "json, language detected": {"language": None},
    "json, repetition penalty 1.3": {"repetition_penalty": 1.3},
    "json, presence and frequency penalty 0.5": {"presence_penalty": 0.5, "frequency_penalty": 0.5},
    "json, a prompt, 40 tokens": {"initial_prompt": "Hello there.", "max_new_tokens": 40},
    "json, 2 beams, 24 tokens": {"beam_size": 2, "max_new_tokens": 24},
}


def agree(served, emulated):
    """All that the server shows: the text, the times, and under verbose_json the ids."""
    same = served.segments == emulated.segments and served.language == emulated.language
    if served.settings.without_timestamps:
        return same
    pairs = zip(served.kept(), emulated.kept(), strict=True)
    return same and all(b.tokens[: len(a.tokens)] == a.tokens for (*_, a), (*_, b) in pairs)


def whole_file(server, audio, options, timed):
    """The server does the cutting here, so this checks the emulated cuts and offsets."""
    fields = {"language": "en", "response_format": "verbose_json" if timed else "json"}
    answer = httpx.post(
        f"{server}/v1/audio/transcriptions",
        data=fields | {"vllm_xargs": '{"timestamp_rules": 0}'},
        files={"file": ("clip.wav", wav_bytes(audio.samples))},
        timeout=600,
    ).json()
    emulated = wb.trace(audio, **options, language="en", without_timestamps=not timed)
    if not timed:
        return answer["text"].split() == emulated.text.split()
    theirs = [(round(s["start"], 2), round(s["end"], 2), s["text"]) for s in answer["segments"]]
    return theirs == [(s.start, s.end, s.text) for s in emulated.segments]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("server")
    parser.add_argument("--profile", default="0.35")
    parser.add_argument("--every", type=int, default=1, help="use every Nth clip")
    parser.add_argument("--cases", type=int, nargs="*", default=range(len(CASES)), help="by row")
    given = parser.parse_args()
    with (given.folder / "MANIFEST.tsv").open(encoding="utf-8") as stream:
        rows = list(csv.DictReader(stream, delimiter="\t", quoting=csv.QUOTE_NONE))
    clips = [row for row in rows if row["path"].startswith(("en/", "zh/"))][:: given.every]
    common = {"backend": "vllm", "model": "tiny", "profile": given.profile, "device": "cpu"}
    warnings.filterwarnings("ignore", "vLLM .* garbles")
    failed = False
    print("| request | identical | tokens |\n|---|---|---|")
    for name, case in (list(CASES.items())[row] for row in given.cases):
        same = tokens = 0
        for row in clips:
            audio = read_audio(given.folder / row["path"])
            options = common | {"language": row["language"]} | case
            served = wb.trace(audio, **options, server=given.server, replay=False)
            emulated = wb.trace(audio, **options)
            tokens += len(served.tokens)
            same += (agreed := agree(served, emulated))
            if not agreed:
                print(row["path"], served.segments, emulated.segments, sep="\n", file=sys.stderr)
        failed |= same < len(clips)
        print(f"| {name} | {same} of {len(clips)} | {tokens} |", flush=True)
    long = [read_audio(given.folder / r["path"]) for r in rows if r["path"].startswith("long/")]
    for timed, name in enumerate(("json", "verbose_json")):
        results = [whole_file(given.server, audio, common, timed) for audio in long]
        failed |= not all(results)
        print(f"| {name}, a long file that the server cuts | {sum(results)} of {len(long)} | |")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
