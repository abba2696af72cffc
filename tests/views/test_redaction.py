import json
import re
import shutil
from dataclasses import replace

import mistune
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markupsafe import Markup

import workbench as wb
from tests.material import emulated, transcript
from workbench.cli import main
from workbench.experiments.explain.result import Count, Culprit, Fix
from workbench.sentences import Private, Sentence
from workbench.settings.privacy import assignments
from workbench.views.focus import Focus
from workbench.views.report import redaction


@pytest.fixture(scope="module")
def private(looping, tmp_path_factory):
    """An explanation with a secret in every place that can hold one."""
    clip = shutil.copy(wb.bundled("one-talker"), tmp_path_factory.mktemp("SECRET") / "SECRET.flac")
    good = emulated(clip, initial_prompt="SECRET prompt", suppress_tokens=[31337])
    good = replace(good, notes=("SECRET",), model=replace(good.model, name="/SECRET/model"))
    good = replace(good, options={**good.options, "server": "SECRET"}, versions={"at": "/SECRET"})
    texts = dict.fromkeys(("name", "judgement", "text", "rebuild", "snippet"), "SECRET")
    fix = Fix(
        settings={"hotwords": "SECRET words", "beam_size": 4},
        **{"outcome": "cure", "cures": Count(3, 4), "route": "argument", "how": ("SECRET",)},
        **{"cost": 1, "harm": None, "harm_to_repeats": None, "evidence": "emulated", **texts},
    )
    fix = replace(fix, name=assignments(fix.settings))
    prompt = {"initial_prompt": "SECRET prompt"}
    summary = [Sentence("With {it} it stops.", it=assignments(prompt)), Sentence("Beams help too.")]
    reason = Private("/home/me/engine is gone")
    caveats = ["SECRET", Sentence("{B} was not confirmed: {reason}.", reason=reason)]
    return wb.Explanation(
        *(looping, good, "loop", "setting", ("initial_prompt",)),
        **{"summary": summary, "fixes": [fix], "script": "SECRET", "caveats": caveats},
        culprits=(Culprit("initial_prompt", "null", "SECRET prompt", "Text to go on from."),),
    )


def test_a_redacted_report_or_summary_keeps_the_numbers_and_none_of_the_secrets(private, tmp_path):
    page = wb.report(private, tmp_path / "r.html", redact=True).read_text(encoding="utf-8")
    assert page.count("data:image/png") == 3 and "<audio" not in page
    secrets = [
        "SECRET",
        "31337",
        "/home/me",
        "two-talkers",
        "second floor",
        "aggress",
        private.bad.audio.sha256[:16],
    ]
    for text in (re.sub('base64,[^"]*', "", page), wb.summary(private, redact=True)):
        assert [secret for secret in secrets if secret in text] == []
        assert not re.search(rf"\b(old|{private.bad.tokens[-1]})\b", text)
        for kept in (
            "step 9, 87 repeats",
            "Beams help too.",
            "beam_size=4",
            "3 of 4",
            "not confirmed",
        ):
            assert kept in text
    plain = wb.summary(private)
    assert all(word in plain for word in ("SECRET prompt", "31337", "second floor"))


def test_redaction_keeps_a_fixs_code_unless_that_could_spell_a_prompt(guarded):
    assert "num_beams" in wb.summary(guarded, redact=True)
    settings = guarded.bad.settings.replace(initial_prompt="a")
    prompted = replace(guarded, bad=replace(guarded.bad, settings=settings))
    text = wb.summary(prompted, redact=True)
    assert "num_beams" not in text and "code is left out" in text and "rests on emulation" in text


def test_the_redacted_plots_are_drawn_from_data_with_no_text_or_sound(private):
    blank = redaction.blank_trace(private.bad)
    focus = redaction.blank_focus(Focus.on(private.bad), blank)
    assert blank.token_ids() == {0, 1} and blank.text == "" and blank.recording is None
    assert focus.window.mel is None and "attention" not in focus.signals
    assert [(loop.unit, loop.onset, loop.count) for loop in focus.loops] == [("…", 9, 87)]
    assert (focus.signals["entropy"] == private.bad.windows[0].attempt.steps.after.entropy).all()


def test_a_redacted_summary_does_not_clear_a_text_that_is_likely_wrong():
    clip = wb.bundled("two-talkers")
    found = wb.inspect(emulated(clip, beam_size=4), audio=clip)
    assert "no gross fault, but about" in found.state
    assert found.state in wb.summary(found.run, redact=True).replace("\\", "")


def test_a_redacted_transcript_loses_its_file_name():
    text = wb.summary(transcript("SECRET " * 20, name="SECRET.txt"), redact=True)
    assert "SECRET" not in text and "transcript loops" in text


def test_a_summary_is_short_and_has_what_a_maintainer_asks_for(looping, recovered):
    text = wb.summary(wb.compare(looping, recovered))
    for words in (
        "A (trtllm example-file) loops",
        "| `max_new_tokens` | `96` | `224` |",
        "ctranslate2",
    ):
        assert words in text
    assert len(text) < 3500


@settings(max_examples=150)
@given(
    st.lists(st.sampled_from([*"`*_|$<>[]()!#&\\~\n a", "```", "<script>", "&lt;"])).map("".join)
)
def test_any_name_and_any_transcript_stay_text_in_markdown(text):
    run = transcript(f"x{text}x", name=f"x{text}x")
    html = mistune.create_markdown(escape=False, plugins=["table", "strikethrough"])(
        wb.summary(run)
    )
    shapes = re.findall(r"<(\w+)", html)
    assert set(shapes) <= {
        "p",
        "strong",
        "pre",
        "code",
        "table",
        "thead",
        "tbody",
        "tr",
        "th",
        "td",
        "ul",
        "li",
    }
    assert shapes.count("th") == 2 and shapes.count("pre") == 1
    assert (
        Markup(re.search("<pre><code[^>]*>(.*)\n</code></pre>", html, re.S)[1]).unescape()
        == run.text
    )


def test_the_command_writes_each_form(clean, tmp_path, capsys):
    saved = str(clean.save(tmp_path / "run.trace"))
    assert main(["report", saved, "--out", str(tmp_path / "bug.md"), "--redact", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["report"].endswith("bug.md")
    assert "shows no fault" in (tmp_path / "bug.md").read_text(encoding="utf-8")
    assert "second floor" not in (tmp_path / "bug.md").read_text(encoding="utf-8")
    assert main(["report", saved, "--out", str(tmp_path / "r.html"), "--redact", "--audio"]) == 2
    assert "holds no audio" in capsys.readouterr().err and not (tmp_path / "r.html").exists()
