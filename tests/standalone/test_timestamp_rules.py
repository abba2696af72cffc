import runpy
import sys
from types import ModuleType
from types import SimpleNamespace as Plain

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from workbench.standalone import timestamp_rules
from workbench.standalone.timestamp_rules import RequestRules, TrtllmTimestampRules
from workbench.vocabulary import LAYOUTS

SIZE, EOT, ZERO = 51865, 50257, 50364
PROMPT = [50258, 50259, 50359]
CONFIG = Plain(model_config=Plain(get_vocab_size=lambda: SIZE), speculative_config=None)


@st.composite
def steps(draw):
    """A history whose timestamps move forward, and logits near the vote's tipping point."""
    latest, output = ZERO, []
    for is_timestamp in draw(st.lists(st.booleans(), max_size=8)):
        latest = min(SIZE - 1, latest + draw(st.sampled_from([0, 1, 70, 900])) * is_timestamp)
        output.append(latest if is_timestamp else draw(st.integers(0, EOT - 1)))
    output = [ZERO, *output] if output and output[0] < ZERO else output
    row = torch.from_numpy(np.random.default_rng(draw(st.integers(0, 999))).normal(size=SIZE))
    row[ZERO:] += draw(st.floats(-7, 1))
    return output, row.float()


def openai(output, row):
    from whisper.decoding import ApplyTimestampRules

    tokenizer = Plain(no_timestamps=ZERO - 1, timestamp_begin=ZERO, eot=EOT)
    logits = row[None].clone()
    ApplyTimestampRules(tokenizer, len(PROMPT), 50).apply(logits, torch.tensor([PROMPT + output]))
    return logits[0]


def request(allowed=None, **arguments):
    return Plain(extra_args=arguments or None, allowed_token_ids=allowed)


def vllm_class(name):
    """From a copy of the file, over an empty base class: vLLM is no dependency."""
    copied = runpy.run_path(timestamp_rules.__file__)
    _, module, parent = copied["_VLLM_CLASSES"][name]
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, module, fake := ModuleType(module))
        setattr(fake, parent, type(parent, (), {"__init__": lambda *_: None}))
        return copied["__getattr__"](name)


V1, V2 = vllm_class("TimestampRulesV1"), vllm_class("TimestampRulesV2")


def through_v1(prompt, output, row):
    rules = V1(CONFIG, "cpu", False).new_req_logits_processor(request())
    return rules(prompt, output, row)


def through_v2(prompt, output, row):
    tokens = torch.full((3, 448), 7)
    tokens[2, : len(prompt + output)] = torch.tensor(prompt + output)
    lengths = Plain(np=np.array([1, 1, len(prompt)]))
    processor = V2(CONFIG, Plain(all_token_ids=Plain(gpu=tokens), prompt_len=lengths))
    assert processor.add_request(2, request())
    assert not processor.add_request(0, request(timestamp_rules=0))
    positions = torch.tensor([len(prompt + output) - 1, 0])
    step = Plain(expanded_idx_mapping=torch.tensor([2, 0]), pos=positions)
    ours, other = processor.apply(torch.stack([row, row]), step)
    assert torch.equal(other, row)
    return ours


def through_trtllm(prompt, output, row):
    logits = torch.cat([row, torch.full((7,), 99.0)])[None, None]  # the engine pads the vocabulary
    TrtllmTimestampRules(SIZE)(0, logits, [prompt + output], 0, None)
    return logits[0, 0, :SIZE]


def through_numpy(prompt, output, row):
    return torch.from_numpy(RequestRules(SIZE)(prompt, output, row.numpy()))


ROUTES = pytest.mark.parametrize("route", [through_v1, through_v2, through_trtllm, through_numpy])


@ROUTES
@settings(max_examples=60)
@given(step=steps(), forced=st.sampled_from([0, 1, 3]), context=st.booleans())
def test_every_processor_masks_what_openai_whisper_masks(route, step, forced, context):
    """Also when the first timestamp is in the prompt, where vLLM's verbose_json puts it."""
    output, row = step
    prompt = [50361, ZERO + 900, 11][: 3 * context] + PROMPT + output[:forced]
    assert torch.equal(route(prompt, output[forced:], row.clone()), openai(output, row))


@ROUTES
@settings(max_examples=20)
@given(step=steps(), given=st.sampled_from([1, 2]))
def test_the_model_may_first_finish_a_prompt_that_stops_short(route, step, given):
    output, row = step
    for written in range(given, 3):
        edited = route(PROMPT[:given], PROMPT[given:written], row.clone())
        assert edited.isinf().nonzero().tolist() == [[ZERO - 1]]
    edited = route(PROMPT[:given], PROMPT[given:] + output, row.clone())
    assert torch.equal(edited, openai(output, row))


@ROUTES
def test_a_request_for_no_timestamps_is_left_alone(route):
    assert route([*PROMPT, ZERO - 1], [11], torch.zeros(SIZE)).isfinite().all()


def test_the_servers_own_language_detection_is_left_alone():
    assert V1(CONFIG).new_req_logits_processor(request(allowed=[50259, 50260])) is None
    assert not V2(CONFIG, None).add_request(0, request(allowed=[50259, 50260]))


def test_the_special_ids_are_the_vocabularys():
    for size, layout in LAYOUTS.items():
        rules = RequestRules(size)
        assert (rules.eot, rules.first_timestamp) == (layout.eot, layout.first_timestamp)


def test_tensorrt_llm_refuses_beams():
    with pytest.raises(ValueError, match="num_beams=1"):
        TrtllmTimestampRules(SIZE, num_beams=2)
    with pytest.raises(ValueError, match="num_beams=1"):
        TrtllmTimestampRules(SIZE)(0, torch.zeros(1, 2, SIZE), [PROMPT, PROMPT], 0)


@pytest.mark.parametrize("name", ["timestamp_rules", "max_initial_timestamp", "suppress_tokens"])
def test_a_bad_argument_fails_its_request_and_not_the_engine(name):
    with pytest.raises(ValueError, match=f"{name} must be"):
        V1.validate_params(request(**{name: "probe"}))


@pytest.mark.parametrize(
    ("output", "masked"),
    [
        ([], 51814),
        ([ZERO], 1502),
        ([ZERO, 11, ZERO + 100], 50358),
        ([ZERO, 11, ZERO + 100, ZERO + 100, 11], 102),
    ],
)
def test_the_posted_begin_index_switches_the_grammar_off(output, masked):
    from transformers import WhisperTimeStampLogitsProcessor

    config = Plain(
        no_timestamps_token_id=ZERO - 1, eos_token_id=EOT, max_initial_timestamp_index=50
    )
    row = torch.zeros(SIZE).index_fill(0, torch.tensor([11, EOT]), 20)  # so the vote never fires

    def count(begin_index):
        processor = WhisperTimeStampLogitsProcessor(config, begin_index)
        return int(processor(torch.tensor([output], dtype=torch.long), row[None]).isinf().sum())

    assert count(0) == RequestRules(SIZE)(PROMPT, output, row.clone()).isinf().sum() == masked
    assert count(ZERO) == 1
