"""`prompt-echo`: the prompt or the hotwords, given back as if they had been spoken."""

import difflib
from collections.abc import Iterator

from workbench.analysis.symptoms.base import (
    NO_PROMPT,
    SILENCERS,
    Expected,
    Finding,
    Symptom,
    in_window,
    register,
)
from workbench.text.scripts import letters, quoted
from workbench.traces import Trace

_FEWEST_BYTES = 12  # about two English words, or four Chinese characters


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
                    yield Finding(
                        "prompt-echo",
                        f"Most of the text{in_window(index, len(run.windows))} is copied from "
                        f"{name}: {quoted(said)}.",
                        window=index,
                        attempt=window.kept,
                        step=attempt.forced,
                        seconds=window.start,
                        details={"setting": name},
                    )
