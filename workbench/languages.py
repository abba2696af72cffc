"""Whisper's languages, in the order of their token ids."""

import difflib
import re
import unicodedata

from workbench.errors import InputError, unknown

_TABLE = """
en:english zh:chinese de:german es:spanish ru:russian ko:korean fr:french ja:japanese
pt:portuguese tr:turkish pl:polish ca:catalan nl:dutch ar:arabic sv:swedish it:italian
id:indonesian hi:hindi fi:finnish vi:vietnamese he:hebrew uk:ukrainian el:greek ms:malay
cs:czech ro:romanian da:danish hu:hungarian ta:tamil no:norwegian th:thai ur:urdu hr:croatian
bg:bulgarian lt:lithuanian la:latin mi:maori ml:malayalam cy:welsh sk:slovak te:telugu
fa:persian lv:latvian bn:bengali sr:serbian az:azerbaijani sl:slovenian kn:kannada et:estonian
mk:macedonian br:breton eu:basque is:icelandic hy:armenian ne:nepali mn:mongolian bs:bosnian
kk:kazakh sq:albanian sw:swahili gl:galician mr:marathi pa:punjabi si:sinhala km:khmer sn:shona
yo:yoruba so:somali af:afrikaans oc:occitan ka:georgian be:belarusian tg:tajik sd:sindhi
gu:gujarati am:amharic yi:yiddish lo:lao uz:uzbek fo:faroese ht:haitian_creole ps:pashto
tk:turkmen nn:nynorsk mt:maltese sa:sanskrit lb:luxembourgish my:myanmar bo:tibetan tl:tagalog
mg:malagasy as:assamese tt:tatar haw:hawaiian ln:lingala ha:hausa ba:bashkir jw:javanese
su:sundanese yue:cantonese
"""
NAMES = dict(entry.split(":") for entry in _TABLE.split())
CODES = tuple(NAMES)
_CODE_OF = {name.replace("_", " "): code for code, name in NAMES.items()} | {"mandarin": "zh"}
# ISO 639-2 and -3 for the largest, and codes that differ from Whisper's.
_OTHER_CODES = """
cmn:zh zho:zh chi:zh eng:en deu:de ger:de spa:es fra:fr fre:fr jpn:ja kor:ko rus:ru por:pt ita:it
nld:nl ara:ar hin:hi nb:no fil:tl jv:jw iw:he
"""
_CODE_OF_STATED = {name.split()[0]: code for name, code in _CODE_OF.items()}
_CODE_OF_STATED |= dict(entry.split(":") for entry in _OTHER_CODES.split())


def stated_code(value: str) -> str | None:
    """Whisper's code for a file's "EN", "en-US", "cmn_hans_cn" or "English", if it has one."""
    first = re.split(r"[-_ (.]", unicodedata.normalize("NFKC", value).strip().lower())[0]
    return first if first in NAMES else _CODE_OF_STATED.get(first)


def language_code(value: str) -> str:
    """`value` if it is one of Whisper's codes; otherwise an error that offers the right one."""
    if value in NAMES:
        return value
    spelled = value.lower().replace("_", "-").split("-")[0]
    names = difflib.get_close_matches(spelled, list(_CODE_OF), n=1, cutoff=0.75)
    common_slips = {"cn": "zh", "jp": "ja", "kr": "ko"}
    code = spelled if spelled in NAMES else common_slips.get(spelled)
    if code is None and names:
        code = _CODE_OF[names[0]]
    if code:
        name = NAMES[code].replace("_", " ").title()
        raise InputError(f"Unknown language {value!r}. Did you mean {code!r} ({name})?")
    raise unknown("language", value, CODES)
