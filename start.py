"""Runs the workbench from a fresh clone, with nothing but Python.

    python start.py demo           or any other workbench command
    python start.py lab            JupyterLab, on the notebooks
    python start.py test           the tests, on all cores; further arguments go to pytest
    python start.py test --quick   those for daily work

The first run builds .venv beside this file, with the CPU build of torch.
"""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
CPU_TORCH = "torch==2.13.0+cpu"
CPU_TORCH_INDEX = "https://download.pytorch.org/whl/cpu"
# The tests hold our decoder against it. It asks for triton, 1 GB that only a GPU would run.
OPENAI_WHISPER = "openai-whisper>=20250625"
# These cover the decoder, the findings and the files, and decode only a few short clips.
QUICK_TESTS = [f"tests/{name}" for name in ("analysis", "decoding", "settings", "text", "traces")]


def python(*arguments: str, quiet: bool = False, **options: object) -> int:
    # Set-up talks on stderr, so that a command's --json output stays alone on stdout.
    output = subprocess.DEVNULL if quiet else sys.stderr
    options = {"stdout": output, "stderr": output} | options
    return subprocess.call([str(PYTHON), *arguments], **options)


def give_up(reason: str) -> None:
    print(reason, file=sys.stderr)
    sys.exit(3)  # as for a download that failed; 1 would mean findings


def install_cpu_torch() -> None:
    """On Linux, a plain `pip install torch` brings gigabytes of CUDA. Elsewhere it does not."""
    if sys.platform != "linux" or python("-m", "pip", "show", "torch", quiet=True) == 0:
        return
    print("Installing the CPU build of torch…", file=sys.stderr)
    install = ("-m", "pip", "install", "--no-deps", CPU_TORCH)
    if python(*install, quiet=True) and python(*install, "--index-url", CPU_TORCH_INDEX):
        give_up(f"Could not get {CPU_TORCH}. Install any torch into {ENVIRONMENT}, and run again.")


def prepare(extra: str) -> None:
    stamp = ENVIRONMENT / f"installed-{extra or 'base'}"
    wanted = hashlib.sha256((ROOT / "pyproject.toml").read_bytes() + bytes(ROOT)).hexdigest()
    if stamp.is_file() and stamp.read_text() == wanted:
        return
    if not PYTHON.exists() or python("-m", "pip", "--version", quiet=True):
        print(f"Creating {ENVIRONMENT}…", file=sys.stderr)
        venv.create(ENVIRONMENT, with_pip=True, symlinks=os.name != "nt")
    install_cpu_torch()
    if python("-m", "pip", "install", "--editable", f".[{extra}]" if extra else ".", cwd=ROOT):
        give_up("Installing failed; pip's reason is above.")
    if extra == "dev" and python("-m", "pip", "install", "--no-deps", OPENAI_WHISPER):
        give_up("Installing failed; pip's reason is above.")
    stamp.write_text(wanted)


def test(*arguments: str) -> int:
    """One process a core and one thread a process, which is faster than torch's own threads."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()
    options = [f"--numprocesses={cores}", "--dist=loadfile", "--no-loadscope-reorder"]
    for argument in arguments:
        options += QUICK_TESTS if argument == "--quick" else [argument]
    environment = {"OMP_NUM_THREADS": "1", **os.environ}
    return python("-m", "pytest", *options, cwd=ROOT, stdout=None, env=environment)


def main(command: str = "--help", *rest: str) -> int:
    if sys.version_info < (3, 10):  # noqa: UP036, since any Python may start this file
        give_up("Whisper Workbench needs Python 3.10 or newer.")
    prepare({"test": "dev", "lab": "lab"}.get(command, ""))
    if command == "test":
        return test(*rest)
    if command == "lab":
        return python("-m", "jupyterlab", "notebooks", *rest, cwd=ROOT, stdout=None)
    return python("-m", "workbench", command, *rest, stdout=None)


if __name__ == "__main__":
    try:
        sys.exit(main(*sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit(130)
