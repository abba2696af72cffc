"""How well a text is held against its audio. The tables are in docs/figures.md.

    python benchmarks/listening.py CLIPS --model base [--only true,runs,estimate]

CLIPS holds natural/, audio/ and speech/, each with a MANIFEST.tsv. The truth is the sources' own
texts and times. `true`, `runs`, `words`, `times` and `estimate` are on the natural recordings;
`planted`, `own` and `languages` on joined clips of read speech.
"""

import argparse
import operator
import time
import warnings
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from joined import Clip, clips, joined, some, spelled
from natural import Recording, departures, recordings, untimed, wrong_words
from scipy.optimize import minimize
from scipy.special import expit
from scipy.stats import mannwhitneyu

import workbench as wb
from workbench.analysis.evidence import WordTable, word_table
from workbench.analysis.evidence import estimate as estimating
from workbench.audio import Audio
from workbench.backends.faster_whisper.running import whisper_model
from workbench.checkpoints import open_checkpoint
from workbench.decoding.reference import reference_for
from workbench.listening import listener
from workbench.text.scoring import error_counts
from workbench.text.words import gaps, size, spoken_words

LOSS = {"speech-skipped", "truncated", "loop", "language-mismatch", "no-speech"}
RUNS = [
    {"backend": "trtllm", "max_new_tokens": 224},
    {"backend": "faster-whisper", "emulate": True, "beam_size": 1, "temperature": 0},
    {"backend": "vllm"},
]
FITTED_ON = [("tiny", "tiny"), ("base", "base"), ("base", "tiny")]  # who listens, and who wrote
tally: dict[str, Counter] = defaultdict(Counter)


def count(row: str, hit: object, about: object = "", wanted: bool = True) -> None:
    tally[row].update(hits=int(bool(hit)), of=1)
    if given.verbose and bool(hit) != wanted:
        print(f"  {row}: {about}", flush=True)


def harmful(findings) -> list:
    return [finding for finding in findings if finding.harms_text]


def inspection(run: wb.Trace, audio: Audio, model: str | None = None):
    return wb.inspect(run, audio=audio, model=model or given.model, device="cpu")


def inspected(text: str, audio: Audio) -> list:
    return harmful(inspection(untimed(text), audio))


def natural() -> list[Recording]:
    found = recordings(given.clips)
    return [
        each for each in found if not given.sample or any(n in each.file.stem for n in given.sample)
    ]


def true(random: np.random.Generator) -> None:
    """People's transcripts, as plain text and as subtitles."""
    minutes, accused = Counter(), Counter()
    for recording in natural():
        for form, run in (("text", untimed(recording.text)), ("subtitles", recording.subtitles)):
            if run is None:
                continue
            found = inspection(run, recording.audio)
            minutes[form] += recording.audio.seconds / 60
            accused[form] += len(harmful(found))
            about = recording.file.stem, harmful(found)
            count(f"true {form} with a harmful finding", harmful(found), about, wanted=False)
            if recording.is_clear and form == "text":
                doubted = [f.details["text"] for f in found if f.kind == "unconfirmed"]
                tally["words of clear true texts in an `unconfirmed` remark"].update(
                    hits=len(spoken_words(" ".join(doubted))), of=len(spoken_words(run.text))
                )
            if form == "text":
                blamed = found.estimate.low > 0.1
                count(
                    "true texts said to be over 10 % wrong",
                    blamed,
                    (about[0], found.estimate),
                    False,
                )
                too_weak = found.estimate.listener_too_weak
                count("true texts, listener called too weak", too_weak, about[0], False)
    for form in minutes:
        print(f"| true {form} | {accused[form]} harmful findings | {minutes[form]:.1f} minutes |")


def is_true(finding: wb.Finding, recording: Recording, run: wb.Trace) -> bool | None:
    """Whether the truth has at least half of the fault at that place. None if it cannot tell."""
    if finding.kind.startswith("timestamps"):
        return is_mistimed(finding, recording, run)
    there = [each for each in departures(recording.text, run.text) if each.meets(finding)]
    if finding.kind == "speech-skipped":
        lost = sum(each.lost for each in there)
        return lost >= len(spoken_words(finding.details["heard"])) / 2
    if finding.character is None or not finding.harms_text or finding.kind == "punctuation-lost":
        return None  # only words are compared here
    words = spoken_words(run.text[finding.character : finding.character + finding.length])
    return sum(each.wrong for each in there) >= len(words) / 2


