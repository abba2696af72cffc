import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Tokenizer
from tokenizers.models import WordLevel

import workbench as wb
from tests.material import emulated, kinds
from tests.trtllm_stand_in import write_engine
from workbench.backends import BACKENDS
from workbench.backends.faster_whisper.loading import converted_folder
from workbench.checkpoints import open_checkpoint
from workbench.checkpoints.description import PromptRoom
from workbench.cli import main
from workbench.vocabulary import OFFICIAL

PROMPT = "<|startoftranscript|><|en|><|transcribe|><|notimestamps|>"
NAMES = st.sampled_from(sorted(OFFICIAL))


def found(*arguments, **options):
    return [finding.kind for finding in wb.check(*arguments, **options)]


def test_the_leaderboards_fault_has_its_table():
    (finding,) = wb.check("large-v2", vocabulary="large-v3")
    assert finding.kind == "vocabulary-mismatch"
    assert [tuple(row.values()) for row in finding.details["table"]] == [
        ("<|startoftranscript|>", 50258, "<|startoftranscript|>"),
        ("<|en|>", 50259, "<|en|>"),
        ("<|transcribe|>", 50360, "<|startoflm|>"),
        ("<|notimestamps|>", 50364, "<|0.00|>"),
        ("<|endoftext|>", 50257, "<|endoftext|>"),
    ]


@pytest.mark.parametrize("model", ["tiny.en", "small.en"])
def test_an_english_only_model_misreads_even_the_end_id(model):
    table = wb.check(model, vocabulary="large-v3")[0].details["table"]
    reads = ["<|en|>", "<|zh|>", "<|startofprev|>", "<|0.02|>", "<|startoftranscript|>"]
    assert [row["reads"] for row in table] == reads


@given(NAMES, NAMES)
def test_official_pairs_have_a_finding_exactly_when_their_ids_differ(model, vocabulary):
    kinds = found(model, vocabulary=vocabulary)
    assert kinds[:1] == ["vocabulary-mismatch"] * (OFFICIAL[model] != OFFICIAL[vocabulary])


@pytest.mark.parametrize(
    ("model", "options", "kind"),
    [
        ("tiny", {"features": (80, 1100)}, "features-unpadded"),
        ("tiny", {"padding": "none"}, "features-unpadded"),
        (
            "tiny",
            {"features": np.pad(np.ones((80, 9)), ((0, 0), (0, 2991)))},
            "features-zero-padded",
        ),
        ("small.en", {"prompt": PROMPT}, "english-only-prompt"),
        ("small.en", {"backend": "trtllm"}, "english-only-prompt"),
        ("large-v2", {"backend": "trtllm", "profile": "triton"}, "vocabulary-mismatch"),
        ("Systran/faster-whisper-large-v3", {"vocabulary": "tiny"}, "vocabulary-mismatch"),
        ("large-v3", {"mel_bins": 80}, "mel-mismatch"),
        ("openai/whisper-large-v2", {"features": (1, 128, 3000)}, "mel-mismatch"),
        ("tiny", {"prompt": PROMPT, "language": "zh"}, "language-mismatch"),
        ("tiny.en", {"language": "zh"}, "language-mismatch"),
        ("tiny", {"prompt": PROMPT.replace("<|en|>", "<|cn|>")}, "prompt-malformed"),
        ("tiny", {"language": "yue"}, "prompt-malformed"),
        ("tiny", {"prompt": [50259, 50359]}, "prompt-malformed"),
        ("tiny", {"audio": (np.zeros(99), 44_100)}, "sample-rate-mismatch"),
        ("tiny", {"audio": np.zeros((16_000, 2))}, "audio-shape"),
        ("tiny", {"audio": np.array([-32_768, 5], np.int16)}, "audio-scale"),
        ("tiny", {"audio": [40 * 16_000], "chunking": "none"}, "audio-too-long"),
        ("tiny.en", {"end_id": 50257}, "end-id-mismatch"),
        ("tiny", {"pad_id": 50256}, "pad-id-mismatch"),
        ("tiny", {"backend": "faster-whisper", "temperature": 0}, "fallback-off"),
        ("tiny", {"max_new_tokens": 445}, "token-cap"),
        ("tiny", {"backend": "trtllm", "audio": [25 * 16_000]}, "token-cap"),
        ("tiny", {"prompt": "<|startoftranscript|><|en|><|transcribe|>"}, "timestamps-unenforced"),
        ("turbo", {"backend": "faster-whisper"}, "no-speech-gate-off"),
        ("distil-large-v3", {"language": "de"}, "language-mismatch"),
        (
            "distil-whisper/distil-large-v2",
            {"prompt": PROMPT.replace("en", "de")},
            "language-mismatch",
        ),
        ("large-v2", {"backend": "trtllm", "language": "zh"}, "language-mismatch"),
        (
            "large-v3",
            {"backend": "trtllm", "profile": "sherpa", "language": "en"},
            "language-mismatch",
        ),
        (
            "tiny",
            {"backend": "vllm", "profile": "0.32", "initial_prompt": "Hi"},
            "prompt-malformed",
        ),
        ("tiny", {"backend": "transformers", "max_new_tokens": 445}, "token-cap"),
        ("tiny", {"audio": [16_000], "clip_timestamps": [0, 1, 5]}, "clip-past-end"),
        ("tiny", {"backend": "faster-whisper", "clip_timestamps": [3, 5, 0, 2]}, "clip-order"),
    ],
    ids=lambda value: "-".join(value) if isinstance(value, dict) else value,
)
def test_each_plumbing_fault_gives_its_own_finding_and_no_other(model, options, kind):
    assert found(model, **options) == [kind]


