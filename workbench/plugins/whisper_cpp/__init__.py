"""whisper.cpp: the library inside pywhispercpp, or emulated without it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from importlib.util import find_spec
from typing import Any, ClassVar

from workbench.analysis.symptoms import Finding
from workbench.backends.base import Backend, Change, EngineOutput, Job, register
from workbench.backends.levelling import TO_FILE
from workbench.plugins.whisper_cpp import parameters
from workbench.plugins.whisper_cpp.profiles import INSTALL, PROFILES, spelled
from workbench.settings import Settings
from workbench.settings.kinds import Kind, Number
from workbench.vocabulary import MULTILINGUAL, Layout


def installed() -> bool:
    return find_spec("_pywhispercpp") is not None


@register
class WhisperCpp(Backend):
    name = "whisper.cpp"
    title = "whisper.cpp"
    profiles = PROFILES
    packages = ("pywhispercpp",)
    shows_features = False
    implied = ("timestamp_rules",)
    extras: ClassVar[Mapping[str, Kind]] = {
        "n_threads": Number(1, 256, whole=True),
        "earlier_calls": Number(0, 20, whole=True),
    }

    def checked(self, options: Mapping[str, Any]) -> dict[str, Any]:
        detects = {"language": None} if options.get("language") == "auto" else {}
        return super().checked({**options, **detects})

    def resolve(
        self, options: Mapping[str, Any], profile: str, layout: Layout = MULTILINGUAL
    ) -> Settings:
        settings = super().resolve(options, profile, layout)
        return settings if layout.multilingual else settings.replace(language="en")

    def options_for(self, settings: Settings, profile: str, layout: Layout) -> dict[str, Any]:
        options = super().options_for(settings, profile, layout)
        return {k: v for k, v in options.items() if k != "compute_type"}

    def runs_for_real(self, options: Mapping[str, Any]) -> bool:
        return installed()

    def caveats(self, profile: str) -> list[str]:
        rounding = "The engine computes in 16 bits, so it can choose otherwise at a near-tie."
        return [rounding] if installed() else [rounding, f"To run it: {INSTALL}"]

    def pitfalls(
        self, settings: Settings, options: Mapping[str, Any], profile: str, layout: Layout
    ) -> Iterator[Finding]:
        def remark(kind: str, message: str) -> Finding:
            return Finding(kind, message, harms_text=False)

        def option(member: str) -> str:
            return str(spelled(member, profile))

        if layout.multilingual and "language" not in options:
            yield remark(
                "language-default",
                "whisper.cpp takes all speech for English, and translates or garbles any other. "
                f"Set {option('language')} to the language, or to auto.",
            )
        if not settings.suppress_tokens:
            yield remark(
                "symbols-allowed",
                "whisper.cpp does not suppress brackets and music notes, so it can write "
                f"[BLANK_AUDIO] or (music) over speech. {option('suppress_nst')} forbids them.",
            )
        if settings.condition_on_previous_text and settings.max_context > 1:
            yield remark(
                "context-carried",
                "Each window is prompted with the text before it, so a loop can spread. no_context "
                f"clears that only between calls; {option('n_max_text_ctx')} 0 turns it off.",
            )

    def call(self, change: Change) -> str:
        return parameters.snippet(change)

    def levelling(self, change: Change) -> str:
        return TO_FILE

    def record(self, job: Job) -> EngineOutput:
        from workbench.plugins.whisper_cpp.running import record

        return record(job)
