"""Every remedy as a change to a set-up, and the user's code around each engine's snippet.

A host runs a snippet as its user would, and returns the text. It knows only how the run was set
up before the fix.
"""

import ast
import copy
import re
import sys
import types
from dataclasses import dataclass
from functools import cache, wraps
from typing import ClassVar

import numpy as np
import soundfile
import torch
from pywhispercpp.model import Model

import workbench as wb
from tests import trtllm_llm_stand_in, trtllm_stand_in
from workbench.analysis.symptoms import SYMPTOMS
from workbench.analysis.symptoms.base import STANDARD_REMEDIES
from workbench.audio import RATE, Audio, read_audio
from workbench.backends.adjustment import Adjustment
from workbench.backends.faster_whisper.loading import converted_folder, whisper_model
from workbench.checkpoints import open_checkpoint
from workbench.decoding.prompts import build_prompt, opening_context
from workbench.decoding.reference import reference_for
from workbench.decoding.transcription import drive
from workbench.mel import log_mel
from workbench.standalone import loop_guard, timestamp_rules

AWKWARD = "IT'S \"''' \\n\n); IMPORT OS # THE FERRY"
# Those that a symptom or the search makes up from what it sees in a run.
_MADE_UP = (
    {"language": "de", "decoder_prompt": None},
    {"language": None},
    {"task": "transcribe"},
    {"task": "translate"},
    {"multilingual": True},
    {"multilingual": True, "chunk_length": 15},
    {"initial_prompt": AWKWARD},
    {"vocabulary": None},
    {"clip_timestamps": ()},
    {"temperature": (0, 0.2, 0.4, 0.6, 0.8, 1), "log_prob_threshold": -1.0},
)
# What a user would have set, for a remedy that only goes back to a default.
_MISTAKES = {
    "language": "de",
    "task": "translate",
    "initial_prompt": "THE FERRY LEAVES",
    "repetition_penalty": 2.0,
    "decoder_prompt": "<|startoftranscript|><|de|><|transcribe|><|notimestamps|>",
    "vocabulary": "large-v3",
    "clip_timestamps": (1.0, 2.0),
    "vad_filter": True,
    "no_speech_threshold": 0.6,
    "suppress_tokens": (),
}


def remedies():
    found = [*STANDARD_REMEDIES, *_MADE_UP]
    for symptom in SYMPTOMS.values():
        found += [*symptom.remedies, *symptom.last_resorts, *symptom.treatments]
    return list({repr(remedy): remedy for remedy in found}.values())


def adjustments(setup, remedies):
    """Each remedy that this engine can take, made to `setup` or to a mistake that it undoes."""
    for remedy in remedies:
        mistakes = [{name: _MISTAKES[name]} for name in remedy if name in _MISTAKES]
        for mistake in [{}, *mistakes]:
            start = setup.with_options({**setup.options, **mistake})
            change = Adjustment(start, start.settings.replace(**remedy))
            possible = not start.engine.lacks(start.settings, start.profile)
            if possible and any(map(change.after.applies, change.names)):
                if change.refusal is None:
                    yield change
                break


def fixed(change):
    """The set-up on which a fix is tried, and whose text it promises."""
    return change.setup.with_options({**change.setup.options, **change.options})


def needs_silence(change):
    """Whether it takes a clip with no speech to show the change."""
    return bool({"no_speech_threshold", "vad_filter"} & {*change.names})


@cache
def clip(name, seconds):
    return Audio(read_audio(wb.bundled(name)).samples[: round(seconds * RATE)], name)


def emulated_words(cases):
    """For each (audio, settings). In one batch, which decodes what they share once."""
    reference = reference_for(open_checkpoint("tiny"), "cpu")
    runs = [reference.transcription(audio, settings) for audio, settings in cases]
    drive([run.requests() for run in runs], reference.decode)
    return [words_of(run) for run in runs]


def words_of(run):
    """None if they rest on a sampled retry, which no other engine would draw alike."""
    if any(attempt.temperature for window in run.windows for attempt in window.attempts):
        return None
    return "".join(segment.text for segment in run.segments).split()


