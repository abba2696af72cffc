"""Text that the model had from elsewhere: the subtitles that it learnt from, or its prompt."""

from __future__ import annotations

import bisect
import difflib
import re
from collections.abc import Iterator

from workbench.analysis.agreement import agreement
from workbench.analysis.findings import Finding, located
from workbench.analysis.positions import characters_of_window, segment_starts
from workbench.analysis.symptoms.base import (
    NO_PROMPT,
    SILENCERS,
    Expected,
    Mend,
    Symptom,
    register,
)
from workbench.text.quoting import quoted
from workbench.text.stock_phrases import stock_phrases
from workbench.text.words import letters
from workbench.traces import Trace

_FEWEST_BYTES = 12  # of an echo: about two English words, or four Chinese characters
_FEWEST_LETTERS = 4  # of an echo where nobody speaks: one short word
_SAID = 0.6  # of the words must be heard again, for somebody to have said them
_SENTENCE_END = re.compile(r"[.?!](?=\s)|[。？！]")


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
        text, reached = run.text, 0
        for start, end in stock_phrases(text):
            if start < reached or _was_said(run, expected, start, end):
                continue
            reached = _end_of_line(run, end)
            what = f"{quoted(text[start:reached])} is a stock phrase of subtitles, which Whisper "
            what += "writes over silence or music."
            if run.hearing is None and expected.reference is None:
                what += " Only the audio can tell whether somebody said it."
            yield located(run, self.kind, what, characters=(start, reached))

    def mend(self, run: Trace, finding: Finding) -> Mend | None:
        return Mend.taking_out(finding, is_shown=False)


def _was_said(run: Trace, expected: Expected, start: int, end: int) -> bool:
    """Whether the reference has these characters of the text, or a second listening hears them."""
    if expected.reference and letters(run.text[start:end]) in letters(expected.reference):
        return True
    return bool(run.hearing and agreement(run.text, run.hearing).share_heard(start, end) > _SAID)


def _end_of_line(run: Trace, character: int) -> int:
    """Where the sentence or the segment ends that reaches up to this character."""
    starts = segment_starts(run)
    following = bisect.bisect_left(starts, character)
    end = starts[following] if following < len(starts) else len(run.text)
    stop = _SENTENCE_END.search(run.text, character, end)
    return stop.end() if stop else min(end, len(run.text))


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
        for index, window, attempt in run.kept():
            for name in ("initial_prompt", "hotwords"):
                if not (said := _echo(run, index, name)):
                    continue
                span = characters_of_window(run, index)
                if span and _was_said(run, expected, *span):
                    continue  # as where a stream's chunks overlap, and the last one is the prompt
                what = f"most of the text is copied from {name}: {quoted(said)}."
                shown = (
                    run.hearing is not None or expected.reference is not None or window.speech == 0
                )
                if not shown:
                    what += " Only the audio can tell whether somebody said it."
                yield located(
                    run,
                    self.kind,
                    what,
                    characters=span,
                    window=index,
                    step=attempt.forced,
                    harms_text=shown,
                    details={"setting": name},
                )


def _echo(run: Trace, index: int, setting: str) -> str | None:
    """A window's text, if most of it is one stretch of what this setting put in its prompt."""
    window, value = run.windows[index], getattr(run.settings, setting, None)
    if not (value and run.spelling and window.attempt):
        return None
    said = run.spelling.decode(window.attempt.tokens[window.attempt.forced :])
    output, given = letters(said), letters(run.spelling.decode(window.prompt))
    words = given if isinstance(value, tuple) and index == 0 else value
    source = letters(words) if isinstance(words, str) else ""
    if not source or source[-20:] not in given:
        return None  # it has left the prompt
    match = difflib.SequenceMatcher(None, source, output, False).find_longest_match()
    echoed = source[match.a : match.a + match.size]
    # Hotwords are meant to turn up. They are an echo when they are most of the text.
    most = 2 * output.count(echoed) * len(echoed) > len(output)
    over_silence = window.speech == 0 and match.size >= _FEWEST_LETTERS
    enough = len(echoed.encode()) >= _FEWEST_BYTES or over_silence
    return said if most and enough else None
