"""An engine directory, as in examples/models/core/whisper/convert_checkpoint.py at 585c756."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from workbench.checkpoints.description import Description, PromptRoom
from workbench.errors import InputError
from workbench.files import PathLike, readable
from workbench.standalone.capture import engine_compute_type
from workbench.vocabulary import LAYOUTS, Layout

PARTS = ("encoder", "decoder")
_TYPES = {"dtype": str, "quantization": dict, "plugin_config": dict}
_COUNTS = (
    *("vocab_size", "n_mels", "num_languages", "hidden_size", "num_hidden_layers"),
    *("max_seq_len", "max_beam_width", "max_input_len", "max_batch_size"),
)


class EngineDirectory:
    """Reads the two config files, and never the engines."""

    def __init__(self, path: PathLike) -> None:
        self.folder = Path(path).expanduser()
        if not self.folder.is_dir():
            raise InputError(f"The engine directory {self.folder} does not exist, or is a file.")
        if self.folder.name in PARTS and not (self.folder / "encoder").exists():
            raise InputError(f"{self.folder} is one half of an engine. Give the folder above it.")
        self.encoder, self.decoder = map(self._config, PARTS)
        for part, name in (("encoder", "n_mels"), ("decoder", "vocab_size")):
            if name not in getattr(self, part):
                file = self.folder / part / "config.json"
                raise InputError(f"{file} has no {name}, so it is not a Whisper {part}'s.")

    def _config(self, part: str) -> dict[str, Any]:
        """Both sections as one, as the example's run.py reads them."""
        file = readable(self.folder / part / "config.json", f"{part}'s config")
        try:
            stored = json.loads(file.read_bytes())
            config = stored["pretrained_config"] | stored.get("build_config", {})
        except (ValueError, KeyError, TypeError, RecursionError) as error:
            reason = f"{error} is missing" if isinstance(error, KeyError) else error
            raise InputError(f"{file} is damaged: {reason}.") from None
        config = {name: value for name, value in config.items() if value is not None}
        for name, kind in (_TYPES | dict.fromkeys(_COUNTS, int)).items():
            if not isinstance(config.get(name, kind()), kind):
                raise InputError(f"{file} is damaged: {name} is {config[name]!r}.")
        return config | {"version": str(stored.get("version", "unknown"))}

    def missing_engines(self) -> list[Path]:
        files = (self.folder / part / "rank0.engine" for part in PARTS)
        return [file for file in files if not file.is_file() or not file.stat().st_size]

    @property
    def compute_type(self) -> str:
        return engine_compute_type({"dtype": "float16"} | self.decoder)

    @property
    def _room(self) -> PromptRoom | None:
        """As in `DecoderModel.prepare_inputs` of tensorrt_llm/models/enc_dec/model.py."""
        built = self.decoder
        if "max_input_len" not in built:
            return None
        if not built.get("plugin_config", {}).get("remove_input_padding", True):
            return PromptRoom(built["max_input_len"])
        each = max(built["max_input_len"], built.get("max_beam_width", 1))
        return PromptRoom(each, built["max_batch_size"]) if "max_batch_size" in built else None

    @property
    def description(self) -> Description:
        size, languages = self.decoder["vocab_size"], self.encoder.get("num_languages")
        if size not in LAYOUTS:
            raise InputError(f"The engine in {self.folder} has {size} tokens, as no Whisper has.")
        return Description(
            "the engine",
            LAYOUTS[size],
            size,
            self.encoder["n_mels"],
            width=self.decoder.get("hidden_size"),
            decoder_layers=self.decoder.get("num_hidden_layers"),
            longest_sequence=self.decoder.get("max_seq_len", 448),
            widest_beam=self.decoder.get("max_beam_width"),
            prompt_room=self._room,
            # The example builds its tokenizer from the encoder's count of languages.
            tokenizer=languages and Layout(LAYOUTS[size].eot, languages),
        )