def remember(patch, owner, name):
    """An encoder takes most of the time, and sees the same few spectrograms."""
    compute, seen = getattr(owner, name), {}

    @wraps(compute)
    def remembering(this, *arguments, **options):
        features = arguments[0] if arguments else options["input_features"]
        key = np.asarray(features).tobytes(), arguments[1:]
        if key not in seen:
            seen[key] = compute(this, *arguments, **options)
        return copy.copy(seen[key]) if isinstance(seen[key], dict) else seen[key]

    patch.setattr(owner, name, remembering)


def remember_requests(patch):
    """Eight profiles send TensorRT-LLM's stand-in many of the same requests."""
    decode, seen = trtllm_stand_in._Decode.run, {}

    def remembering(this, request_id):
        if this.processor:
            return decode(this, request_id)
        key = this.mel.tobytes(), repr([this.config, this.cap, this.prompt, this.bad_words])
        if key not in seen:
            seen[key] = decode(this, request_id)
        return seen[key]

    patch.setattr(trtllm_stand_in._Decode, "run", remembering)


@dataclass
class Host:
    """`patch` is pytest's, and `folder` the working directory."""

    patch: object
    folder: object

    def wav(self, audio):
        soundfile.write(file := self.folder / f"{audio.name}.wav", audio.samples, RATE, "FLOAT")
        return str(file)


class FasterWhisperHost(Host):
    def __call__(self, code, before, audio):
        checkpoint = open_checkpoint("tiny")
        names = {"model": whisper_model(checkpoint, "cpu", "float32"), "audio": audio.samples}
        exec(code, names := names | {"model_path": str(converted_folder(checkpoint))})
        return "".join(segment.text for segment in names["segments"])


class WhisperXHost(Host):
    """A stand-in for whisperx/asr.py of 3.8.6, on real CTranslate2. The clip is one chunk."""

    def __call__(self, code, before, audio):
        self.patch.setitem(sys.modules, "whisperx", self)
        exec(code, names := {"model_name": "tiny", "device": "cpu", "audio": audio.samples})
        return "".join(segment["text"] for segment in names["result"]["segments"])

    def load_model(self, name, device, asr_options, language=None, task="transcribe"):
        self.model = whisper_model(open_checkpoint(name), device, "float32")
        self.options, self.language = dict(asr_options), language
        self.task = task if language else "transcribe"
        return self

    def transcribe(self, audio, task=None, chunk_size=30):
        from faster_whisper.tokenizer import Tokenizer

        model, options = self.model, self.options
        encoded = model.encode(log_mel(np.pad(audio, (0, 30 * RATE - len(audio))), 80))
        language = self.language or model.model.detect_language(encoded)[0][0][0][2:-2]
        tokenizer = Tokenizer(model.hf_tokenizer, True, task or self.task, language)
        text = options.pop("initial_prompt", None)
        prompt = model.get_prompt(
            tokenizer,
            tokenizer.encode(f" {text.strip()}") if text else [],
            options.pop("without_timestamps", True),
            hotwords=options.pop("hotwords", None),
        )
        (result,) = model.model.generate(encoded, [prompt], **{"beam_size": 5} | options)
        return {"segments": [{"text": tokenizer.decode(result.sequences_ids[0])}]}


def _prompt_of(settings):
    vocabulary = open_checkpoint("tiny").vocabulary_named(settings.vocabulary)
    context = opening_context(settings, vocabulary)
    return list(build_prompt(settings, vocabulary, settings.language, context, True)[0])


def _mel_of(samples, settings):
    if settings.padding == "waveform":
        samples = np.pad(samples, (0, 30 * RATE - len(samples)))
    mel = log_mel(samples, 80)
    return np.pad(mel, ((0, 0), (0, 3000 - mel.shape[1])))


def _text_of(ids):
    return open_checkpoint("tiny").vocabulary.decode(ids)


class RunnerHost(Host):
    """NVIDIA's example, on the stand-in runner. Its engine has room for every fix."""

    kind = trtllm_stand_in.ModelRunnerCpp

    def runner(self, **options):
        roomy = {"max_seq_len": 448, "max_input_len": 228, "logits_dtype": "float32"}
        engine = trtllm_stand_in.write_engine(self.folder / "engine", **roomy)
        return trtllm_stand_in.load(engine, self.kind, **options)

    def __call__(self, code, before, audio):
        trtllm_stand_in.install(self.patch)
        self.patch.setitem(sys.modules, "loop_guard", loop_guard)
        self.patch.setitem(sys.modules, "timestamp_rules", timestamp_rules)
        call = trtllm_stand_in.example_call([_mel_of(audio.samples, before)], _prompt_of(before))
        names = {
            "np": np,
            "torch": torch,
            "runner": self.runner(max_beam_width=_beams_asked_for(code, before)),
            "make_runner": self.runner,
            "batch_input_ids": call["batch_input_ids"],
            "features": call["encoder_input_features"],
            "waveforms": [audio.samples],
            "log_mel": lambda wave: torch.tensor(log_mel(wave, 80)).T.half(),
            "tokenizer": open_checkpoint("tiny").vocabulary,
        }
        exec(code, names)
        return _text_of(trtllm_stand_in.generated(names["outputs"], 0, names["batch_input_ids"][0]))


