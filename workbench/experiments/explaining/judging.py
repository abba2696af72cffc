"""Tells a cure from a mask, by the text that a change leaves."""

from __future__ import annotations

import numpy as np

from workbench.analysis.findings import FINDERS, inspect
from workbench.analysis.findings.timestamps import untimed
from workbench.analysis.places import shared_length
from workbench.experiments.explaining.lab import Lab, Outcome
from workbench.traces import Evidence

_TAIL = 16  # tokens
_DEAF = 0.25  # nats a token; speech has over 1, and a loop about 0


def judge(
    lab: Lab, fixed: Outcome, broken: Outcome, expected: str | None, probe: bool = True
) -> tuple[str, str]:
    """The outcome, "cure", "mask" or "fails", and the reason in words.

    `expected` is the good run's text. `probe` also asks if the new text depends on the audio.
    """
    if fixed.fails:
        return "fails", f"It still {lab.symptom.state}."
    run = fixed.trace
    if not run.text and (expected == "" or lab.symptom.kind in ("no-speech", "prompt-echo")):
        return "cure", "It writes nothing here."
    if not run.text:
        return "mask", "The output is empty."
    if lab.symptom.name.startswith("timestamps-") and untimed(run):
        return "mask", "It writes no timestamps at all."
    before = {finding.kind for finding in inspect(broken.trace)}
    for finding in inspect(run):
        if finding.kind == "truncated" and "cap" in finding.details and lab.symptom.kind == "loop":
            if (
                run.settings
                and broken.trace.settings
                and run.settings.max_new_tokens < broken.trace.settings.max_new_tokens
            ):
                return "mask", "A lower cap only cuts the loop short."
            return "mask", "The text no longer repeats exactly, but still runs into the cap."
        if finding.harms_text and finding.kind not in (*before, "no-speech"):
            return "mask", f"It {FINDERS[finding.kind].state} instead."
    loop = lab.symptom.finding(broken.trace) if lab.symptom.kind == "loop" else None
    # The good run's text can hold inventions of its own, so less of it is insisted on.
    for known, share in (((loop and loop.character) or 0, 0.4), (len(expected or ""), 0.25)):
        if len(run.text) < share * known:
            return "mask", f"Most of the text is gone: {len(run.text)} characters, against {known}."
    if probe and loop and _ignores_audio(lab, fixed, broken):
        return "mask", "The loop has become other text that owes nothing to the audio."
    reason = "The text ends by itself, with no finding." if loop else "The symptom is gone."
    if expected and 2 * len(run.text) < len(expected):
        reason += " It is less than half as long as B's."
    return "cure", reason


def _ignores_audio(lab: Lab, fixed: Outcome, broken: Outcome) -> bool:
    """Whether the end of the new text is as likely over silence as over the clip."""
    run = fixed.trace
    if len(run.windows) != 1 or run.settings is None:
        return False
    if len(run.tokens) - shared_length(run.tokens, broken.trace.tokens) < _TAIL:
        return False
    request = next(lab.reference.transcription(lab.clip, run.settings).requests())
    steps = lab.reference.steps(request, run.tokens, Evidence.EMULATED, dependence=True)
    assert steps.audio_dependence is not None
    return bool(np.mean(steps.audio_dependence[-_TAIL:]) < _DEAF)