def is_mistimed(finding: wb.Finding, recording: Recording, run: wb.Trace) -> bool | None:
    """Whether a segment of it starts over 2 s outside the true cue that holds its opening words."""
    if recording.subtitles is None or finding.segment is None:
        return None
    for segment in run.segments[finding.segment : finding.last_segment + 1]:
        opening = " ".join(word.key for word in spoken_words(segment.text)[:2])
        cues = [
            cue
            for cue in recording.subtitles.segments
            if opening in " ".join(word.key for word in spoken_words(cue.text))
        ]
        if cues:
            return not any(cue.start - 2 <= segment.start <= cue.end for cue in cues)
    return None


def runs(random: np.random.Generator) -> None:
    """faster-whisper's own runs, with the model that listens."""
    for recording in natural():
        run = recording.run(given.model, given.runs)
        found = inspection(run, recording.audio)
        for finding in harmful(found):
            if (verdict := is_true(finding, recording, run)) is not None:
                about = recording.file.stem, finding
                count("harmful findings on own runs that are true", verdict, about)
        where = "meetings" if recording.is_meeting else "other recordings"
        for each in departures(recording.text, run.text):
            if abs(each.lost) >= 5:
                noticed = any(each.meets(f) for f in found if not f.kind.startswith("timestamps"))
                about = recording.file.stem, each, run.text[max(0, each.start - 30) : each.end + 30]
                count(f"stretches that lose or gain 5 words, noticed: {where}", noticed, about)


def words(random: np.random.Generator) -> None:
    """Five words dropped from clear natural speech, and five of another recording put in."""
    clear = [each for each in natural() if each.is_clear]
    # An "um" is no word.
    texts = {each: list(filter(spoken_words, each.text.split())) for each in clear}
    for recording in clear:
        for _ in range(given.recordings):
            others = [texts[each] for each in clear if each is not recording]
            source = others[random.integers(len(others))]
            tamper("natural", texts[recording], source, "en", recording.audio, random)


def tamper(
    where: str, units: list[str], source: list[str], language: str, audio: Audio, random
) -> None:
    length = 8 if language == "zh" else 5

    def is_at(finding: wb.Finding, at: int) -> bool:
        place = len(spelled(units[:at], language))
        slack = 4 if language == "zh" else 20
        return finding.character - slack <= place <= finding.character + finding.length + slack

    at = int(random.integers(len(units) - length + 1))
    found = inspection(untimed(spelled(units[:at] + units[at + length :], language)), audio)
    hit = any(f.kind == "speech-skipped" and is_at(f, at) for f in found)
    about = units[at : at + length], [f for f in found if f.character is not None and is_at(f, at)]
    count(f"{where}: dropped words found", hit, about)

    first, at = int(random.integers(len(source) - length + 1)), int(random.integers(len(units) + 1))
    extra = source[first : first + length]
    found = inspection(untimed(spelled(units[:at] + extra + units[at:], language)), audio)
    hit = any(f.kind == "invented" and is_at(f, at) for f in found)
    about = extra, [f for f in found if f.character is not None and is_at(f, at)]
    count(f"{where}: planted words found", hit, about)