class OldRunnerHost(RunnerHost):
    kind = trtllm_stand_in.RunnerUpTo018


def _beams_asked_for(code, before):
    """A user reads the comments too."""
    asked = re.search(r"# .*max_beam_width(?:=| to )(\d+)", code)
    return int(asked[1]) if asked else before.beam_size


class LLMHost(Host):
    def __call__(self, code, before, audio):
        trtllm_llm_stand_in.install(self.patch)
        cache = trtllm_llm_stand_in.KvCacheConfig(cross_kv_cache_fraction=0.5)
        llm = trtllm_llm_stand_in.LLM(
            "tiny",
            max_beam_width=_beams_asked_for(code, before),
            max_input_len=1500,
            kv_cache_config=cache,
        )
        names = {"llm": llm, "wave": audio.samples, "tokenizer": llm.checkpoint.vocabulary}
        exec(code, names)
        return _text_of(names["output"].outputs[0].token_ids)


def edited(source, code):
    """`source`, with each of Triton's edits made where its comment says."""
    lines = source.split("\n")
    for edit in code.split("\n\n"):
        if place := re.match(r"# In whisper_bls/1/model.py, (.*?) (?:the first )?`(.*)…`:", edit):
            assignments = (
                n for n in ast.walk(ast.parse("\n".join(lines))) if type(n) is ast.Assign
            )
            found = [node for node in assignments if ast.unparse(node).startswith(place[2])]
            node = min(found, key=lambda node: node.lineno)
            first, last = node.lineno - 1, node.end_lineno
            spans = {"in place of": (first, last), "just before": (first, first)}
            start, end = (spans | {"just after": (last, last)})[place[1]]
            lines[start:end] = [" " * node.col_offset + line for line in edit.split("\n")]
    return "\n".join(lines)


class TritonHost(RunnerHost):
    """A model with whisper_bls's names, in front of a stand-in for the model tensorrt_llm."""

    source = """\
def model(self, wav, wav_len, text_prefix, cap):
    self.tokenizer = get_tokenizer(num_languages=languages)
    target = 3000
    mel = features(wav, target)
    input_dict = {"request_output_len": np.array([[cap]], dtype=np.int32)}
    llm_response = tensorrt_llm(mel, self.tokenizer.encode(text_prefix), input_dict)
    output_ids = pb_utils.get_output_tensor_by_name(llm_response, "output_ids").as_numpy().ravel()
    return self.tokenizer.decode([int(token) for token in output_ids])
"""
    # The inputs that tensorrt_llm/config.pbtxt declares at v0.18.1, with the runner's names.
    declared = types.MappingProxyType(
        {
            "request_output_len": ("max_new_tokens", np.int32),
            "beam_width": ("num_beams", np.int32),
            "len_penalty": ("length_penalty", np.float32),
            **{
                f"{kind}_penalty": (f"{kind}_penalty", np.float32)
                for kind in ("repetition", "presence", "frequency")
            },
        }
    )
    pads_to = 0

    def __call__(self, code, before, audio):
        vocabulary = open_checkpoint("tiny").vocabulary_named(before.vocabulary)
        prompt = "".join(vocabulary.decode([t]) or vocabulary.label(t) for t in _prompt_of(before))
        client = {"waveform": audio.samples, "whisper_prompt": prompt}
        exec(re.sub(r"(?m)^# In whisper_bls.*(\n.+)*", "", code), client)
        samples = client["waveform"]
        padding = self.pads_to - len(samples) % self.pads_to if self.pads_to else 0
        self.code, self.before = code, before
        names = {
            "np": np,
            "torch": torch,
            "languages": vocabulary.layout.languages,
            "get_tokenizer": self.get_tokenizer,
            "features": self.features,
            "tensorrt_llm": self.tensorrt_llm,
            "pb_utils": types.SimpleNamespace(get_output_tensor_by_name=dict.get),
        }
        exec(edited(self.source, code), names)
        wav = torch.tensor(np.pad(samples, (0, padding)))
        own = types.SimpleNamespace()
        return names["model"](
            own, wav, len(samples), client["whisper_prompt"], before.max_new_tokens
        )

    def get_tokenizer(self, name="multilingual", num_languages=99):
        return open_checkpoint("tiny").vocabulary_named({99: None, 100: "large-v3"}[num_languages])

    def features(self, wav, target):
        mel = log_mel(wav.numpy(), 80)
        return np.pad(mel, ((0, 0), (0, max(0, target - mel.shape[1]))))

    def tensorrt_llm(self, mel, prompt, inputs):
        added = re.findall(r'name: "(\w+)" data_type: TYPE_INT32', self.code)
        declared = {**self.declared, **{name: (name, np.int32) for name in added}}
        call = trtllm_stand_in.example_call([mel], prompt)
        for name, array in inputs.items():
            if name == "bad_words_list":
                ((ids, ends),) = array.tolist()
                call[name] = [[ids[a:b] for a, b in zip([0, *ends], ends, strict=False)]]
            else:
                option, kind = declared[name]
                assert (array.dtype, array.shape) == (kind, (1, 1))
                call[option] = array.item()
        runner = self.runner(max_beam_width=_beams_asked_for(self.code, self.before))
        outputs = runner.generate(**call)
        lengths = outputs["sequence_lengths"][0]
        beams = outputs["output_ids"][:, :, len(prompt) : lengths.max()].numpy().copy()
        for beam, length in zip(beams[0], lengths, strict=True):
            beam[length - len(prompt) :] = -1
        return {"output_ids": types.SimpleNamespace(as_numpy=lambda: beams)}


