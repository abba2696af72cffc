"""Natural recordings with people's transcripts, and where another text departs from those."""

import csv
import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import workbench as wb
from workbench.audio import Audio, read_audio
from workbench.backends.faster_whisper.running import whisper_model
from workbench.checkpoints import open_checkpoint
from workbench.text.scoring import error_counts
from workbench.text.words import gaps, grouped, spoken_words
from workbench.traces import Segment, as_trace

CLEAR = ("podcast", "broadcast", "archive speech", "public speech", "spontaneous monologue")


@dataclass(eq=False)
class Recording:
    file: Path
    language: str
    kind: str
    text: str

    @cached_property
    def audio(self) -> Audio:
        return read_audio(self.file)

    @property
    def source(self) -> str:
        """Recordings of one source are left out together."""
        if self.is_meeting:
            return "meetings"
        return "songs" if "song" in self.file.stem else self.file.stem.split("_")[1]

    @property
    def is_meeting(self) -> bool:
        return self.kind.startswith("meeting")

    @property
    def is_clear(self) -> bool:
        return self.kind.startswith(CLEAR)

    @property
    def subtitles(self) -> wb.Trace | None:
        file = self.file.with_suffix(".srt")
        return as_trace(file) if file.exists() else None

    def run(self, model: str, folder: Path) -> wb.Trace:
        """What faster-whisper writes with its defaults, in int8. It is kept in `folder`."""
        file = folder / f"{self.file.stem}.{model}.json"
        if not file.exists():
            engine = whisper_model(open_checkpoint(model), "cpu", "int8")
            written, _ = engine.transcribe(self.audio.samples, language=self.language)
            segments = [{"start": s.start, "end": s.end, "text": s.text} for s in written]
            folder.mkdir(parents=True, exist_ok=True)
            file.write_text(json.dumps({"language": self.language, "segments": segments}))
        return as_trace(file)

    def error_rate(self, text: str) -> float:
        return min(1.0, error_counts(self.text, text, self.language).rate)


def recordings(shared: Path) -> list[Recording]:
    found = []
    for row in _manifest(shared / "natural"):
        file = shared / "natural" / row["path"]
        text = file.with_suffix(".txt").read_text(encoding="utf-8")
        found.append(Recording(file, row["language"], row["kind"], text.replace("_", " ")))
    for row in _manifest(shared / "speech"):
        if row["path"].startswith("meetings/"):
            text = row["text"].replace("_", " ")
            found.append(Recording(shared / "speech" / row["path"], "en", "meeting", text))
    return found


def _manifest(folder: Path) -> list[dict[str, str]]:
    if not folder.exists():
        return []
    with (folder / "MANIFEST.tsv").open(encoding="utf-8") as stream:
        return list(csv.DictReader(stream, delimiter="\t", quoting=csv.QUOTE_NONE))


def untimed(text: str) -> wb.Trace:
    return wb.Trace((Segment(None, None, text),))


@dataclass(frozen=True)
class Departure:
    """Some characters of a text, and by how many words the truth has more there."""

    start: int
    end: int
    lost: int
    wrong: int  # of the text's words

    def meets(self, finding: wb.Finding, slack: int = 15) -> bool:
        first = finding.character
        if first is None:
            return False
        return first - slack <= self.end and self.start <= first + (finding.length or 0) + slack


def departures(truth: str, text: str) -> list[Departure]:
    said, written = spoken_words(truth), spoken_words(text)
    differences = gaps([word.key for word in written], [word.key for word in said])
    found = []
    for ours, theirs in grouped(differences, written, 1.3):
        before = written[ours.start - 1].end if ours.start else 0
        start, end = (written[ours[0]].start, written[ours[-1]].end) if ours else (before, before)
        found.append(Departure(start, end, len(theirs) - len(ours), len(ours)))
    return found


def wrong_words(truth: str, text: str, language: str) -> list[bool]:
    """For each spoken word of `text`. One that is only spelled another way is right."""
    said, written = spoken_words(truth), spoken_words(text)
    wrong = [False] * len(written)
    for ours, theirs in gaps([word.key for word in written], [word.key for word in said]):
        if ours and theirs:
            one = text[written[ours[0]].start : written[ours[-1]].end]
            other = truth[said[theirs[0]].start : said[theirs[-1]].end]
            if not error_counts(other, one, language).total:
                continue
        wrong[ours.start : ours.stop] = [True] * len(ours)
    return wrong
