import os

import pytest
from hypothesis import HealthCheck, settings

import workbench as wb
from tests.material import emulated, real

os.environ.setdefault("MPLBACKEND", "agg")
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

SLOWEST = ("test_package.py", "test_in_browser.py", "test_explain.py", "test_commands.py")


def pytest_collection_modifyitems(items):
    """The slowest files start first, so that parallel workers end together."""
    items.sort(key=lambda item: item.path.name not in SLOWEST)


@pytest.fixture(scope="session")
def tiny_en():
    """Downloads tiny.en, and skips the test where a mirror of the hub does not serve it."""
    from workbench.checkpoints.hub import folder_of

    try:
        folder_of("tiny.en")
    except wb.InputError as refusal:
        pytest.skip(f"needs the weights of tiny.en. {refusal}")


@pytest.fixture
def reference():
    """The very object that `trace` will use: other tests may have pushed an earlier one out."""
    from workbench.checkpoints import open_checkpoint
    from workbench.decoding.reference import reference_for

    return reference_for(open_checkpoint("tiny"), "cpu")


@pytest.fixture(scope="session")
def looping():
    """The demo's clip under the rules of TensorRT-LLM's example."""
    return emulated(wb.bundled("two-talkers"), listen=True)


@pytest.fixture(scope="session")
def recovered():
    """The demo's clip on real faster-whisper, kept from looping by a rule.

    In float32 and with no sampled retry, it is the same run on every CPU.
    """
    from workbench.cli.explaining import REPORTED

    return real(wb.bundled("two-talkers"), listen=True, **REPORTED | {"repetition_penalty": 1.3})


@pytest.fixture(scope="session")
def clean():
    return emulated(wb.bundled("one-talker"), listen=True)