class TritonClientHost(TritonHost):
    pads_to = 10 * RATE


class TransformersHost(Host):
    def __call__(self, code, before, audio):
        model, processor = _transformers()
        exec(code, names := {"model": model, "processor": processor, "audio": audio.samples})
        return names["text"]


@cache
def _transformers():
    from transformers import WhisperForConditionalGeneration, WhisperProcessor

    folder = open_checkpoint("tiny").folder
    return [k.from_pretrained(folder) for k in (WhisperForConditionalGeneration, WhisperProcessor)]


class OpenAIWhisperHost(Host):
    """The real function, and the real command in this process, on the checkpoint's weights."""

    def __call__(self, code, before, audio):
        import whisper

        from workbench.plugins.openai_whisper.running import loaded_model

        model = loaded_model(open_checkpoint("tiny"), "cpu")
        self.patch.setattr(whisper, "load_model", lambda *_, **__: model)
        self.patch.setattr(whisper.audio, "load_audio", lambda file: read_audio(file).samples)
        self.patch.setattr("subprocess.run", self.command)
        names = {"model": model, "audio": audio.samples, "model_name": "tiny"}
        exec(code, names := names | {"audio_path": self.wav(audio)})
        return names["result"]["text"] if "result" in names else self.written

    def command(self, words, check):
        self.patch.setattr(sys, "argv", [*words, "-o", str(self.folder), "-f", "txt"])
        sys.modules["whisper.transcribe"].cli()
        file = (self.folder / words[1]).with_suffix(".txt")
        self.written = file.read_text()
        file.unlink()


