"""`stock-phrase`: the credits and sign-offs that Whisper learnt from subtitles."""

from __future__ import annotations

import re
from collections.abc import Iterator

from workbench.analysis.agreement import agreement
from workbench.analysis.positions import segment_starts
from workbench.analysis.symptoms.base import (
    SILENCERS,
    Expected,
    Finding,
    Symptom,
    at_character,
    register,
)
from workbench.text.scripts import quoted
from workbench.traces import Trace

_STOCK = re.compile(
    r"thanks? (you )?for watching|please subscribe|subtitles by|amara\.org|sous-titr(es|age) |"
    r"untertitel(ung)? (im auftrag|der|des)|субтитры|продолжение следует|"
    r"字幕(由|by|志愿者|製作|制作)|"
    r"[请請]不吝|[谢謝]{2}(大家)?(观看|觀看|收看)|ご視聴ありがとう|시청해 ?주셔서",
    re.IGNORECASE,
)


@register
class StockPhrase(Symptom):
    kind = "stock-phrase"
    raises_doubt = True
    rank = 46
    state = "writes a stock phrase from subtitles"
    noun = "the stock phrase"
    of_rows = "hold subtitle credits or sign-offs, which Whisper writes over silence"
    pattern = 0.02, "Try a voice-activity filter."
    unspoken = True
    remedies = SILENCERS

    yields_to = ("no-speech", "invented", "loop")

    def find(self, run: Trace, expected: Expected) -> Iterator[Finding]:
        text, reached = run.text, -1
        for stock in _STOCK.finditer(text):
            start = stock.start()
            if start <= reached or _STOCK.search(expected.reference or ""):
                continue
            if run.hearing and agreement(text, run.hearing).share_heard(*stock.span()) > 0.6:
                continue  # somebody said it
            reached = next((at for at in segment_starts(run) if at > stock.end() - 1), len(text))
            message = f"{quoted(text[start:reached])} is typical of text over silence."
            yield at_character(self.kind, message, run, start, length=reached - start)