def times(random: np.random.Generator) -> None:
    """True subtitles as they are, leading and lingering, shifted, and stretched."""
    for recording in natural():
        if (subtitles := recording.subtitles) is None:
            continue

        def drifts(
            scale=1.0, offset=0.0, lead=0.0, recording=recording, subtitles=subtitles
        ) -> list:
            segments = tuple(
                replace(s, start=s.start * scale + offset - lead, end=s.end * scale + offset + lead)
                for s in subtitles.segments
            )
            found = inspection(replace(subtitles, segments=segments), recording.audio)
            return [f.details for f in found if f.kind == "timestamps-drift"]

        for lead in (0.0, 1.0, 2.0):
            found = drifts(lead=lead)
            about = recording.file.stem, lead, found
            count("subtitles that lead and linger by 0, 1 or 2 s, accused", found, about, False)
        for offset in (-2.0, 2.0, -5.0, 12.0):
            found = drifts(offset=offset)
            hit = len(found) == 1 and abs(found[0]["offset"] - offset) <= 0.5
            about = recording.file.stem, offset, found
            count("shifted subtitles: one finding, with the offset within 0.5 s", hit, about)
        end = subtitles.segments[-1].end
        for scale in (0.96, 1.04) if end >= 60 else ():
            found = drifts(scale=scale)
            hit = len(found) == 1 and abs(found[0]["scale"] - scale) <= 0.015
            about = recording.file.stem, scale, found
            count("stretched by 4 %: one finding, with the scale within 1.5 points", hit, about)


def estimate(random: np.random.Generator) -> None:
    """Fits on runs of tiny and base, and tests on each source with that source left out."""
    pairs = dict.fromkeys([*FITTED_ON, ("tiny", "base"), (given.model, given.model)])
    samples = [sample(recording, *pair) for pair in pairs for recording in natural()]
    print("Fitted on all:", *fitted(samples), sep="\n  ")
    doubts, labels, misses = defaultdict(list), defaultdict(list), defaultdict(list)
    group = operator.attrgetter(f"recording.{given.leave_out}")
    for left_out in set(map(group, samples)):
        others = [each for each in samples if group(each) != left_out]
        fit = None if given.as_shipped else fitted(others)
        for each in (each for each in samples if group(each) == left_out):
            own, found = each.predicted(*fit) if fit else (each.table.doubts, each.table.estimate)
            pair = f"{each.listener} hears {each.writer}"
            doubts[pair] += own.tolist()
            labels[pair] += each.wrong.tolist()
            misses[pair].append(abs(found.rate - each.rate))
            about = each.recording.file.stem, round(each.rate, 2), found
            where = "meetings" if each.recording.is_meeting else "other recordings"
            count(f"{pair}: estimate within 10 points, {where}", misses[pair][-1] <= 0.1, about)
            holds = found.low <= each.rate <= found.high
            count(f"{pair}: range holds the truth, {where}", holds, about)
            count(f"{pair}: listener called too weak", found.listener_too_weak, about, False)
    for pair in doubts:
        scores, wrong = np.array(doubts[pair]), np.array(labels[pair])
        area = mannwhitneyu(scores[wrong], scores[~wrong]).statistic / wrong.sum() / (~wrong).sum()
        print(f"| {pair}: AUROC | {area:.3f} | {len(wrong)} words, {wrong.sum()} wrong |")
        print(f"| {pair}: median miss | {100 * np.median(misses[pair]):.1f} points |")


@dataclass
class Sample:
    """One model's text of a recording, as another or the same one hears it."""

    recording: Recording
    listener: str
    writer: str
    table: WordTable
    columns: dict[str, np.ndarray]
    wrong: np.ndarray  # for each word, by people's text
    rate: float

    def predicted(self, weights: dict, hidden: float, reach=(0.0, 0.0)):
        table, shown = self.table, list(self.table.wrong_written)
        doubts = estimating.doubts(self.columns, weights)
        doubts[shown] = 1.0
        counts = np.delete(doubts, shown), len(shown), table.unwritten, len(table.wrong_heard)
        return doubts, estimating.estimated(*counts, table.listener_too_weak, hidden, reach)


def sample(recording: Recording, listener: str, writer: str) -> Sample:
    run = recording.run(writer, given.runs)
    table = word_table(inspection(run, recording.audio, listener).run)
    columns = estimating.features(table, table.is_agreed)
    wrong = np.array(wrong_words(recording.text, run.text, recording.language))
    return Sample(
        recording, listener, writer, table, columns, wrong, recording.error_rate(run.text)
    )


