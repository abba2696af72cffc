"""`truncated`: text that the token cap cut short, or audio that was never decoded."""

from collections.abc import Iterator

from workbench.analysis.symptoms.base import (
    Expected,
    Finding,
    Symptom,
    in_window,
    register,
)
from workbench.decoding.segments import split
from workbench.traces import Trace


@register
class Truncated(Symptom):
    kind = "truncated"
    rank = 50
    state = "is cut short"
    noun = "the truncation"
    remedies = ({"max_new_tokens": 110}, {"max_new_tokens": 224}, {"chunking": "sequential"})

    def find(self, run: Trace, expected: Expected) -> Iterator[Finding]:
        settings, spelling = run.settings, run.spelling
        if settings is None or spelling is None:
            return
        for index, window, attempt in run.kept():
            if attempt.stop != "cap":
                continue
            _, used = split(attempt.tokens, window.frames, spelling.layout, keep_unclosed=False)
            if settings.chunking == "sequential" and used < window.frames:
                continue  # the next window hears the rest again
            yield Finding(
                "truncated",
                f"Decoding stopped at the cap of {len(attempt.tokens)} tokens"
                f"{in_window(index, len(run.windows))}, before the model ended the text.",
                window=index,
                attempt=window.kept,
                step=len(attempt.tokens) - 1,
                seconds=window.start,
                details={"cap": len(attempt.tokens)},
            )
        chosen_parts = settings.clip_timestamps or settings.vad_filter
        if settings.chunking == "none" and run.audio and run.windows and not chosen_parts:
            heard = run.windows[-1].end
            if run.audio.seconds - heard > 0.02:
                yield Finding(
                    "truncated",
                    f"Only the first {heard:g} s of {run.audio.seconds:.1f} s were decoded.",
                    seconds=heard,
                    details={"lost_seconds": round(run.audio.seconds - heard, 2)},
                )
