"""Every threshold by which a text is held against its audio.

Amounts of text are in average English words (`text.words.size`), so that they hold in any script.
A log-probability is the mean of a word's tokens. Dependence is that log-probability with the audio
minus the same with silence. Unless a comment says otherwise, a value was set on the recordings of
`benchmarks/listening.py`.
"""

# Aligning the text with what was heard.
FEW_WORDS = 3.2  # about four short words. Two hearings of one sound seldom differ by as much
CHANCE_WORDS = 1.3  # agree by chance in the middle of a difference: "the", "of a"
CHANCE_WORDS_IN_A_LONG_ONE = 3.5  # the same, where each side of them is three times as long
LOPSIDED = 3  # where one side has this many times the other's words, any that agree do so by chance
NEARBY_WORDS = 30  # on each side: about ten seconds of talk

# When a word is said. Cross-attention gives one moment, early in the word.
WORD_LEAD = 0.15  # seconds from a word's start to that moment
WORD_SECONDS = 0.33  # of an average word, at 180 words a minute
DRAWN_OUT = 1.0  # seconds by which a word next to a pause can be longer than that
PAUSE = 1.2  # seconds between two words' moments that part two phrases
VOICE_REACH = 0.6  # seconds by which a word's moment can miss the detector's span
# How much of an unheard text a second of each is likely to hold.
PLACE_IN_VOICE, PLACE_IN_SOUND, PLACE_IN_SILENCE = 1.0, 0.3, 0.02

# What the model makes out.
MADE_OUT = -1.1  # a passage's log-probability. Whisper's own gate, on tokens, is -1
SURE = -0.6  # log-probability of words that are taken as heard
BEYOND_DOUBT = -0.3  # of words that need not be heard twice
OTHER_LANGUAGE = 0.7  # probability at which a detected language overrules the expected one
ONE_LANGUAGE = 0.9  # below this probability, a window may hold two
OWED_LITTLE = 1.0  # dependence of invented words. Speech has about 4, and text over music about 0
OWED = 2.0  # dependence of words that were said
SUNG_PAUSE = 3.0  # seconds between two words of one sung line

# When a phrase is heard again alone.
UNATTENDED = 1.4  # seconds of voice between two words' moments, which no word takes to say
PASSED_OVER = 1.8  # the same, in the second listening. Less is mostly an "um" or a drawn-out word
CROWD_WORDS, CROWD_SECONDS = 5, 0.45  # more than anyone says
MUMBLED = -1.6  # log-probability of `CROWD_WORDS` words in a row
CLEARER = 0.3  # by which the log-probability must rise, for a second try to replace the first
REPEATABLE = 1 / 3  # of the words, which two tries share. Murmur gives other words each time

# When a difference is shown to be the text's fault.
SHORTEST_WORD = 0.2  # seconds of voice
NO_VOICE = 0.35  # seconds of voice, in which at most one short word fits
SILENT_SHARE = 1 / 6  # of a span. Music passes for a voice now and then
SILENT_PAUSE = 1.0  # seconds without voice, for words between two heard ones to stand over it
ALONE = 2.0  # seconds without voice around a lone word, which is then a label such as "Music"
ROOM = 0.5  # of the time that some words need. With less voice to spare, they were not said
ORDERLY = 0.1  # of the nearby words may be surplus on either side. Crosstalk has more
MOVED = 0.6  # of some words stand nearby on the other side: two people spoke at once
ALIKE = 0.75  # of their letters are shared by a phrase and its double
MANY_WORDS = 8  # are missing for sure, even if it is not sure which they are
DOUBLED_IN_A_SENTENCE = 2.5  # words; fewer, with no cue or sentence between them, are a stutter
SAME_SONG = 30.0  # seconds within which music is taken to be one piece, with or without a singer
FASTEST = 6  # words for each second of voice; more are made up from murmur
UNTOLD_VOICE = 2.0  # seconds of voice that have no words in the text, or in the second listening

# A text of another recording.
RELATED = 0.3  # of the words agree in runs
MOSTLY_SURE = 0.7  # of the heard words are likelier than `MADE_OUT`

# Times. People's subtitles lead and linger by a second or two.
OFF = 1.5  # seconds by which many cues miss their speech, at both ends
FAR_OFF = 4.0  # seconds by which a single cue does
IN_LINE = 1.0  # seconds from a fitted offset or drift, within which a cue follows it
MOSTLY_IN_LINE = 0.7  # of the cues follow one fault
OFF_AT_BOTH_ENDS = 0.5  # seconds by which the other end is off too, in the same direction
MANY_CUES = 5  # in a row, for `OFF` to be enough. Whisper's own times are a second out for a while
BETTER_FIT = 0.75  # of an offset's error, at most, is left by a drift

# A listener that is too weak for a text.
UNSURE_LISTENER = 0.1  # 1 less the mean probability of its words. On clear speech, base has 0.05
FOREIGN_LOGPROB = -2.0  # of a written word that the listener would not have chosen in any run
FOREIGN = 1 / 15  # of a text's words are such. The listener's own runs have fewer
ERRORS_BY_DOUBT = 2.0  # its errors are at most this many times as frequent as it is unsure

# How much is wrong. `benchmarks/listening.py --only estimate` fits and prints the first three.
DOUBT_WEIGHTS = {
    "constant": 1.75,
    "differs": 0.51,
    "probability, if agreed": -1.28,
    "log-probability, if it differs": -0.05,
    "probability of what was heard instead": 1.34,
    "dependence": -0.11,
    "hesitation": 0.52,
    "neighbours differ": -0.24,
    "neighbours' probability": 1.64,
    "neighbours' hesitation": 0.79,
    "probability nearby": -1.62,
}
HIDDEN_ERRORS = 1.9  # the odds of any error, over those of a wrong written word
RATE_REACH = (1.86, 2.41)  # of the range below and above, in units of `estimate.uncertainty`
LEAST_RATE = 0.03  # for the range: people's transcripts of one recording differ by as much
BIAS_IN_WORDS = 20  # wrong words, from which a recording's own bias outweighs chance
NOTABLE_RATE = 0.1  # from here on, a text with no findings is not called clean
