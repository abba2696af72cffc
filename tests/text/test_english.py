import random

from whisper.normalizers import EnglishTextNormalizer

from workbench.text.english import english_words

PIECES = (
    "the the the cat cat can let don won y cause of colour archaeology kinda dunno Mr. dr won't "
    "it's he'd been got gone done one ones two twenty first hundred million and a half point five "
    "oh double dollars cents per cent percent minus um uh hmm, mm $5 3.5 1,000 21 1 (aside) [ ] ( "
    ") café 's 't 'all ' well-known No, yes. why? . ... - % $ , st rd s é ’ \" gonna x ½"
)


def test_the_shortcut_gives_whispers_own_words_on_hostile_text():
    draw, whispers = random.Random(0), EnglishTextNormalizer()
    pieces = [*PIECES.split(), "and a half"]
    for _ in range(10_000):
        chosen = draw.choices(pieces, k=draw.randint(0, 7))
        text = "".join(piece + draw.choice([" "] * 5 + ["", "\n"]) for piece in chosen)
        assert english_words(text) == whispers(text).split(), text
