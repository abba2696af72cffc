import numpy as np
import pytest

import workbench as wb
from tests.material import emulated
from workbench.analysis.signals import race
from workbench.traces import Attempt

EOT = 99


def test_the_winner_overtakes_where_its_score_passes_the_leaders():
    beams = np.array(
        [
            [(0, 1, -0.1), (0, 2, -0.5)],
            [(0, 3, -0.6), (1, 4, -0.7)],
            [(0, 6, -2.0), (1, 5, -0.8)],
            [(1, EOT, -0.9), (np.nan,) * 3],
        ]
    )
    found = race(Attempt((2, 4, 5), "eot", beams=beams), EOT)
    assert (found.overtook, found.trails) == (2, False)
    assert [beam.tokens for beam in found.steps[2]] == [(2, 4, 5), (1, 3, 6)]
    behind = race(Attempt((1, 3, 6), "cap", beams=beams), EOT)
    assert (behind.overtook, behind.trails) == (None, True)


def test_the_winning_beam_has_the_scores_of_the_kept_tokens_even_after_a_prefix():
    run = emulated(wb.bundled("one-talker"), beam_size=3, prefix="The", prefix_is_output=True)
    attempt = run.windows[0].attempt
    found = race(attempt, run.spelling.layout.eot)
    assert attempt.forced == 1 and found.steps[0] == []
    winners = [next(b.score for b in beams if b.wins) for beams in found.steps[1:-1]]
    assert winners == pytest.approx(attempt.steps.after.logprob[1:-1].cumsum(), abs=1e-3)