def fitted(samples: list[Sample]) -> tuple:
    """`DOUBT_WEIGHTS`, `HIDDEN_ERRORS` and `RATE_REACH`."""
    samples = [each for each in samples if (each.listener, each.writer) in FITTED_ON]
    rows = np.concatenate([np.column_stack(list(each.columns.values())) for each in samples])
    wrong = np.concatenate([each.wrong for each in samples])

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        odds = rows @ weights
        value = np.logaddexp(0, odds).sum() - odds[wrong].sum() + 0.1 * weights @ weights
        return value, rows.T @ (expit(odds) - wrong) + 0.2 * weights

    best = minimize(loss, np.zeros(rows.shape[1]), jac=True).x
    weights = dict(zip(samples[0].columns, best.round(2).tolist(), strict=True))
    truth = np.array([each.rate for each in samples])

    def rates(hidden: float) -> np.ndarray:
        return np.array([each.predicted(weights, hidden)[1].rate for each in samples])

    hidden = min(np.arange(10, 31) / 10, key=lambda value: np.abs(rates(value) - truth).sum())
    said = [len(s.wrong) - len(s.table.wrong_written) + s.table.unwritten for s in samples]
    units = list(map(estimating.uncertainty, rates(hidden), said))
    below, above = np.quantile((truth - rates(hidden)) / units, [0.05, 0.95]).round(2).tolist()
    return weights, float(hidden), (-below, above)


def planted(random: np.random.Generator) -> None:
    """True texts: untouched, with words dropped, and with words of another clip put in."""
    pools = clips(given.clips, given.part)
    for language, pool in pools.items():
        for _ in range(given.recordings):
            parts = some(pool, random, random.uniform(15, 45))
            audio, _ = joined(parts, random)
            units = [unit for clip in parts for unit in clip.units]
            found = inspected(spelled(units, language), audio)
            count("read: true texts with a harmful finding", found, found, wanted=False)
            others = [c for c in pool if c not in parts and len(c.units) >= 8] or pools["en"][:1]
            for _ in range(2):
                source = others[random.integers(len(others))].units
                tamper("read", units, source, language, audio, random)


def longest_loss(truth: str, text: str) -> float:
    """In words, net of what stands in their place."""
    said, written = spoken_words(truth), spoken_words(text)
    found = gaps([w.key for w in said], [w.key for w in written])
    per_word = size(said) / len(said) if truth.isascii() or " " in truth else 1
    return (
        max(
            (size(said[a.start : a.stop]) - size(written[b.start : b.stop]) for a, b in found),
            default=0,
        )
        / per_word
    )


def own(random: np.random.Generator) -> None:
    """The model's own runs on dense recordings at mixed levels."""
    for language, pool in clips(given.clips, given.part).items():
        for _ in range(given.recordings):
            parts = some(pool, random)
            audio, _ = joined(parts, random, 36)
            truth = spelled([unit for clip in parts for unit in clip.units], language)
            for options in RUNS:
                run = wb.trace(audio, model=given.model, language=language, **options)
                lost, errors = (
                    longest_loss(truth, run.text),
                    error_counts(truth, run.text, language, fold_chinese=True),
                )
                for way, found in (
                    ("screen", wb.inspect(run)),
                    ("audio", wb.inspect(run, audio=audio)),
                ):
                    found = harmful(found)
                    if lost >= 4.9:
                        count(
                            f"own runs that lose 5 words, found ({way})",
                            LOSS & {f.kind for f in found},
                            (truth, run.text),
                        )
                    elif lost < 3 and errors.rate < 0.25 and errors.insertions < 4:
                        count(
                            f"good own runs with a harmful finding ({way})",
                            found,
                            (found, truth),
                            wanted=False,
                        )


def languages(random: np.random.Generator) -> None:
    for language, pool in clips(given.clips, given.part).items():
        for clip in pool[: given.recordings]:
            wrong = str(
                random.choice([code for code in ("en", "zh", "de", "es", "fr") if code != language])
            )
            faults = [{"language": wrong}, {"language": language, "task": "translate"}]
            for options in faults[: 1 + (language != "en")]:
                run = wb.trace(clip.audio, backend="trtllm", model=given.model, **options)
                if error_counts(clip.text, run.text, language, fold_chinese=True).rate < 0.5:
                    continue  # it wrote the spoken language all the same
                bare = inspected(run.text, clip.audio)
                for way, found in (
                    ("screen", wb.inspect(run)),
                    ("audio", wb.inspect(run, audio=clip.audio)),
                    ("the text alone, with its audio", bare),
                ):
                    count(
                        f"wrong language or task, found ({way})",
                        "language-mismatch" in {f.kind for f in harmful(found)},
                        (language, options, run.text[:80], found),
                    )


