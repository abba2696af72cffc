"""`truncated`: text that the token cap cut short, or audio that was never decoded."""

from collections.abc import Iterator

from workbench.analysis.findings.finding import Finding, finder, in_window
from workbench.decoding.segments import split
from workbench.traces import Trace


@finder("truncated", rank=50, state="is cut short")
def find(trace: Trace) -> Iterator[Finding]:
    settings, spelling = trace.settings, trace.spelling
    if settings is None or spelling is None:
        return
    for index, window, attempt in trace.kept():
        if attempt.stop != "cap":
            continue
        _, used = split(attempt.tokens, window.frames, spelling.layout, keep_unclosed=False)
        if settings.chunking == "sequential" and used < window.frames:
            continue  # the next window hears the rest again
        yield Finding(
            "truncated",
            f"Decoding stopped at the cap of {len(attempt.tokens)} tokens"
            f"{in_window(index, len(trace.windows))}, before the model ended the text.",
            window=index,
            attempt=window.kept,
            step=len(attempt.tokens) - 1,
            seconds=window.start,
            details={"cap": len(attempt.tokens)},
        )
    chosen_parts = settings.clip_timestamps or settings.vad_filter
    if settings.chunking == "none" and trace.audio and trace.windows and not chosen_parts:
        heard = trace.windows[-1].end
        if trace.audio.seconds - heard > 0.02:
            yield Finding(
                "truncated",
                f"Only the first {heard:g} s of {trace.audio.seconds:.1f} s were decoded.",
                seconds=heard,
                details={"lost_seconds": round(trace.audio.seconds - heard, 2)},
            )
