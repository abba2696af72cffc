"""Reads CTranslate2's model.bin, so that the reference can run the very same weights."""

import re
import struct
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

# By type id (ctranslate2 4.9, specs/model_spec.py). The last is bfloat16, which numpy lacks.
_DTYPES = ("<f4", "i1", "<i2", "<i4", "<f2", "<u2")

# Each fused layer, and the Hugging Face layers that are stacked in it.
_LAYERS = {
    "self_attention/linear_0": ("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"),
    "self_attention/linear_1": ("self_attn.out_proj",),
    "self_attention/layer_norm": ("self_attn_layer_norm",),
    "attention/linear_0": ("encoder_attn.q_proj",),
    "attention/linear_1": ("encoder_attn.k_proj", "encoder_attn.v_proj"),
    "attention/linear_2": ("encoder_attn.out_proj",),
    "attention/layer_norm": ("encoder_attn_layer_norm",),
    "ffn/linear_0": ("fc1",),
    "ffn/linear_1": ("fc2",),
    "ffn/layer_norm": ("final_layer_norm",),
    "layer_norm": ("layer_norm",),
    "conv1": ("conv1",),
    "conv2": ("conv2",),
    "embeddings": ("embed_tokens",),
    "position_encodings": ("embed_positions",),
    "projection": ("proj_out",),
}
_PARAMETERS = {"weight": "weight", "gamma": "weight", "encodings": "weight"}
_PARAMETERS |= {"bias": "bias", "beta": "bias"}
_NAME = re.compile(r"(encoder|decoder)/(?:layer_(\d+)/)?(.+)/(\w+)")


def _number(stream: BinaryIO, code: str) -> int:
    return int(struct.unpack(code, stream.read(struct.calcsize(code)))[0])


def _string(stream: BinaryIO) -> str:
    return stream.read(_number(stream, "<H"))[:-1].decode()


def _floats(stored: np.ndarray) -> np.ndarray:
    values = np.asarray(stored)
    if values.dtype == np.uint16:
        return (values.astype(np.uint32) << 16).view(np.float32)
    return values.astype(np.float32)


class ConvertedWeights:
    """The variables of a model.bin, mapped from disk and offered under Hugging Face's names."""

    def __init__(self, file: Path) -> None:
        self._stored: dict[str, np.ndarray] = {}
        data = np.memmap(file, np.uint8, "r")
        with file.open("rb") as stream:
            version = _number(stream, "<I")
            if not 4 <= version <= 6 or _string(stream) != "WhisperSpec":
                raise ValueError("it is not a Whisper model in a known CTranslate2 format")
            _number(stream, "<I")  # the revision
            for _ in range(_number(stream, "<I")):
                name = _string(stream)
                shape = [_number(stream, "<I") for _ in range(_number(stream, "B"))]
                dtype, size = _DTYPES[_number(stream, "B")], _number(stream, "<I")
                start = stream.seek(size, 1) - size
                self._stored[name] = data[start : start + size].view(dtype).reshape(shape)
            for _ in range(_number(stream, "<I")):
                alias, name = _string(stream), _string(stream)
                if not alias.startswith("decoder/projection"):  # tied weights are stored once
                    self._stored[alias] = self._stored[name]
        self._places: dict[str, tuple[str, int, int]] = {}
        for name in self._stored:
            match = _NAME.fullmatch(name)
            if match and match[3] in _LAYERS and match[4] in _PARAMETERS:
                stack = f"{match[1]}.layers.{match[2]}" if match[2] else match[1]
                parts = _LAYERS[match[3]]
                for index, part in enumerate(parts):
                    key = f"{stack}.{part}.{_PARAMETERS[match[4]]}"
                    self._places[key.replace("decoder.proj_", "proj_")] = (name, index, len(parts))

    def names(self) -> list[str]:
        return list(self._places)

    @property
    def number_format(self) -> str:
        """Of the matrices, such as float16 or int8."""
        dtype = self._stored["decoder/embeddings/weight"].dtype
        return "bfloat16" if dtype == np.uint16 else dtype.name

    def array(self, name: str, rows: int | None = None) -> np.ndarray:
        """One weight, or its first rows, in float32, with any quantisation undone."""
        stored, index, parts = self._places[name]
        values = _floats(np.split(self._stored[stored], parts)[index][:rows])
        if (scale := self._stored.get(f"{stored}_scale")) is not None:
            if scale.ndim:  # one for each row
                scale = np.split(scale, parts)[index][:rows]
            values /= _floats(scale).reshape(scale.shape + (1,) * (values.ndim - scale.ndim))
        return values

    def config(self) -> dict[str, Any]:
        """The shape, under the keys of Hugging Face's config.json."""
        vocabulary, width = self._stored["decoder/embeddings/weight"].shape
        config = {"vocab_size": vocabulary, "d_model": width}
        config["num_mel_bins"] = self._stored["encoder/conv1/weight"].shape[1]
        for side in ("encoder", "decoder"):
            pattern = rf"{side}\.layers\.\d+\.fc1\.weight"
            config[f"{side}_layers"] = sum(bool(re.fullmatch(pattern, n)) for n in self._places)
            config[f"{side}_attention_heads"] = int(self._stored[f"{side}/num_heads"])
        return config
