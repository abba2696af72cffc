import numpy as np
import pytest

import workbench as wb
from tests.material import emulated
from workbench.audio import read_audio


@pytest.fixture(scope="session")
def long_run():
    """Three windows. The first loops and is retried."""
    parts = [read_audio(wb.bundled(name)).samples for name in ("two-talkers", "one-talker")]
    ends = np.cumsum([0, *(len(part) / 16000 for part in parts)])
    return emulated(
        np.concatenate(parts),
        chunking="sequential",
        clip_timestamps=[0, ends[1], ends[1], ends[1] + 4, ends[1] + 4, ends[2]],
        temperature=[0, 0.4, 0.8],
        compression_ratio_threshold=2.4,
    )


@pytest.fixture(scope="session")
def beamed():
    return emulated(wb.bundled("two-talkers"), beam_size=4)