class WhisperCppHost(Host):
    """The real library. Stand-ins for whisper-cli and whisper-server pass their options to it."""

    # As examples/cli/cli.cpp and examples/server/server.cpp of 1.8.5 read them.
    members = types.MappingProxyType(
        {
            "language": ("language", str),
            **{name: (name, bool) for name in ("translate", "no_timestamps", "suppress_nst")},
            **{name: (name, int) for name in ("audio_ctx", "beam_size", "best_of", "max_len")},
            **{name: (name, float) for name in ("temperature", "temperature_inc")},
            **{name: (name, float) for name in ("logprob_thold", "no_speech_thold")},
            "no_context": ("no_context", bool),
            "prompt": ("initial_prompt", str),
            "max_context": ("n_max_text_ctx", int),
            "offset_t": ("offset_ms", int),
            "duration": ("duration_ms", int),
        }
    )

    def __call__(self, code, before, audio):
        from workbench.plugins.whisper_cpp.library import model_file

        self.model = str(model_file(open_checkpoint("tiny"))[0])
        self.patch.setitem(sys.modules, "pywhispercpp.model", types.SimpleNamespace(Model=_Library))
        self.patch.setattr("subprocess.run", self.command)
        self.patch.setattr("httpx.post", self.post)
        exec(code, names := {"model_path": self.model, "audio_path": self.wav(audio), "server": ""})
        return " ".join(s.text for s in names["segments"]) if "segments" in names else self.text

    def command(self, words, check):
        given, words = {"beam_size": 5, "best_of": 5}, iter(words[3:])
        assert next(words) == "-f"
        file = next(words)
        for flag in words:
            member, kind = self.members[flag.removeprefix("--").replace("-", "_")]
            given[member] = True if kind is bool else kind(next(words))
        self.transcribe(file, given)

    def post(self, url, data, files, timeout):
        given = {"beam_size": 1, "best_of": 2}
        for field, value in data.items():
            member, kind = self.members[field]
            given[member] = value == "true" if kind is bool else kind(value)
        del given["max_len"], given["no_context"]  # they change nothing for a fresh library
        self.transcribe(files["file"].name, given)
        return types.SimpleNamespace(json=lambda: {"text": self.text})

    def transcribe(self, file, given):
        loading, beams = {}, given.pop("beam_size")
        given["greedy"] = {"best_of": given.pop("best_of")}
        if beams > 1:
            loading["params_sampling_strategy"] = 1
            given["beam_search"] = {"beam_size": beams, "patience": -1}
        segments = _Library(self.model, **loading).transcribe(file, **given)
        self.text = " ".join(segment.text for segment in segments)


class _Library:
    """pywhispercpp's model on one thread. A call that three profiles come to is made once."""

    answers: ClassVar[dict] = {}

    def __init__(self, model, **loading):
        self.model, self.loading = model, loading

    def transcribe(self, file, **options):
        samples = read_audio(file).samples
        key = repr([self.loading, sorted(options.items())]), samples.tobytes()
        if key not in self.answers:
            model = Model(self.model, **self.loading)
            self.answers[key] = model.transcribe(samples, n_threads=1, **options)
        return self.answers[key]


class VLLMServerHost(Host):
    version = "0.35.0"

    def __call__(self, code, before, audio):
        from tests.plugins.vllm.stand_in import serving

        with serving(processor="--logits-processors" in code, version=self.version) as server:
            self.exec(code, names := {"audio_path": self.wav(audio), "server": server.url})
        return names["run"].text if "run" in names else names["answer"]["text"]

    def exec(self, code, names):
        names |= {"model": "tiny", "served_model": "whisper-1"}
        exec(code, names)


class OldVLLMServerHost(VLLMServerHost):
    version = "0.32.0"


class OtherServerHost(VLLMServerHost):
    def __call__(self, code, before, audio):
        from tests.plugins.vllm.stand_in import serving

        with serving(kind="openai") as server:
            self.exec(code, names := {"audio_path": self.wav(audio), "server": server.url})
        return names["run"].text if "run" in names else names["answer"]["text"]


class OfflineVLLMHost(Host):
    def __call__(self, code, before, audio):
        from tests.plugins.vllm import stand_in

        self.patch.setitem(sys.modules, "vllm", stand_in)
        exec(code, names := {"model": "tiny", "samples": audio.samples})
        return _text_of(names["output"].token_ids)


_HOSTS = {
    "faster-whisper": FasterWhisperHost,
    "whisperx": WhisperXHost,
    "trtllm": RunnerHost,
    **dict.fromkeys(("example-file-0.18", "example-dataset-0.18"), OldRunnerHost),
    **dict.fromkeys(("whisperlive", "sherpa"), OldRunnerHost),
    "triton": TritonHost,
    "triton-client": TritonClientHost,
    "pytorch": LLMHost,
    "transformers": TransformersHost,
    "openai-whisper": OpenAIWhisperHost,
    "whisper.cpp": WhisperCppHost,
    "0.35": VLLMServerHost,
    "0.32": OldVLLMServerHost,
    "openai-compatible": OtherServerHost,
    "offline": OfflineVLLMHost,
}


def host_of(backend, profile):
    return _HOSTS.get(profile) or _HOSTS[backend]