def speed(random: np.random.Generator) -> None:
    """CPU time against plain greedy faster-whisper, from cold caches."""
    checkpoint = open_checkpoint(given.model)
    engine = whisper_model(checkpoint, "cpu", "float32", 1)
    seconds = defaultdict(Counter)
    inspected("Once, to load everything.", natural()[0].audio.samples[:48000])
    for recording in natural():
        start = time.process_time()
        segments, _ = engine.transcribe(
            recording.audio.samples, language=recording.language, beam_size=1, temperature=0
        )
        text = "".join(segment.text for segment in segments)
        own = seconds[
            "clear speech" if recording.is_clear else "meetings, calls and old recordings"
        ]
        own.update(plain=time.process_time() - start, audio=recording.audio.seconds)
        own.update(inspect=cost_of_inspecting(text, recording.audio)[0])
    for kind, own in seconds.items():
        print(
            f"| {kind} | {own['inspect'] / own['plain']:.2f}× | {own['audio'] / 60:.1f} minutes |"
        )


def cost_of_inspecting(text: str, audio: Audio) -> tuple[float, list]:
    reference_for(open_checkpoint(given.model), "cpu").forget()
    listener._listeners.clear()
    start = time.process_time()
    found = inspected(text, audio)
    return time.process_time() - start, found


def length(random: np.random.Generator) -> None:
    """Time and memory for long recordings of read speech."""
    pool: list[Clip] = clips(given.clips, given.part)["en"]
    inspected(pool[0].text, pool[0].audio)
    for minutes in given.minutes:
        parts = []
        while sum(clip.audio.seconds + 0.35 for clip in parts) < 60 * minutes:
            parts += [pool[index] for index in random.permutation(len(pool))]
        audio, _ = joined(parts, random, 12)
        reset_peak()
        before = memory("VmRSS")
        cost, found = cost_of_inspecting(" ".join(clip.text for clip in parts), audio)
        print(
            f"| {audio.seconds / 60:.0f} minutes | {60 * cost / audio.seconds:.2f} s a minute "
            f"| +{memory('VmHWM') - before} MB | {len(found)} findings |",
            flush=True,
        )


def reset_peak() -> None:
    Path("/proc/self/clear_refs").write_text("5")


def memory(name: str) -> int:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) >> 10 for line in lines if line.startswith(name))


PARTS = (true, runs, words, times, estimate, planted, own, languages, speed, length)
parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("clips", type=Path)
parser.add_argument("--model", default="tiny")
parser.add_argument("--only", default=",".join(part.__name__ for part in PARTS))
parser.add_argument("--sample", nargs="*", help="only natural recordings with these in their names")
parser.add_argument("--runs", type=Path, default=Path("runs"), help="keeps faster-whisper's texts")
parser.add_argument("--leave-out", default="source", choices=("source", "file"), help="in a fit")
parser.add_argument("--as-shipped", action="store_true", help="test the estimate with no refitting")
parser.add_argument(
    "--part", default="held-out", choices=("tuning", "held-out"), help="of the clips"
)
parser.add_argument(
    "--recordings", type=int, default=5, help="for each language, or each recording"
)
parser.add_argument("--minutes", type=float, nargs="*", default=[6, 60])
parser.add_argument("--verbose", action="store_true", help="print each miss")
given = parser.parse_args()
warnings.simplefilter("ignore")
for part in PARTS:
    if part.__name__ in given.only.split(","):
        part(np.random.default_rng(0))
for row, counts in sorted(tally.items()):
    print(f"| {row} | {counts['hits']} of {counts['of']} | {counts['hits'] / counts['of']:.0%} |")
