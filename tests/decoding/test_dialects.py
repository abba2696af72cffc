"""How a runtime's variants plug into the reference. No model is needed."""

import subprocess
import sys

import pytest

from workbench.decoding import search, transcription  # noqa: F401  (they mark their functions)
from workbench.decoding.dialects import VARYING, Varying
from workbench.errors import InputError
from workbench.settings import Settings


def test_every_setting_that_varies_a_function_has_a_variant():
    switches = [(function, switch) for function in VARYING for switch in function.switches]
    assert len(switches) > 20
    assert [(f.usual.__name__, switch) for f, switch in switches if not f.has_variant(switch)] == []


@pytest.fixture
def varying():
    function = Varying(lambda settings: ["usual"], ("masks_special_tokens", "beam_draws"))
    yield function
    VARYING.remove(function)


def test_the_first_setting_has_the_first_word_whichever_was_registered_first(varying):
    varying.variant("beam_draws")(lambda usual, s: ["draws", *usual(s)])
    varying.variant("masks_special_tokens")(lambda usual, s: ["masks", *usual(s)])
    assert varying(Settings()) == ["usual"]
    assert varying(Settings(beam_draws=True)) == ["draws", "usual"]
    both = Settings(beam_draws=True, masks_special_tokens=True)
    assert varying(both) == ["masks", "draws", "usual"]


def test_a_setting_whose_dialect_is_missing_is_refused_unless_it_has_no_effect(varying):
    assert varying(Settings(beam_draws=True, beam_size=1)) == ["usual"]
    with pytest.raises(InputError, match=r"beam_draws=true .* not installed.* beam_draws=false"):
        varying(Settings(beam_draws=True, beam_size=2))


def test_a_dialect_of_the_core_is_found_without_loading_a_plug_in():
    program = (
        "import sys; from workbench.decoding import prompts; from workbench import Settings\n"
        "print(prompts.token_cap(Settings(context_cap_budget=100), 20, 0))\n"
        "print([name for name in sys.modules if name.startswith('workbench.plugins.')])"
    )
    printed = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert printed.stdout.split() == ["60", "[]"], printed.stderr
