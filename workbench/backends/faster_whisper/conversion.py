"""A checkpoint in CTranslate2's format."""

import json
import sys
from pathlib import Path
from typing import Any

from workbench.backends.cache import converted
from workbench.checkpoints import Checkpoint
from workbench.errors import EngineError, InputError


def converted_folder(checkpoint: Checkpoint) -> Path:
    if checkpoint.converted:
        return checkpoint.folder
    if checkpoint.folder.is_file():
        raise InputError(
            f"faster-whisper cannot load {checkpoint.folder}, a ggml file. Emulate it."
        )
    return converted(checkpoint, "ctranslate2", _convert)


def _convert(checkpoint: Checkpoint, folder: Path) -> None:
    print("Converting the model for CTranslate2; this happens once.", file=sys.stderr)
    from ctranslate2.converters import TransformersConverter

    class Converter(TransformersConverter):
        def load_model(self, model_class: Any, name: str, **options: Any) -> Any:
            """It may pass `dtype`, which transformers before 4.56 knows by another name."""
            dtype = options.pop("dtype", None) or options.pop("torch_dtype", None)
            return model_class.from_pretrained(name, **options).to(dtype)

    try:
        Converter(str(checkpoint.folder)).convert(str(folder), force=True)
    except Exception as error:  # transformers raises whatever the checkpoint provokes
        raise EngineError(f"CTranslate2 could not convert {checkpoint.folder}: {error}") from error
    # Without these two, faster-whisper assumes tiny's tokenizer and 80 mel bins.
    checkpoint.vocabulary.tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "preprocessor_config.json").write_text(
        json.dumps({"feature_size": checkpoint.mel_bins})
    )
