"""From a model's name to a folder on this machine."""

import json
import re
from pathlib import Path

from workbench.checkpoints.ggml_format import is_ggml
from workbench.errors import EngineError, InputError, unknown
from workbench.files import WEIGHTS_SUFFIX, refuse_lfs_pointer
from workbench.vocabulary import OFFICIAL

_RENAMED = {"large": "large-v3", "large-v1": "large", "turbo": "large-v3-turbo"}
_TOKENIZER_FILES = ["*.json", "merges.txt", "vocabulary.txt"]
# In order of preference: a repository often holds the same weights several times over.
_WEIGHTS = {
    "model.safetensors": "model.safetensors",
    "model.safetensors.index.json": "model-*.safetensors",
    "model.bin": "model.bin",
    "pytorch_model.bin": "pytorch_model.bin",
    "pytorch_model.bin.index.json": "pytorch_model-*.bin",
}


def repository(name: str) -> str:
    """The hub repository that `name` stands for."""
    short = name.removeprefix("whisper-")
    if short in OFFICIAL:
        if short.startswith("distil-"):
            return f"distil-whisper/{short}"
        return f"openai/whisper-{_RENAMED.get(short, short)}"
    if re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name, re.ASCII):
        return name
    if re.search(r"[/\\]", name):
        raise InputError(f"The model folder {name} does not exist.")
    raise unknown("model", name, OFFICIAL)


def weight_files(folder: Path) -> list[Path]:
    """The files that hold the weights; none if any is missing."""
    if folder.is_file():
        return [folder]
    marker = next((folder / name for name in _WEIGHTS if (folder / name).is_file()), None)
    if marker is None or marker.suffix != ".json":
        return [marker] if marker else []
    shards = sorted(set(json.loads(marker.read_bytes())["weight_map"].values()))
    return [folder / s for s in shards] if all((folder / s).is_file() for s in shards) else []


def folder_of(name: str, *, weights: bool = True) -> Path:
    """The folder or ggml file `name`, or that hub model's cached copy, downloaded on first use."""
    local = Path(name).expanduser()
    # A stray folder called "tiny" or "base" does not hide the model of that name.
    if name and local.is_dir() and (name not in OFFICIAL or (local / "config.json").is_file()):
        return local.resolve()
    if is_ggml(local):
        return local.resolve()
    if local.is_file():
        refuse_lfs_pointer(local)
        raise InputError(
            f"The model {name} is a file. Give the folder that holds config.json, or a ggml file."
        )
    if WEIGHTS_SUFFIX.fullmatch(local.suffix):  # "models/ggml-base.bin" is no hub repository
        raise InputError(f"The model file {name} does not exist.")
    repo = repository(name)
    from huggingface_hub import snapshot_download, try_to_load_from_cache

    if isinstance(config := try_to_load_from_cache(repo, "config.json"), str):
        cached = Path(config).parent
        has_tokenizer = any((cached / file).is_file() for file in ("tokenizer.json", "merges.txt"))
        if weight_files(cached) if weights else has_tokenizer:
            return cached
    try:
        folder = Path(snapshot_download(repo, allow_patterns=_TOKENIZER_FILES))
        for pattern in _WEIGHTS.values() if weights else ():
            if not weight_files(folder):
                snapshot_download(repo, allow_patterns=[pattern])
    except Exception as error:  # the hub client has no common base for its failures
        raise _download_error(name, repo, error) from None
    return folder


def is_at_hand(name: str) -> bool:
    """Whether this model's weights can be opened with no download."""
    from huggingface_hub import try_to_load_from_cache

    if is_ggml(Path(name)):
        return True
    try:
        local = Path(name, "config.json")
        config = local if local.is_file() else try_to_load_from_cache(repository(name), local.name)
    except InputError:
        return False
    return isinstance(config, str | Path) and bool(weight_files(Path(config).parent))


def _download_error(name: str, repo: str, error: BaseException) -> Exception:
    causes = [error, error.__cause__]
    statuses = [getattr(getattr(cause, "response", None), "status_code", None) for cause in causes]
    if status := next((status for status in statuses if status in (401, 403, 404)), None):
        hint = ""
        if name not in OFFICIAL and repo.startswith("openai/"):
            hint = str(unknown("model", name, map(repository, OFFICIAL))).partition(". ")[2]
        return InputError(
            f"The model {name!r} is not a folder, and Hugging Face does not serve {repo} "
            f"(HTTP {status}). {hint or 'Check the name, or log in if it is private.'}"
        )
    reason = str(error).strip().split("\n")[0]
    return EngineError(f"The model {repo} is not in the cache, and downloading failed: {reason}")
