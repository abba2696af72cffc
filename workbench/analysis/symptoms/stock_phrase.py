"""`stock-phrase`: the credits and sign-offs that Whisper learnt from subtitles."""

from __future__ import annotations

import re
from collections.abc import Iterator

from workbench.analysis.symptoms.base import (
    SILENCERS,
    Expected,
    Finding,
    Symptom,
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
    rank = 41
    state = "writes a stock phrase from subtitles"
    noun = "the stock phrase"
    of_rows = "hold subtitle credits or sign-offs, which Whisper writes over silence"
    pattern = 0.02, "Try a voice-activity filter."
    unspoken = True
    remedies = SILENCERS

    def find(self, run: Trace, expected: Expected) -> Iterator[Finding]:
        if (stock := _STOCK.search(run.text)) and not _STOCK.search(expected.reference or ""):
            message = f"{quoted(run.text[stock.start() :])} is typical of text over silence."
            yield Finding(self.kind, message, stock.start())
