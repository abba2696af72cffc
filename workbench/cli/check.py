"""Find plumbing faults between a model and its inputs, with no weights."""

import argparse
import json
from collections.abc import Iterator
from typing import Any

import workbench as wb
from workbench.cli import shell


def _numbers(text: str) -> list[int]:
    return [int(part) for part in text.strip("[]()").replace("x", ",").split(",") if part.strip()]


def arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--model", help="an official name, a hub repository or a folder")
    add("--engine-dir", metavar="DIR", help="a TensorRT-LLM engine; its config files are enough")
    add("--vocabulary", help="the model whose tokenizer is in use")
    add("--prompt", help="the decoder's whole prompt, as text or as a JSON list of ids")
    add("--language", help="the language that is spoken")
    add("--backend", help="also check this backend's defaults")
    add("--profile", help="one of that backend's ways of running")
    add("--set", action="append", default=[], metavar="KEY=VALUE", help="a setting; repeatable")
    add("--batch-size", type=int, metavar="N", help="the most clips in one call")
    for name in ("end-id", "pad-id", "mel-bins", "sample-rate"):
        add(f"--{name}", type=int, metavar="N", help=f"the {name.replace('-', ' ')} in use")
    audio = parser.add_mutually_exclusive_group().add_argument
    audio("--audio", metavar="FILE", help="a file whose samples the engine gets unconverted")
    audio("--audio-shape", type=_numbers, metavar="N,N", help="the shape of the samples")
    add("--features-shape", type=_numbers, metavar="N,N", help="the shape of the features")


def run(given: argparse.Namespace) -> shell.Output:
    options = shell.options(given.backend or "trtllm", given.set)
    told = options.get("language")  # a setting says what the engine is told
    options |= {"language": given.language or told, "prompt_language": told}
    options |= {"batch_size": given.batch_size} if given.batch_size is not None else {}
    options |= {"vocabulary": given.vocabulary} if given.vocabulary else {}
    same = ("engine_dir", "backend", "profile", "end_id", "pad_id", "mel_bins", "sample_rate")
    findings = wb.check(
        given.model,
        prompt=_prompt(given.prompt),
        audio=given.audio or given.audio_shape,
        features=given.features_shape,
        **{name: getattr(given, name) for name in same} | options,
    )
    lines = [line for finding in findings for line in _lines(finding)]
    data = {"findings": [finding.to_dict() for finding in findings]}
    return shell.Output(data, lines or ["No findings."], len(findings))


def _prompt(text: str | None) -> Any:
    try:
        return json.loads(text) if text and text.startswith("[") else text
    except ValueError:
        return text


def _lines(finding: "wb.Finding") -> Iterator[str]:
    yield from shell.finding_lines([finding])
    if table := finding.details.get("table"):
        yield f"  {'you wrote':<22} {'id sent':>7}  the model reads"
        yield from (f"  {row['wrote']:<22} {row['id']:>7}  {row['reads']}" for row in table)