@pytest.mark.parametrize("backend", [None, "faster-whisper", "transformers", "trtllm"])
def test_a_sound_set_up_gives_no_finding(backend):
    given = {"end_id": 50257, "pad_id": 50257, "mel_bins": 128, "features": (128, 3000)}
    given |= {"audio": wb.bundled("noise"), "prompt": PROMPT, "language": "en"}
    assert found("large-v3", backend=backend, vocabulary="large-v3", **given) == []


@pytest.mark.parametrize(
    ("backend", "profile"), [(name, p) for name in BACKENDS for p in BACKENDS[name].profiles]
)
def test_no_backends_untouched_defaults_give_a_finding(backend, profile):
    findings = wb.check("large-v3", backend=backend, profile=profile)
    remarked = backend == "whisper.cpp"  # whose defaults are traps; see its own tests
    assert [f.kind for f in findings if f.harms_text or not remarked] == []


@pytest.mark.parametrize(
    ("model", "options"),
    [
        ("tiny", {"backend": "vllm", "initial_prompt": "Hi", "max_new_tokens": 448}),
        ("tiny", {"backend": "vllm", "without_timestamps": False, "language": "zh"}),
        ("tiny", {"backend": "vllm", "profile": "openai-compatible", "without_timestamps": False}),
        ("tiny", {"backend": "transformers", "initial_prompt": "Hi"}),
        ("tiny", {"backend": "faster-whisper", "initial_prompt": "a " * 300}),
        ("tiny", {"backend": "trtllm", "language": "zh", "prompt_language": "zh"}),
        ("tiny", {"backend": "trtllm", "language": "zh", "prompt": PROMPT.replace("en", "zh")}),
        ("turbo", {"backend": "faster-whisper", "vad_filter": True}),
        ("distil-large-v3", {"backend": "faster-whisper", "language": "en"}),
    ],
    ids=lambda value: "-".join(value) if isinstance(value, dict) else value,
)
def test_what_an_engine_copes_with_gives_no_finding(model, options):
    assert found(model, **options) == []


def test_on_the_command_line_a_language_that_is_set_is_what_the_engine_is_told():
    flags = ["check", "--model", "tiny", "--backend", "trtllm", "--strict", "--language", "zh"]
    assert (main(flags), main([*flags, "--set", "language=zh"])) == (1, 0)


