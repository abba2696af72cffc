"""The loop guard against the other cures, under the rules of TensorRT-LLM's example (emulated).

    python benchmarks/guard.py ../shared --model tiny

It mixes two talkers and noise until it has enough mixes that loop, from clips that are not among
the sources of cases/loops, on which the guard was tuned. Then it runs every cure on those mixes
and on the clean corpus, and prints a table of docs/figures.md.
"""

import argparse
import csv
import itertools
import sys
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from make_data import crosstalk

from workbench.analysis.symptoms.loop import token_loops
from workbench.audio import RATE, Audio, read_audio
from workbench.backends import BACKENDS
from workbench.checkpoints import open_checkpoint
from workbench.decoding.reference import reference_for
from workbench.decoding.transcription import drive
from workbench.standalone.loop_guard import guarded

EXAMPLE = BACKENDS["trtllm"].resolve({}, "example-file")
CURES = {
    "as is": {},
    "beam 2": {"beam_size": 2},
    "beam 5": {"beam_size": 5},
    "repetition penalty 1.1": {"repetition_penalty": 1.1},
    "3-gram ban": {"no_repeat_ngram_size": 3},
    "faster-whisper's ladder": {
        "temperature": [0, 0.2, 0.4, 0.6, 0.8, 1],
        "best_of": 5,
        "compression_ratio_threshold": 2.4,
        "log_prob_threshold": -1,
    },
}


@dataclass
class Clip:
    audio: Audio
    language: str
    text: str


@dataclass
class Result:
    tokens: tuple[int, ...]
    rows: int  # decoder rows computed: one for each live hypothesis at each step
    calls: int  # each runs the encoder again on the real engine


def decode(reference, requests):
    """The answers, and the rows that each would cost by itself."""
    rows = Counter()

    def count(search):
        rows[search.request] += len(search.live)
        return False

    return reference.decode(requests, count), [rows[request] + 1 for request in requests]


def run(reference, jobs):
    """Each job is a clip and some changes to the example's settings."""
    runs = [
        reference.transcription(c.audio, EXAMPLE.replace(language=c.language, **s)) for c, s in jobs
    ]
    rows = Counter()

    def answer(requests):
        answers, costs = decode(reference, requests)
        for request, cost in zip(requests, costs, strict=True):
            rows[id(request.settings)] += cost
        return answers

    drive([run.requests() for run in runs], answer)
    return [
        Result(r.windows[0].attempt.tokens, rows[id(r.settings)], len(r.windows[0].attempts))
        for r in runs
    ]


def run_guarded(reference, clip, plain):
    """The guard itself, around a `generate` that the reference answers."""
    request = next(
        reference.transcription(clip.audio, EXAMPLE.replace(language=clip.language)).requests()
    )
    eot, result = request.vocabulary.layout.eot, Result((), 0, 0)

    def generate(prompts, end_id, max_new_tokens, **sampling):
        tokens, rows = plain.tokens, plain.rows
        if sampling:
            retry = replace(request, settings=request.settings.replace(**sampling))
            (decoded,), (rows,) = decode(reference, [retry])
            tokens = decoded.tokens
        result.rows, result.calls = result.rows + rows, result.calls + 1
        return torch.tensor([[[*prompts[0], *tokens, *[end_id] * (110 - len(tokens))]]])

    row = guarded(generate)([request.prompt], end_id=eot, max_new_tokens=96)[0, 0].tolist()
    result.tokens = tuple(row[len(request.prompt) : row.index(eot)])
    return result


