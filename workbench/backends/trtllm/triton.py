"""Fixes, written as edits to Triton's whisper_bls, as read in tensorrtllm_backend v0.18.1.

That model has no runner. It sends its inputs to the model tensorrt_llm, whose config.pbtxt names
them. Each edit opens with a comment that says where it goes.
"""

from __future__ import annotations

import textwrap

from workbench.backends.base import Change, NoSnippet
from workbench.backends.trtllm import snippets
from workbench.settings import DECLARATIONS, Settings

PROFILES = ("triton", "triton-client")
_MODEL = "# In whisper_bls/1/model.py,"
_CONFIG = "# In tensorrt_llm/config.pbtxt,"
# A setting: the input that carries it, and its type.
_INPUTS = {
    "max_new_tokens": ("request_output_len", "int32"),
    "beam_size": ("beam_width", "int32"),
    "length_penalty": ("len_penalty", "float32"),
    "repetition_penalty": ("repetition_penalty", "float32"),
    "presence_penalty": ("presence_penalty", "float32"),
    "frequency_penalty": ("frequency_penalty", "float32"),
    "no_repeat_ngram_size": ("no_repeat_ngram_size", "int32"),
}
LEVELLING = "# In the client, before it pads the audio:\nwaveform = level(waveform)"


def edits(change: Change) -> str:
    snippets.require_one_window(change)
    names = change.names
    samples = {"temperature", "top_k", "seed", "best_of"} & {*names}
    if samples or any(DECLARATIONS[name].group == "fallback" for name in names):
        raise NoSnippet(
            "Triton's model sends one request for each clip. Retries need a loop around that "
            "request, in `_prepare_llm_response` of whisper_bls/1/model.py."
        )
    parts = (part(change) for part in (_tokenizer, _prompt, _padding, _inputs, _ban, _beams))
    return "\n\n".join("\n".join(lines) for lines in parts if lines)


def _tokenizer(change: Change) -> list[str]:
    if "vocabulary" not in change.names:
        return []
    layout, place = change.vocabulary.layout, f"{_MODEL} in place of `self.tokenizer = …`:"
    if layout.multilingual:
        return [place, f"self.tokenizer = get_tokenizer(num_languages={layout.languages})"]
    return [
        place,
        "# (Copy gpt2.tiktoken from openai-whisper's assets into that folder.)",
        f"self.tokenizer = get_tokenizer('gpt2', num_languages={layout.languages})",
    ]


def _prompt(change: Change) -> list[str]:
    others = [name for name in change.names if name != "vocabulary"]
    if not snippets.changes_prompt(others):
        return []
    if snippets.detects(change):
        raise NoSnippet(
            "Triton's model detects no language, and that would take a second request in "
            "whisper_bls/1/model.py. Name the language in TEXT_PREFIX instead."
        )
    ids = snippets.prompt_ids(change)
    text = snippets.prompt_text(ids, change.vocabulary)
    if change.vocabulary.encode(text) != ids:
        raise NoSnippet("TEXT_PREFIX is text, and no text gives the ids of this prompt.")
    return ["# In the client, send this as TEXT_PREFIX:", f"whisper_prompt = {text!r}"]


def _padding(change: Change) -> list[str]:
    """Whatever the client added, and whatever `zero_pad` says."""
    settings = change.after
    if "padding" not in change.names and "pad_waveform_to" not in change.names:
        return []
    lines = [f"{_MODEL} just before `mel = …`:", "wav = wav[:wav_len]"]
    if settings.padding == "waveform":
        lines.append("wav = torch.nn.functional.pad(wav, (0, 480000 - len(wav)))")
    elif step := 16_000 * settings.pad_waveform_to:
        lines.append(f"wav = torch.nn.functional.pad(wav, (0, {step} - len(wav) % {step}))")
    return [*lines, f"target = {0 if settings.padding == 'none' else 3000}"]


def _inputs(change: Change) -> list[str]:
    settings, lines = change.after, []
    for name in filter(_INPUTS.__contains__, change.names):
        (key, kind), value = _INPUTS[name], getattr(settings, name)
        if name in snippets.PENALTIES and value == getattr(Settings, name):
            lines.append(f"input_dict.pop({key!r}, None)")
        else:
            lines.append(f"input_dict[{key!r}] = np.array([[{value}]], dtype=np.{kind})")
    if "suppress_tokens" in change.names:
        if ids := change.vocabulary.suppressed(settings.suppress_tokens):
            lines += [
                *textwrap.wrap(f"banned = {ids}", 96, subsequent_indent="    "),
                "ends = range(1, len(banned) + 1)  # each id is a word of its own",
                "input_dict['bad_words_list'] = np.array([[banned, ends]], dtype=np.int32)",
            ]
        else:
            lines.append("input_dict.pop('bad_words_list', None)")
    return [f"{_MODEL} just after `input_dict = …`:", *lines] if lines else []


def _ban(change: Change) -> list[str]:
    if change.before.no_repeat_ngram_size or not change.after.no_repeat_ngram_size:
        return []
    return [
        f"{_CONFIG} add this to `input`. Only the backend tensorrtllm reads it:",
        '#   { name: "no_repeat_ngram_size" data_type: TYPE_INT32 dims: [ 1 ]',
        "#     reshape: { shape: [ ] } optional: true }",
    ]


def _beams(change: Change) -> list[str]:
    if (beams := change.after.beam_size) <= change.before.beam_size:
        return []
    return [
        f"{_CONFIG} set the parameter max_beam_width to {beams}, and decoupled to false.",
        "",
        f"{_MODEL} in place of the first `output_ids = …`:",
        "# (As it stands, it joins all the beams into one text.)",
        "beams = pb_utils.get_output_tensor_by_name(llm_response, 'output_ids').as_numpy()",
        "output_ids = [token for token in beams[0, 0].tolist() if token >= 0]",
    ]
