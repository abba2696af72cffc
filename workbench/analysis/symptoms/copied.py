"""Text that the model had from elsewhere: the subtitles that it learnt from, or its prompt."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterator

from workbench.analysis.agreement import agreement
from workbench.analysis.findings import Finding, located
from workbench.analysis.positions import segment_starts
from workbench.analysis.symptoms.base import (
    NO_PROMPT,
    SILENCERS,
    Expected,
    Symptom,
    register,
)
from workbench.text.quoting import quoted
from workbench.text.words import letters
from workbench.traces import Trace

_STOCK = re.compile(
    r"thanks? (you )?for watching|please subscribe|subtitles by|amara\.org|sous-titr(es|age) |"
    r"untertitel(ung)? (im auftrag|der|des)|субтитры|продолжение следует|"
    r"字幕(由|by|志愿者|製作|制作)|"
    r"[请請]不吝|[谢謝]{2}(大家)?(观看|觀看|收看)|ご視聴ありがとう|시청해 ?주셔서",
    re.IGNORECASE,
)
_FEWEST_BYTES = 12  # about two English words, or four Chinese characters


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
            what = f"{quoted(text[start:reached])} is a stock phrase of subtitles, which Whisper "
            what += "writes over silence or music."
            yield located(run, self.kind, what, characters=(start, reached))


@register
class PromptEcho(Symptom):
    kind = "prompt-echo"
    raises_doubt = True
    rank = 40
    state = "echoes its prompt"
    unspoken = True
    noun = "the echo of the prompt"
    remedies = (NO_PROMPT, *SILENCERS)

    def find(self, run: Trace, expected: Expected) -> Iterator[Finding]:
        settings, spelling = run.settings, run.spelling
        if settings is None or spelling is None:
            return
        for index, window, attempt in run.kept():
            said = spelling.decode(attempt.tokens[attempt.forced :])
            output, given = letters(said), letters(spelling.decode(window.prompt))
            for name in ("initial_prompt", "hotwords"):
                value = getattr(settings, name)
                words = given if isinstance(value, tuple) and index == 0 else value
                source = letters(words) if isinstance(words, str) else ""
                if not source or source[-20:] not in given:
                    continue
                match = difflib.SequenceMatcher(None, source, output, False).find_longest_match()
                echoed = source[match.a : match.a + match.size]
                # Hotwords are meant to turn up. They are an echo when they are most of the text.
                most = 2 * output.count(echoed) * len(echoed) > len(output)
                if most and (
                    len(echoed.encode()) >= _FEWEST_BYTES or (window.speech == 0 and match.size > 3)
                ):
                    what = f"most of the text is copied from {name}: {quoted(said)}."
                    details = {"setting": name}
                    yield located(
                        run, self.kind, what, window=index, step=attempt.forced, details=details
                    )