def test_a_batchs_prompts_are_held_to_the_engines_max_input_len(tmp_path):
    def harms(text, **options):
        findings = wb.check(engine_dir=tmp_path, initial_prompt=text, **options)
        assert all("--max_input_len" in finding.message for finding in findings)
        return [finding.harms_text for finding in findings]

    write_engine(tmp_path)
    assert harms("a " * 9) == harms("a " * 23, batch_size=4) == []
    assert harms("a " * 24, batch_size=4) == harms("a " * 24, features=(4, 3000, 80)) == [True]
    assert (harms("a " * 24), harms("欸" * 110)) == ([False], [True])
    write_engine(tmp_path, plugin_config={"remove_input_padding": False})
    assert harms("a " * 10, batch_size=1) == [True]


@given(st.integers(1, 64), st.integers(1, 64), st.integers(1, 448))
def test_as_many_prompts_fit_as_the_pooled_room_holds(each, pooled, length):
    fitting = PromptRoom(each, pooled).fitting(length)
    assert fitting * length <= each * pooled < (fitting + 1) * length


def test_an_engine_is_held_to_the_limits_that_it_was_built_with(tmp_path):
    write_engine(tmp_path)
    assert found("tiny", engine_dir=tmp_path, beam_size=4, max_new_tokens=110) == []
    wrong = {"beam_size": 5, "max_new_tokens": 111, "features": (80, 3000), "vocabulary": "turbo"}
    assert found("base", engine_dir=tmp_path, **wrong) == [
        *("model-mismatch", "vocabulary-mismatch", "features-shape", "token-cap", "beam-width")
    ]
    (tmp_path / "decoder/rank0.engine").unlink()
    assert found(engine_dir=tmp_path) == ["engine-incomplete"]
    (tmp_path / "encoder/rank0.engine").unlink()
    assert found(engine_dir=tmp_path) == []


def test_a_ctranslate2_folder_without_its_tokenizer_gets_faster_whispers_guesses(tmp_path):
    whole = converted_folder(open_checkpoint("tiny"))
    assert found(whole) == found(open_checkpoint("tiny").folder) == []
    shutil.copy(whole / "config.json", tmp_path)
    (tmp_path / "vocabulary.json").write_text(json.dumps([""] * 51866))
    assert found(tmp_path) == ["vocabulary-mismatch", "mel-mismatch"]
    assert "<|transcribe|> as <|translate|>" in wb.check(tmp_path)[0].message
    ids = {"<|endoftext|>": 50257, "<|translate|>": 50359}
    Tokenizer(WordLevel(ids, "<|endoftext|>")).save(str(tmp_path / "tokenizer.json"))
    (tmp_path / "preprocessor_config.json").write_text('{"feature_size": 128}')
    assert found(tmp_path) == []


def test_a_broken_set_up_is_warned_of_and_still_runs():
    with pytest.warns(UserWarning, match=r"vocabulary-mismatch.*<\|notimestamps\|> as <\|0.00\|>"):
        run = emulated(wb.bundled("one-talker"), vocabulary="large-v3", max_new_tokens=4)
    assert run.tokens and "vocabulary-mismatch" in kinds(run)


def test_the_command_needs_no_torch_and_no_hub():
    code = "import sys; sys.modules.update(dict.fromkeys(['torch', 'huggingface_hub']));"
    code += "from workbench.cli import main; sys.exit(main(sys.argv[1:]))"
    flags = ["check", "--model", "large-v2", "--vocabulary", "large-v3", "--json", "--strict"]
    done = subprocess.run([sys.executable, "-c", code, *flags], capture_output=True)
    assert done.returncode == 1, done.stderr
    assert json.loads(done.stdout)["findings"][0]["kind"] == "vocabulary-mismatch"


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ([], "Give a model or an engine directory"),
        (["--model", "lage-v2"], "Did you mean 'large-v2'"),
        (["--engine-dir", "."], "encoder's config"),
        (["--model", "tiny", "--features-shape", "80"], "2 to 3 axes"),
        (["--model", "tiny", "--end-id", "-1"], "end_id must be"),
    ],
)
def test_bad_input_exits_with_2_and_its_cause(flags, words, capsys):
    assert main(["check", *flags]) == 2 and words in capsys.readouterr().err


def test_a_users_text_stays_text_in_the_cell():
    page = wb.check("tiny", vocabulary="turbo", prompt=PROMPT + "<|&amp|>")._repr_html_()
    assert "&lt;|&amp;amp|&gt;" in page and "50364" in page
