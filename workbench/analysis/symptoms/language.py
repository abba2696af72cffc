"""`language-mismatch`: a text in another language than the one that is spoken."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence

from workbench.analysis.agreement import LEAST, Agreement, agreement
from workbench.analysis.findings import Finding, located
from workbench.analysis.symptoms.base import (
    NO_PROMPT,
    Expected,
    Mark,
    Remedy,
    Symptom,
    register,
    seconds_of,
)
from workbench.text.language import english_share, language_name, language_of
from workbench.text.quoting import quoted
from workbench.text.scripts import SCRIPT_OF, script_of
from workbench.text.words import size, spoken_words
from workbench.traces import Trace
from workbench.traces.hearing import Passage
from workbench.vocabulary import SPECIAL_TOKEN

_SURE = 0.8  # of a language's probability
_SHORTEST = 1.5  # seconds of speech, below which a language is a guess
_FEWEST = 6  # words of a reference, below which its language is not known


# Languages that neither Whisper nor a reader of a few words tells apart.
_FAMILIES = "zh yue, no nn da, id ms jw su, hi ur, hr sr bs, es gl, pt gl, nl af, cs sk"


@register
class LanguageMismatch(Symptom):
    kind = "language-mismatch"
    raises_doubt = True
    rank = 27
    state = "writes the wrong language"
    noun = "the wrong language"
    of_rows = "are in another language than expected"
    pattern = 0.1, "Check the language and task tokens, and the tokenizer's model."
    yields_to = ("no-speech", "vocabulary-mismatch")
    mark = Mark.LANGUAGE

    def is_part_of(self, finding: Finding, other: Finding) -> bool:
        """Where the language was heard there is speech, even if the text runs on over silence."""
        heard = "spoken" in finding.details and other.kind == "no-speech"
        return not heard and super().is_part_of(finding, other)

    def causes_loop(self, run: Trace, finding: Finding) -> bool:
        """A model that is asked for another language than is spoken often loops for that alone."""
        spoken = finding.details.get("spoken")
        translates = run.settings is not None and run.settings.task == "translate"
        return spoken is not None and (translates or spoken != run.language)

    def remedies_for(self, run: Trace, finding: Finding | None) -> Sequence[Remedy]:
        return (*language_remedies(run), {"task": "transcribe"}, {"language": None}, NO_PROMPT)

    def amount(self, run: Trace, expected: Expected) -> float:
        return seconds_of(self.find(run, expected))

    def find(self, run: Trace, expected: Expected) -> Iterator[Finding]:
        language = expected.language or run.language
        if run.hearing and (
            heard := list(_against_audio(run, agreement(run.text, run.hearing), language))
        ):
            yield from heard
        elif (expected.reference or (language and not run.hearing)) and _has_words(run, expected):
            said, written, errors = expected.scored(run.text)
            wrong = not said or errors.total > errors.length / 2
            if wrong and (
                message := _other_language(run.text, expected.reference, language, said, written)
            ):
                yield located(run, self.kind, message, characters=(0, len(run.text)))

    def in_triage(self, finding: Finding) -> str | None:
        return "other-language"


def language_remedies(run: Trace) -> list[Remedy]:
    """Ways to tell the model the language that is heard, or to let it follow several."""
    passages = [p for p in run.hearing.passages if p.words] if run.hearing else []
    spoken = list(dict.fromkeys(filter(None, map(_language, passages))))
    if len(spoken) > 1:  # one window has one language, so shorter windows follow a change sooner
        each: Remedy = {"multilingual": True}
        return [each, *({**each, "chunk_length": seconds} for seconds in (15, 8))]
    return [{"language": code, "decoder_prompt": None} for code in spoken if code != run.language]


def _against_audio(run: Trace, found: Agreement, language: str | None) -> Iterator[Finding]:
    """For each stretch in one language: is the text there in another, or was another one set?"""
    if found.hearing.passages and all(p.heard == "screened" for p in found.hearing.passages):
        return
    for spoken, some in itertools.groupby(
        range(len(found.heard)), lambda j: _language(found.passages[j])
    ):
        indices = list(some)
        heard = range(indices[0], indices[-1] + 1)
        start, end = found.seconds(heard)
        if spoken is None or found.hearing.voiced(start, end) < _SHORTEST:
            continue
        written = found.written_during(heard)
        words = found.written[written.start : written.stop]
        begin, stop = found.characters(written)
        text, agreed = run.text[begin:stop], sum(i in found.agreed for i in written)
        if not words or (
            run.windows and found.written and size(words) < LEAST and len(heard) < len(found.heard)
        ):
            continue  # that speech has no text at all, in any language
        asked = _set_language(run, start, end) or language
        matches = agreed > 0.4 * len(words)
        right = agreed > 0.7 * max(len(words), len(heard))
        shown = spoken if matches else language_of(text)
        other_script = SCRIPT_OF.get(spoken) not in (None, script_of(text))
        probability = max(found.passages[j].language_probability or 0 for j in heard)
        message = f"the speech is {language_name(spoken)} "
        message += f"(probability {probability:.2f})"
        in_other = not matches and (
            other_script or (shown is not None and not _akin(shown, spoken))
        )
        if (
            asked is not None
            and not _akin(asked, spoken)
            and (not in_other or shown in (asked, None) or run.windows)
        ):
            message += f", and the language is set to {language_name(asked)}"
            message += (
                ". The text is right all the same."
                if right
                else f". The text there is {quoted(text)}"
            )
        elif in_other:
            what = language_name(shown) if shown else f"{script_of(text)} script"
            translated = run.settings is not None and run.settings.task == "translate"
            message += f", and the text is in {what}"
            message += (
                ", because task is translate" if translated else ": a translation, or invented"
            )
            message += f". It reads {quoted(text)}"
        else:
            continue
        if not right:
            message += f", and the audio says {quoted(found.quote(heard))}."
        details = {
            "spoken": spoken,
            "heard": found.quote(heard),
        }
        yield located(
            run,
            LanguageMismatch.kind,
            message,
            characters=(begin, stop),
            seconds=(start, end),
            harms_text=not right,
            details=details,
        )


def _has_words(run: Trace, expected: Expected) -> bool:
    """An annotation such as (music) is written in English, whatever is spoken."""
    return bool(run.text if expected.spoken else spoken_words(run.text))


def _language(passage: Passage) -> str | None:
    """Only if the model both names the language and makes out words in it."""
    sure = passage.clear and (passage.language_probability or 0) > _SURE
    return passage.language if sure else None


def _set_language(run: Trace, start: float, end: float) -> str | None:
    holding = [w for w in run.windows if w.start <= (start + end) / 2 < w.end]
    return run.spelling.layout.language_of(holding[-1].prompt) if holding and run.spelling else None


def _akin(a: str, b: str) -> bool:
    return a == b or any({a, b} <= set(family.split()) for family in _FAMILIES.split(","))


def _other_language(
    text: str, reference: str | None, language: str | None, said: list[str], written: list[str]
) -> str | None:
    wanted = script_of(reference or "") or SCRIPT_OF.get(language or "")
    found = script_of(SPECIAL_TOKEN.sub("", text))
    if wanted and found and found != wanted:
        return f"the text is in {found} script, not {wanted}."
    if found != "Latin" or len(written) < 4:
        return None
    if language is None and len(said) < _FEWEST:
        return None
    english = language == "en" if language else english_share(said) > 0
    share = english_share(written)
    if not english and share >= 0.2 and (language or not set(said) & set(written)):
        return "the text reads as English, which suggests a translation."
    if english and not share and len(written) >= 8 and english_share(said) >= 0.2:
        return "the text does not read as English."
    return None
