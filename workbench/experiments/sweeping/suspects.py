"""What is suspect about one prediction, judged by its text, its reference and its duration."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from rapidfuzz.distance import Levenshtein

from workbench.analysis.findings.finding import quoted
from workbench.analysis.normalising import scheme, units
from workbench.analysis.repeats import Repeat
from workbench.analysis.scoring import edits
from workbench.analysis.screening import SCRIPT_OF, english_share, script_of
from workbench.experiments.sweeping.manifest import Clip

# Gravest first. Each completes "N of M outputs …".
REASONS = {
    "loop": "loop",
    "empty": "are empty",
    "other-language": "are in another language than expected",
    "special-tokens": "hold special tokens such as <|en|>",
    "stock-phrase": "hold subtitle credits or sign-offs, which Whisper writes over silence",
    "cut": "stop before the end",
    "too-long": "are far longer than their reference or their audio allows",
    "too-short": "are far shorter than their reference or their audio suggests",
    "garbled": "hold broken characters",
    "many-errors": "have more than half their reference wrong",
    "no-reference": "have text where the reference is empty",
}
_STOCK = re.compile(
    r"thanks? (you )?for watching|please subscribe|subtitles by|amara\.org|sous-titr(es|age) |"
    r"untertitel(ung)? (im auftrag|der|des)|субтитры|продолжение следует|"
    r"字幕(由|by|志愿者|製作|制作)|"
    r"[请請]不吝|[谢謝]{2}(大家)?(观看|觀看|收看)|ご視聴ありがとう|시청해 ?주셔서"
)
_SPECIAL = re.compile(r"<\|[a-z_]+\|>")
_FEWEST = 6  # units, below which a ratio of lengths means little
_FASTEST = {"word": 8, "character": 20}  # units a second; fast speech is about half of this
_SLOWEST, _LONG_SECONDS = 0.2, 10


def judge(clip: Clip, loop: Repeat | None, fold_chinese: bool) -> dict[str, Any]:
    """A row of the triage. `reasons` maps each reason to a sentence."""
    text, reference = clip.prediction or "", clip.text
    chosen = scheme(clip.language, reference or text)
    written = units(text, chosen, fold_chinese)
    said = written if reference == text else units(reference or "", chosen, fold_chinese)
    errors = edits(said, written, chosen)
    reasons = dict(_in_text(text, reference, loop))
    if text and reference != text:
        reasons |= _in_length(clip, said, written, errors.unit)
        wrong = not said or errors.total > errors.length / 2
        if wrong and (language := _other_language(clip, said, written)):
            reasons["other-language"] = language
        if said and wrong and errors.total > 1:
            reasons["many-errors"] = f"{errors.total} errors in {errors.length} {errors.unit}s."
        if reference == "" and written:
            reasons["no-reference"] = "There is text, and the reference is empty."
    elif not text and (said or reference is None):
        reasons["empty"] = "The output is empty."
    row = {"reasons": reasons, "written": len(written)}
    return row if reference is None else row | vars(errors) | {"error_rate": errors.rate}


def _in_text(text: str, reference: str | None, loop: Repeat | None) -> Iterator[tuple[str, str]]:
    if loop:
        yield "loop", f"{quoted(loop.unit)} repeats {loop.count} times from character {loop.start}."
    if special := _SPECIAL.search(text):
        yield "special-tokens", f"{special[0]} was left in the text."
    if "\ufffd" in text:
        yield "garbled", "Some tokens do not make whole characters."
    if (stock := _STOCK.search(text.lower())) and not _STOCK.search((reference or "").lower()):
        yield "stock-phrase", f"{quoted(text[stock.start() :])} is typical of text over silence."


def _in_length(clip: Clip, said: list[str], written: list[str], unit: str) -> dict[str, str]:
    count, expected = len(written), len(said)
    if expected:
        sizes = f"{count} {unit}s, and the reference has {expected}."
        early = 3 <= count <= min(expected - 3, 0.9 * expected)
        if early and _only_the_end_is_missing(said, written):
            return {"cut": f"It stops after {sizes}"}
        if expected >= _FEWEST and count < expected / 2:
            return {"too-short": f"It has {sizes}"}
        if count >= _FEWEST and count > 2 * expected:
            return {"too-long": f"It has {sizes}"}
    elif clip.duration:
        pace = f"It has {count} {unit}s for {clip.duration:g} s of audio."
        if count >= _FEWEST and count > _FASTEST[unit] * clip.duration:
            return {"too-long": pace}
        if clip.duration >= _LONG_SECONDS and count < _SLOWEST * clip.duration:
            return {"too-short": pace}
    return {}


def _only_the_end_is_missing(said: list[str], written: list[str]) -> bool:
    head = Levenshtein.distance(said[: len(written)], written)
    return head <= len(written) / 2 and said[-2:] != written[-2:]


def _other_language(clip: Clip, said: list[str], written: list[str]) -> str | None:
    expected = script_of(clip.text or "") or SCRIPT_OF.get(clip.language or "")
    found = script_of(_SPECIAL.sub("", clip.prediction or ""))
    if expected and found and found != expected:
        return f"It is in {found} script, not {expected}."
    if found != "Latin" or len(written) < 4:
        return None
    if clip.language is None and len(said) < _FEWEST:
        return None
    english = clip.language == "en" if clip.language else english_share(said) > 0
    share = english_share(written)
    if not english and share >= 0.2 and (clip.language or not set(said) & set(written)):
        return "It reads as English, which suggests a translation."
    if english and not share and len(written) >= 8 and english_share(said) >= 0.2:
        return "It does not read as English."
    return None
