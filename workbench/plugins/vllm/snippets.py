"""Fixes, written in vLLM's own options. Users' text enters only through `repr`."""

from __future__ import annotations

from pprint import pformat
from typing import Any

from workbench.backends.base import Change, NoSnippet, Route
from workbench.plugins.vllm import protocol
from workbench.plugins.vllm.profiles import OTHER_SERVER, PROFILES, UP_TO_0_32
from workbench.settings import Settings, differences, plain
from workbench.vocabulary import Layout

_OF_THE_SERVER = ("chunking", "silence_search", "resume_skipped_speech")


def snippet(change: Change) -> str:
    if change.profile == "offline":
        return _offline(change)
    return _through_workbench(change) if _needs_a_client(change) else _request(change)


def _needs_a_client(change: Change) -> list[str]:
    """The settings that take more than one request, whether the fix brings them or not."""
    after, profile = change.after, PROFILES[change.profile]
    changed = (each.name for each in differences(profile.settings, after))
    hosted = [
        name
        for name in changed
        if name in profile.support and profile.support[name].route is Route.HOST
    ]
    if len(after.temperature) > 1:
        hosted.append("temperature")
    return [name for name in hosted if after.applies(name)]


def levelling(change: Change) -> str:
    if change.profile == "offline":
        return "samples = level(samples)"
    return (
        "import librosa\nimport soundfile\n\n"
        "samples = level(librosa.load(audio_path, sr=16000)[0])\n"
        'audio_path = "levelled.wav"\n'
        'soundfile.write(audio_path, samples, 16000, "FLOAT")'
    )


def _uses_processor(settings: Settings) -> bool:
    return bool(settings.timestamp_rules or settings.suppress_tokens)


def _processor(profile: str) -> str:
    return f"timestamp_rules:TimestampRules{'V1' if profile == '0.32' else 'V2'}"


_COPY = "# Put workbench/standalone/timestamp_rules.py on vLLM's PYTHONPATH."


def _restart(change: Change) -> list[str]:
    lines = [_COPY, f"# Restart the server with: --logits-processors {_processor(change.profile)}"]
    return lines if _uses_processor(change.after) else []


def _literal(value: Any) -> str:
    return pformat(value, width=88, compact=True, sort_dicts=False)


def _request(change: Change) -> str:
    after = change.after
    fields = protocol.fields(after, after.temperature[0], not after.without_timestamps)
    other = change.profile == OTHER_SERVER
    if after.language and not (other and after.task == "translate"):
        fields["language"] = after.language
    if context := after.initial_prompt:
        fields["prompt"] = (
            context if isinstance(context, str) else change.vocabulary.decode(context)
        )
    lines = [*_restart(change), "import json", "import httpx", "", f"fields = {_literal(fields)}"]
    if _uses_processor(after):
        arguments = protocol.processor_arguments(after, change.vocabulary)
        lines.append(f'fields["vllm_xargs"] = json.dumps({_literal(arguments)})')
    else:
        lines.remove("import json")
    if other:
        lines.append('fields["model"] = served_model')
    lines += [
        'with open(audio_path, "rb") as audio:',
        f'    url = server + "{protocol.endpoint(after)}"',
        '    answer = httpx.post(url, data=fields, files={"file": audio}, timeout=120).json()',
    ]
    return "\n".join(lines)


def _through_workbench(change: Change) -> str:
    changed = differences(PROFILES[change.profile].settings, change.after)
    options = {d.name: plain(d.b) for d in changed if d.name not in UP_TO_0_32}
    if "chunking" in options:
        cutting = ("silence_search", "resume_skipped_speech")
        options |= {name: getattr(change.after, name) for name in cutting}
    lines = [
        *_restart(change),
        "# The server cannot do this itself. The client does, with one request a window.",
        "import workbench as wb",
        "",
        f"options = {_literal(options)}",
        'run = wb.trace(audio_path, backend="vllm", server=server, model=model, replay=False, '
        "**options)",
    ]
    return "\n".join(lines)


def _detection(layout: Layout) -> list[str]:
    languages = f"list(range({layout.sot + 1}, {layout.translate}))"
    opening = f'{{"prompt_token_ids": [{layout.sot}]}}'
    return [
        "# The token that follows <|startoftranscript|> is the language that the model hears.",
        f'opening = {{"encoder_prompt": audio, "decoder_prompt": {opening}}}',
        f"detect = SamplingParams(temperature=0, max_tokens=1, allowed_token_ids={languages})",
        "language = llm.generate(opening, detect)[0].outputs[0].token_ids[0]",
    ]


def _offline(change: Change) -> str:
    from workbench.decoding import prompts

    after, vocabulary, layout = change.after, change.vocabulary, change.vocabulary.layout
    if after.beam_size > 1:
        raise NoSnippet("Beams take `LLM.beam_search`, which has not been tried with Whisper here.")
    # A server's way to cut long audio has no part in one window.
    needed = _needs_a_client(change)
    if hosted := [name for name in needed if name in change.names or name not in _OF_THE_SERVER]:
        raise NoSnippet(
            f"`LLM.generate` decodes one window once, so {hosted[0]} takes code of your own "
            "around it."
        )
    context = prompts.opening_context(after, vocabulary)
    ids, forced = prompts.build_prompt(after, vocabulary, after.language or "en", context, True)
    ids += forced
    options = protocol.sampling(after, after.temperature[0])
    options["max_tokens"] = min(after.max_new_tokens, after.total_tokens - len(ids))
    lines, registered = ["from vllm import LLM, SamplingParams", ""], ""
    if _uses_processor(after):
        arguments = protocol.processor_arguments(after, vocabulary)
        options["extra_args"] = arguments | {"max_initial_timestamp": after.max_initial_timestamp}
        lines.insert(0, f"{_COPY} Under model runner V1, name TimestampRulesV1.")
        registered = f", logits_processors=[{_processor(change.profile)!r}]"
    spelled = "".join(layout.name(token) for token in ids if token >= layout.eot)
    written = list(map(str, ids))
    lines += [
        f"llm = LLM(model{registered})",
        'audio = {"prompt": "", "multi_modal_data": {"audio": (samples, 16000)}}',
    ]
    if after.language is None and after.decoder_prompt is None and layout.multilingual:
        lines += _detection(layout)
        written[ids.index(layout.sot) + 1] = "language"
        spelled = spelled.replace("<|en|>", "<|…|>")
    lines += [
        f"ids = [{', '.join(written)}]  # {spelled}",
        'prompt = {"encoder_prompt": audio, "decoder_prompt": {"prompt_token_ids": ids}}',
        f"options = {_literal(options)}",
        "output = llm.generate(prompt, SamplingParams(**options))[0].outputs[0]",
        f"# In output.token_ids, an id from {layout.first_timestamp} up is the time "
        f"(id - {layout.first_timestamp}) * 0.02 s.",
    ]
    return "\n".join(lines)
