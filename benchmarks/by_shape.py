"""`inspect` with no audio: how often it accuses a true transcript, and what it costs.

    python benchmarks/by_shape.py alarms TRUE.srt...
    python benchmarks/by_shape.py speed TEXT.txt... --against OLD_CHECKOUT

For `speed`, three hours of cues are drawn from the word pairs of the texts, so that they read like
those and do not repeat them. The two checkouts take turns, and the median of each counts.
"""

import argparse
import itertools
import os
import random
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

HOURS, CUE_SECONDS, CUE_WORDS = 3, 4, 10
ROUNDS = 5
TIMED = """
import sys, time
import workbench as wb
wb.inspect(sys.argv[2])  # one cue, so that what loads at the first call has loaded
loaded = time.process_time()
found = wb.inspect(sys.argv[1])
print(time.process_time() - loaded, time.process_time(), len(found))
"""


def subtitles(texts: list[Path]) -> str:
    following = defaultdict(list)
    words = [word for text in texts for word in text.read_text(encoding="utf-8").split()]
    for word, after in itertools.pairwise([*words, words[0]]):
        following[word].append(after)
    draw, word, cues = random.Random(0), words[0], []
    for number, start in enumerate(range(0, HOURS * 3600, CUE_SECONDS), 1):
        line = [word := draw.choice(following[word]) for _ in range(CUE_WORDS)]
        cues.append(
            f"{number}\n{stamp(start)} --> {stamp(start + CUE_SECONDS)}\n{' '.join(line)}\n"
        )
    return "\n".join(cues)


def stamp(seconds: int) -> str:
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02},000"


def timed(checkout: Path, file: Path, short: Path) -> list[float]:
    """CPU seconds of the long file and of the whole process, and the number of findings."""
    environment = os.environ | {"PYTHONPATH": str(checkout.resolve())}
    command = [sys.executable, "-c", TIMED, str(file), str(short)]
    printed = subprocess.check_output(command, cwd=checkout, env=environment, text=True)
    return [float(number) for number in printed.split()]


def alarms(files: list[Path]) -> None:
    import workbench as wb

    accused, remarked, unread, seconds = 0, 0, 0, 0.0
    for file in files:
        try:
            found = wb.inspect(file)
        except wb.InputError:
            unread += 1
            continue
        seconds += max((segment.end or 0 for segment in found.run.segments), default=0)
        accused += any(finding.harms_text for finding in found)
        remarked += any(not finding.harms_text for finding in found)
        for finding in found:
            print(f"{file.name}: {finding.kind}: {finding.message}")
    print(
        f"{len(files) - unread} files read of {len(files)}, {seconds / 60:.0f} timed minutes: ",
        end="",
    )
    print(f"{accused} have a harmful finding, and {remarked} a remark")


def speed(texts: list[Path], against: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch) / "long.srt"
        file.write_text(subtitles(texts), encoding="utf-8")
        short = Path(scratch) / "short.srt"
        short.write_text(f"1\n{stamp(0)} --> {stamp(2)}\nLet’s begin.\n", encoding="utf-8")
        sides = Path(__file__).parents[1], against
        rounds = [[timed(side, file, short) for side in sides] for _ in range(ROUNDS)]
    for column, name in enumerate(("the file", "with start-up")):
        ours, theirs = (statistics.median(each[side][column] for each in rounds) for side in (0, 1))
        print(f"{name}: {ours:.2f} s of CPU against {theirs:.2f} s, {ours / theirs:.2f}×")
    print(f"findings: {rounds[0][0][2]:.0f} against {rounds[0][1][2]:.0f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=("alarms", "speed"))
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--against", type=Path, default=Path(__file__).parents[1])
    given = parser.parse_args()
    if given.measure == "alarms":
        alarms(given.files)
    else:
        speed(given.files, given.against)
