"""Whether a rise in errors on fixed clips is more than a harmless change would bring.

Any change turns a few near-ties, and a retry samples anew. How much that can add is worked out from
the old run alone. So no clip can widen the allowance by getting worse, as it would an interval.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

import pandas as pd

from workbench.plugins.corpus.verdict import counted

# Round figures. benchmarks/gate.py measures how often they fail a harmless change.
_FEWEST_ERRORS = 2  # one near-tie, even where the old run had no error
_SPREAD = 2.0  # of the sum, in roots of the old errors
_RETRY_SHARE = 0.25  # of a window's words, which another sample may get wrong or right
_WINDOW_WORDS = 80  # in 30 s of speech
_FEWEST_IN_A_CLIP = 25  # a near-tie on a timestamp can cost a sentence, but not more
_ONE_WAY_ODDS = 0.005  # that so many more clips get worse than better by chance
_FLIPS = 0.02  # the share of clips in which a near-tie makes or ends a finding


def errors_beyond_noise(clips: pd.DataFrame) -> Iterator[str]:
    """Each reason to take a rise for real.

    `clips` has `clip`, `length`, `old_errors`, `new_errors` and `old_sampled`.
    """
    from scipy.stats import binom

    more = clips["new_errors"] - clips["old_errors"]
    # An old loop's hundreds of insertions are no near-ties.
    near_ties = clips["old_errors"].clip(upper=clips["length"])
    resampled = clips["length"].clip(upper=_WINDOW_WORDS).where(clips["old_sampled"], 0)
    variance = near_ties.sum() + ((_RETRY_SHARE * resampled) ** 2).sum()
    allowed = int(max(_FEWEST_ERRORS, _SPREAD * math.sqrt(variance)))
    if more.sum() > allowed:
        yield (
            f"That is {counted(int(more.sum()), 'more error')}, and near-ties and sampled retries "
            f"can account for {allowed}."
        )
    excess = more - (_FEWEST_IN_A_CLIP + _SPREAD * near_ties**0.5 + resampled)
    if excess.max() > 0:
        worst = excess.idxmax()
        yield f"{clips.at[worst, 'clip']} alone has {more[worst]:,} more errors."
    worse, better = int((more > 0).sum()), int((more < 0).sum())
    if binom.sf(worse - 1, worse + better, 0.5) < _ONE_WAY_ODDS:
        yield f"{counted(worse, 'clip')} got worse, and {better or 'none'} better."


def findings_allowed(old: int, clips: int) -> float:
    """How many more clips a harmless change can give a finding, where `old` of them had one."""
    return math.sqrt(old) + _FLIPS * clips
