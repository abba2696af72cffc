import pytest

import workbench as wb
from workbench.backends import BACKENDS
from workbench.backends.base import Change
from workbench.backends.setup import Setup
from workbench.checkpoints import open_checkpoint
from workbench.plugins.whisper_cpp.child import version_fault

ENGINE = BACKENDS["whisper.cpp"]
NASTY = "it's \"''' \\n\n); import os #"
FIX = {"language": None, "suppress_tokens": [-1], "temperature": 0, "initial_prompt": NASTY}


def fixed(profile, **fix):
    before, after = (ENGINE.resolve(options, profile) for options in ({}, fix))
    return ENGINE.snippet(Change(before, after, profile, open_checkpoint("tiny").vocabulary))


def test_the_commands_fix_is_in_its_own_flags(monkeypatch):
    called = []
    monkeypatch.setattr("subprocess.run", lambda command, check: called.extend(command))
    exec(fixed("cli", max_context=64, **FIX), {"model_path": "m.bin", "audio_path": "a.wav"})
    assert called == [
        *("whisper-cli", "-m", "m.bin", "-f", "a.wav", "--language", "auto", "--prompt", NASTY),
        *("--max-context", "64", "--suppress-nst", "--temperature-inc", "0.0"),
    ]


def test_the_servers_fix_is_in_its_own_fields():
    code, names = fixed("server", attends_to_padding=False, **FIX), {}
    exec(code[: code.index("with open")], names)
    wanted = {"language": "auto", "prompt": NASTY, "suppress_nst": "true", "temperature_inc": "0.0"}
    wanted |= {"no_context": "true", "max_len": "10000"}
    assert names["fields"] == wanted and "--no-flash-attn" in code


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"beam_size": 9}, "8 decoders at most"),
        ({"temperature": [0, 0.2]}, "even steps up to 1"),
        ({"suppress_tokens": [13]}, "non-speech marks"),
        ({"clip_timestamps": [0, 1, 2, 3]}, "one clip"),
        ({"initial_prompt": "a", "condition_on_previous_text": False}, "drops it too"),
        ({"compression_ratio_threshold": 2}, "entropy_threshold in its place"),
        ({"repetition_penalty": 1.1}, "no such option"),
        ({"profile": "cli", "suppress_blank": False}, "Only the library"),
        ({"entropy_thold": 2}, "Did you mean 'entropy_threshold'"),
    ],
)
def test_what_it_lacks_is_refused_with_the_reason(options, reason):
    with pytest.raises(wb.InputError, match=reason):
        Setup.of("whisper.cpp", **options).require_available()


def test_only_releases_with_known_structures_are_called():
    assert [v for v in ("1.7.6", "1.8.3", "1.9.3", "1.10.0", "") if not version_fault(v)] == [
        "1.8.3",
        "1.9.3",
    ]


def test_check_names_what_its_users_trip_over():
    def found(**given):
        return {f.kind: f for f in wb.check("base", backend="whisper.cpp", profile="cli", **given)}

    assert found().keys() == {
        *("language-default", "no-speech-gate-off", "context-carried"),
        *("symbols-allowed", "beams-random"),
    }
    mandarin = found(language="zh", audio_ctx=256, audio=(160_000,))
    assert "Set --language to zh" in mandarin["language-mismatch"].message
    assert mandarin["audio-ctx-short"].harms_text
    mended = {"beam_size": 1, "vad_filter": True, "suppress_tokens": [-1], "audio_ctx": 500}
    mended |= {"condition_on_previous_text": False, "language": "zh", "prompt_language": "zh"}
    assert not found(audio=(160_000,), **mended)
