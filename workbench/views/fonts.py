"""A font for Chinese, Japanese and Korean that does not depend on what the system has."""

import base64
import io
import logging
from functools import cache, lru_cache
from typing import Any

from noto_cjk_sans_otc import FONT_PATH

_CJK_BEGINS = 0x2E80


@cache
def _families() -> tuple[list[str], frozenset[int]]:
    """matplotlib's own font with the bundled one behind it, and the characters they have."""
    from matplotlib import font_manager

    font_manager.fontManager.addfont(str(FONT_PATH))
    fonts = [
        font_manager.get_font(p) for p in (font_manager.findfont("DejaVu Sans"), str(FONT_PATH))
    ]
    return [f.family_name for f in fonts], frozenset(c for f in fonts for c in f.get_charmap())


def literal() -> dict[str, Any]:
    """Text properties for users' text: any script, and `$x$` is not maths."""
    return {"fontfamily": _families()[0], "parse_math": False, "usetex": False}


def drawable(text: str) -> str:
    """`text`, with a code point in place of each character that no font has."""
    known = _families()[1]
    return "".join(c if ord(c) in known or c == "\n" else f"‹U+{ord(c):04X}›" for c in text)


def embedded_font(page: str) -> str | None:
    """The East Asian characters of `page` as a WOFF font in base64, if it has any."""
    characters = frozenset(code for code in map(ord, set(page)) if code >= _CJK_BEGINS)
    return _subset(characters - {0xFFFD}) if characters - {0xFFFD} else None


@lru_cache(maxsize=4)
def _subset(characters: frozenset[int]) -> str:
    from fontTools import subset, ttLib

    logging.getLogger("fontTools.subset").setLevel(logging.ERROR)
    options = subset.Options(layout_features=[], hinting=False)
    options.drop_tables += ["GSUB", "GPOS", "GDEF", "BASE", "VORG", "vhea", "vmtx"]
    with ttLib.TTFont(str(FONT_PATH), fontNumber=2, lazy=True) as font:  # the Chinese face
        subsetter = subset.Subsetter(options)
        subsetter.populate(unicodes=characters)
        subsetter.subset(font)
        font.flavor, stream = "woff", io.BytesIO()
        font.save(stream)
    return base64.b64encode(stream.getvalue()).decode()