def mix(sources, talkers, seed):
    """`talkers` picks the clips. `seed` picks the levels, the noise and the second's start."""
    random = np.random.default_rng(talkers)
    language = "en" if talkers % 4 == 3 else "zh"
    pool = [clip for clip in sources if clip.language == language]
    order = iter([pool[index] for index in random.permutation(len(pool))])
    main = [next(order)]
    while sum(clip.audio.seconds for clip in main) < 11:
        main.append(next(order))
    first, second = (
        np.concatenate([c.audio.samples for c in t]) for t in (main, itertools.islice(order, 3))
    )
    if seed != talkers:
        random = np.random.default_rng(seed)
        second = np.roll(second, random.integers(RATE // 10, RATE))
    levels = random.choice([0, -3]), random.choice([-10, -20, -30])
    samples = crosstalk(first, second, *levels, seed)[: 30 * RATE]
    return Clip(Audio(samples), language, " ".join(clip.text for clip in main))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds audio/MANIFEST.tsv and cases/loops")
    parser.add_argument("--model", default="tiny")
    parser.add_argument("--loops", type=int, default=40)
    parser.add_argument(
        "--remixes", type=int, default=0, help="more mixes of each pair of talkers that loops"
    )
    given = parser.parse_args()
    reference = reference_for(open_checkpoint(given.model), "cpu")
    vocabulary = reference.checkpoint.vocabulary
    tuned_on = (given.folder / "cases/loops/SOURCES.tsv").read_text().split()
    with (given.folder / "audio/MANIFEST.tsv").open(encoding="utf-8") as stream:
        rows = csv.DictReader(stream, delimiter="\t", quoting=csv.QUOTE_NONE)
        rows = [row for row in rows if row["text"] and row["path"][:3] in ("zh/", "en/")]
    clean = [
        Clip(read_audio(given.folder / "audio" / r["path"]), r["language"], r["text"]) for r in rows
    ]
    held_out = [clip for clip in clean if clip.audio.name not in tuned_on]

    def loops(result):
        return bool(token_loops(result.tokens, vocabulary, len(result.tokens) >= 96))

    results = defaultdict(list)

    def try_cures(group, clip):
        outcomes = dict(
            zip(CURES, run(reference, [(clip, cure) for cure in CURES.values()]), strict=True)
        )
        outcomes["loop guard"] = run_guarded(reference, clip, outcomes["as is"])
        results[group].append((clip, outcomes))

    tried, pairs, fresh, waiting = Counter(), set(), itertools.count(), []
    while len(results["mixes"]) < given.loops:
        seeds = waiting or [(seed, seed) for seed in itertools.islice(fresh, 16)]
        mixes, waiting = [mix(held_out, *pair) for pair in seeds], []
        plains = run(reference, [(clip, {}) for clip in mixes])
        for (talkers, seed), clip, plain in zip(seeds, mixes, plains, strict=True):
            if not loops(plain):
                tried["other"] += 1
                tried["changed"] += run_guarded(reference, clip, plain).tokens != plain.tokens
            elif len(results["mixes"]) < given.loops:
                try_cures("mixes", clip)
                pairs.add(talkers)
                if seed == talkers:
                    waiting += [(seed, 10**6 + 100 * seed + n) for n in range(given.remixes)]
        print(f"{len(results['mixes'])} loops, {tried['other']} others", file=sys.stderr)
    for clip in clean:
        try_cures("clean", clip)

    from workbench.text.scoring import error_counts

    def errors(group, cure):
        counts = [
            error_counts(
                clip.text,
                vocabulary.decode(outcomes[cure].tokens),
                clip.language,
                fold_chinese=True,
            )
            for clip, outcomes in results[group]
        ]
        return f"{100 * sum(c.total for c in counts) / sum(c.length for c in counts):.1f}"

    def total(field, cure):
        return sum(getattr(o[cure], field) for group in results.values() for _, o in group)

    languages = Counter(clip.language for clip, _ in results["mixes"])
    print(
        f"{given.model}: {dict(languages)} looping mixes of {len(pairs)} pairs of talkers "
        f"from {len(held_out)} held-out clips, and "
        f"{len(clean)} clean clips. "
        f"The guard changed {tried['changed']} of {tried['other']} mixes that did not loop.\n"
    )
    print(
        "| cure | loops gone | of those, ended before the cap | errors on mixes, % | clean clips "
        "changed | errors on clean, % | decoder rows | encoder passes |"
    )
    print("|---|--:|--:|--:|--:|--:|--:|--:|")
    for cure in ("as is", "loop guard", *list(CURES)[1:]):
        gone = [o[cure] for _, o in results["mixes"] if not loops(o[cure])]
        changed = sum(o[cure].tokens != o["as is"].tokens for _, o in results["clean"])
        cost = [f"{total(field, cure) / total(field, 'as is'):.2f}×" for field in ("rows", "calls")]
        print(
            f"| {cure} | {len(gone)} of {given.loops} | {sum(len(r.tokens) < 96 for r in gone)} | "
            f"{errors('mixes', cure)} "
            f"| {changed} of {len(clean)} | {errors('clean', cure)} | {' | '.join(cost)} |"
        )


if __name__ == "__main__":
    main()
