"""`language-mismatch`: a text in another language than the one that is spoken."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Sequence

from workbench.analysis.agreement import LEAST, Agreement, agreement
from workbench.analysis.findings import Finding, clock, located
from workbench.analysis.positions import segment_starts
from workbench.analysis.symptoms.base import (
    NO_PROMPT,
    Expected,
    Mark,
    Mend,
    Remedy,
    Symptom,
    register,
    seconds_of,
)
from workbench.text.language import english_share, language_name, language_of, language_spans
from workbench.text.quoting import quoted
from workbench.text.scripts import SCRIPT_OF, script_of
from workbench.text.words import size, spoken_words
from workbench.traces import Trace
from workbench.traces.hearing import Hearing, Passage
from workbench.vocabulary import SPECIAL_TOKEN

_SURE = 0.8  # of a language's probability
_SHORTEST = 1.5  # seconds of speech, below which a language is a guess
_FEWEST = 6  # words of a reference, below which its language is not known
_A_PHRASE, _A_SENTENCE = 4, 8  # words that can show a text to be English, and not to be
# Shares of a stretch's words that a second listening has too.
_SAME_LANGUAGE, _RIGHT = 0.4, 0.7
_ENGLISH_PROSE = 0.2  # of `english_share`
_INTRO = 10.0  # seconds with no speech, which are a third of what the detection hears
_SENTENCE_END = re.compile(r"[.?!]\s|[。？！]")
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
        if run.hearing:
            table = agreement(run.text, run.hearing)
            if heard := list(_against_audio(run, table, language)):
                yield from heard
                return
            if not expected.reference and _is_named(run.hearing):
                return
        if what := _whole_text(run, expected, language):
            yield located(run, self.kind, what, characters=(0, len(run.text)))
        elif not (expected.reference or expected.spoken):
            yield from _turns(run, language)

    def mend(self, run: Trace, finding: Finding) -> Mend | None:
        """A translation is better than nothing, so it stays unless the speech is heard well."""
        if "spoken" not in finding.details:  # the text alone suggests it, and the audio does not
            return None
        return Mend.taking_out(finding, is_shown=False)

    def in_triage(self, finding: Finding) -> str | None:
        return "other-language"


def language_remedies(run: Trace) -> list[Remedy]:
    """Ways to tell the model the language that is heard, or to let it follow several."""
    spoken = _spoken_languages(run)
    if len(spoken) > 1:  # one window has one language, so shorter windows follow a change sooner
        each: Remedy = {"multilingual": True}
        return [each, *({**each, "chunk_length": seconds} for seconds in (15, 8))]
    return [{"language": code, "decoder_prompt": None} for code in spoken if code != run.language]


def _spoken_languages(run: Trace) -> list[str]:
    passages = [p for p in run.hearing.passages if p.words] if run.hearing else []
    return list(dict.fromkeys(filter(None, map(_language, passages))))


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
        matches = agreed > _SAME_LANGUAGE * len(words)
        right = agreed > _RIGHT * max(len(words), len(heard))
        shown = spoken if matches else language_of(text)
        other_script = SCRIPT_OF.get(spoken) not in (None, script_of(text))
        in_other = not matches and (other_script or bool(shown and not _akin(shown, spoken)))
        asked = _prompted_language(run, start, end) or language
        if (
            asked
            and not _akin(asked, spoken)
            and (run.windows or not in_other or shown in (asked, None))
        ):
            fault = _how_chosen(run, asked)
        elif in_other:
            fault = _translated(run, language_name(shown) if shown else f"{script_of(text)} script")
        else:
            continue
        sentences = [f"the speech is {language_name(spoken)}, but {fault}"]
        said = found.heard[heard.start : heard.stop]
        if right:
            sentences.append("The text is right all the same.")
        else:
            sentences.append(
                f"The text reads {quoted(text)}, and the audio says {quoted(found.quote(heard))}."
            )
        if size(said) > 2 * size(words) + LEAST:
            sentences.append("The text is also far shorter than the speech, so much is missing.")
        if run.windows and asked != spoken and len(_spoken_languages(run)) == 1:
            sentences.append(f"Set language={spoken}.")
        probability = max(found.passages[j].language_probability or 0 for j in heard)
        yield located(
            run,
            LanguageMismatch.kind,
            " ".join(sentences),
            characters=(begin, stop),
            seconds=(start, end),
            harms_text=not right,
            details={
                "spoken": spoken,
                "heard": found.quote(heard),
                "probability": probability,
                "words": [list(word) for word in found.timed_words(heard)],
            },
        )


def _how_chosen(run: Trace, language: str) -> str:
    """How a run came by the language in its prompt, or a transcript by the one held against it."""
    name, settings = language_name(language), run.settings
    if settings is None:
        stated = language == run.language
        return (
            f"the transcript gives its language as {name}." if stated else f"{name} was expected."
        )
    if settings.multilingual and settings.applies("multilingual"):
        return f"{name} was detected for that window."
    if not settings.applies("language_detection_threshold"):
        return f"the language is set to {name}."
    voice = run.hearing.voice if run.hearing else ()
    hears_intro = settings.detects_on_opening or not (
        settings.vad_filter or settings.clip_timestamps
    )
    if hears_intro and voice and voice[0][0] > _INTRO:
        intro = f"The detection heard the first 30 s, and nobody speaks until {clock(voice[0][0])}."
        return f"{name} was detected. {intro}"
    return f"{name} was detected at the start, and kept for the whole recording."


def _translated(run: Trace, written: str) -> str:
    if run.settings is not None and run.settings.task == "translate":
        return f"the text is in {written}, because task is translate."
    return f"the text is in {written}: a translation, or invented."


def _turns(run: Trace, language: str | None) -> Iterator[Finding]:
    """Speakers change their language too, so by the text alone this is only a remark."""
    sentences = (end.end() for end in _SENTENCE_END.finditer(run.text))
    breaks = segment_starts(run) if len(run.segments) > 1 else list(sentences)
    spans = language_spans(run.text, breaks)
    written = [span.language for span in spans]
    main = language if language in written else next(iter(written), "")
    for start, end, other in spans:
        if main and not _akin(other, main):
            text, names = run.text[start:end], (language_name(main), language_name(other))
            what = "the text turns from {} to {}" if start else "the text is not in {} but in {}"
            what = f"{what.format(*names)}: {quoted(text)}. "
            what += "Whisper can slip into translating. Only the audio can tell whether it did."
            span = end - len(text.lstrip()), start + len(text.rstrip())
            yield located(
                run,
                LanguageMismatch.kind,
                what,
                characters=span,
                harms_text=False,
                details={"written": other},
            )


def _has_words(run: Trace, expected: Expected) -> bool:
    """An annotation such as (music) is written in English, whatever is spoken."""
    return bool(run.text if expected.spoken else spoken_words(run.text))


def _is_named(hearing: Hearing) -> bool:
    """Whether the listening has settled the language. Where it is lost, the text still tells."""
    return hearing.screened or not hearing.passages or any(map(_language, hearing.passages))


def _language(passage: Passage) -> str | None:
    """Only if the model both names the language and makes out words in it."""
    sure = passage.clear and (passage.language_probability or 0) > _SURE
    return passage.language if sure else None


def _prompted_language(run: Trace, start: float, end: float) -> str | None:
    holding = [w for w in run.windows if w.start <= (start + end) / 2 < w.end]
    return run.spelling.layout.language_of(holding[-1].prompt) if holding and run.spelling else None


def _akin(a: str, b: str) -> bool:
    return a == b or any({a, b} <= set(family.split()) for family in _FAMILIES.split(","))


def _whole_text(run: Trace, expected: Expected, language: str | None) -> str | None:
    """What shows that all of a text is in another language than its reference, or than is set."""
    if not (expected.reference or language) or not _has_words(run, expected):
        return None
    said, written, errors = expected.scored(run.text)
    if said and errors.total <= errors.length / 2:
        return None
    wanted = script_of(expected.reference or "") or SCRIPT_OF.get(language or "")
    found = script_of(SPECIAL_TOKEN.sub("", run.text))
    if wanted and found and found != wanted:
        whose = (
            "the reference" if expected.reference else f"its language, {language_name(language)},"
        )
        return f"the text is in {found} script, but {whose} has {wanted} script."
    is_a_guess = len(written) < _A_PHRASE or (language is None and len(said) < _FEWEST)
    if found != "Latin" or is_a_guess:
        return None
    english = language == "en" if language else english_share(said) > 0
    share = english_share(written)
    if not english and share >= _ENGLISH_PROSE and (language or not set(said) & set(written)):
        return "the text reads as English, which suggests a translation."
    lacks_english = not share and len(written) >= _A_SENTENCE
    if english and lacks_english and english_share(said) >= _ENGLISH_PROSE:
        return "the text does not read as English."
    return None
