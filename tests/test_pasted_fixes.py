"""What a user pastes gives the text that was promised: every remedy, on every profile."""

import ast
import importlib
import re
from dataclasses import replace
from functools import cache

import pytest

import workbench as wb
from tests import pasting
from workbench.backends import BACKENDS
from workbench.backends.setup import Setup
from workbench.decoding.reference import ReferenceDecoder
from workbench.settings import DECLARATIONS

PROFILES = [(name, profile) for name, engine in BACKENDS.items() for profile in engine.profiles]
# Greedy and with no retry, so that no text rests on a random draw; and short.
START = {"language": "en", "beam_size": 1, "temperature": 0, "max_new_tokens": 6}
OWN_START = {
    "whisper.cpp": {"best_of": 2, "audio_ctx": 384},
    "triton": {"vocabulary": None},
    # What these two do with a task depends on whether they are given a language.
    "whisperx": {"clip_timestamps": (0, 2), "language": None},
    "transformers": {"language": None},
}
ENCODERS = {
    "faster-whisper": ("faster_whisper", "WhisperModel", "encode"),
    "openai-whisper": ("whisper.model", "AudioEncoder", "forward"),
    "transformers": ("transformers.models.whisper.modeling_whisper", "WhisperEncoder", "forward"),
}


def starting_point(backend, profile):
    setup = Setup.of(backend, "tiny", profile)
    takes = {k: v for k, v in START.items() if setup.reach(k, v).route != "not available"}
    return setup.with_options(takes | OWN_START.get(backend, {}) | OWN_START.get(profile, {}))


def other_engines_values():
    """`explain` offers a value of the run that it compares with, and that can be any engine's."""
    defaults = [BACKENDS[backend].profiles[profile].settings for backend, profile in PROFILES]
    values = {(name, getattr(settings, name)) for name in DECLARATIONS for settings in defaults}
    return [{name: value} for name, value in sorted(values, key=repr)]


def clip_for(change):
    """One on which the change makes a difference."""
    if pasting.needs_silence(change):
        return pasting.clip("noise", 2)
    if "max_new_tokens" in change.names:  # the other would loop up to the new cap
        return pasting.clip("one-talker", 2.6)
    return pasting.clip("real-repeats", 2)


def on_whisper_cpp(audio, settings):
    """It rounds to 16 bits, so its promise is made on the real library, as `diagnose` makes it."""
    options = BACKENDS["whisper.cpp"].options_for(settings, "library", None)
    run = wb.trace(audio, backend="whisper.cpp", model="tiny", replay=False, n_threads=1, **options)
    return pasting.words_of(run)


@pytest.fixture(scope="module")
def promised():
    """The words for each (audio, settings). Profiles that agree in them work them out once."""
    known = {}

    def words(backend, cases):
        new = [case for case in dict.fromkeys(cases) if case not in known]
        if backend == "whisper.cpp":
            known.update((case, on_whisper_cpp(*case)) for case in new)
        else:
            known.update(zip(new, pasting.emulated_words(new), strict=True))
        return [known[case] for case in cases]

    return words


@pytest.fixture(scope="module")
def pasted(tmp_path_factory):
    """The text that a snippet gives. Profiles that agree in code and set-up run it once."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder := tmp_path_factory.mktemp("pasted"))
        pasting.remember_requests(patch)
        pasting.remember(patch, ReferenceDecoder, "encoding")
        for module, owner, method in (ENCODERS[name] for name in BACKENDS if name in ENCODERS):
            pasting.remember(patch, getattr(importlib.import_module(module), owner), method)

        @cache
        def run(host, code, before, audio):
            with pytest.MonkeyPatch.context() as own:
                return host(own, folder)(code, before, audio).split()

        yield run


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("backend", "profile"), PROFILES)
def test_every_remedys_snippet_gives_the_promised_text(backend, profile, promised, pasted):
    start, host = starting_point(backend, profile), pasting.host_of(backend, profile)
    changes = [each for each in pasting.adjustments(start, pasting.remedies()) if each.snippet]
    if backend == "whisper.cpp":  # its voice filter needs a model file: the benchmark runs that
        changes = [change for change in changes if not change.after.vad_filter]
    texts = promised(backend, [(clip_for(each), pasting.fixed(each).settings) for each in changes])
    wrong = {}
    for change, expected in zip(changes, texts, strict=True):
        try:
            text = pasted(host, change.snippet, change.setup.settings, clip_for(change))
            if expected not in (None, text):
                wrong[change.name] = f"wrote {text}, and not {expected}"
        except Exception as error:
            wrong[change.name] = repr(error)
    assert not wrong, "\n".join(f"{name}: {fault}" for name, fault in wrong.items())
    assert len({tuple(text) for text in texts if text}) > 1  # else one call for all would pass


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("backend", "profile"), PROFILES)
def test_a_snippet_holds_every_change_that_it_names_or_says_why_there_is_none(backend, profile):
    """On a short clip many changes leave the text as it is, so the code itself is compared."""
    changes = [*pasting.remedies(), *other_engines_values()]
    left_out = []
    for change in pasting.adjustments(starting_point(backend, profile), changes):
        if change.snippet is None:
            assert change.how[-1].startswith("There is no code to paste. "), change.name
            continue
        engine, before = change.setup.engine, change.setup.settings
        for name in filter(change.after.applies, set(change.names) - set(engine.implied)):
            without = change.after.replace(**{name: getattr(before, name)})
            other = engine.snippet(replace(change.change, after=without))
            if other is not None and code_of(other) == code_of(change.snippet):
                left_out.append(f"{name} of {change.name}")
    assert not left_out, "\n".join(left_out)


def code_of(snippet):
    """Without its comments, but for those that give a server's flags."""
    return ast.dump(ast.parse(snippet)), re.findall("# Start the server with .*", snippet)
