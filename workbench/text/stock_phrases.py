"""The credits and sign-offs that Whisper learnt from subtitles, and writes where nobody speaks.

They were chosen from what users report: openai/whisper's discussion 928, as ScrAIbe lists it, and
the filters of other public projects. Whisper writes them in any language, whatever is spoken.
Words that people say in earnest, such as "Thank you" and "See you next time", are left out: only
the audio can judge those.
"""

import re

from workbench.text.scripts import CharacterTable

# Who made the subtitles. The names vary, so the wording before them is matched.
_CREDITS = r"""
amara\.org
(subtitles|subtitled|subs|captions|captioning|captioned) (provided |made |created )?by
(transcribed|transcription) by (https?://)?(otter\.ai|castingwords|eso\b)
untertitel(ung)? (im auftrag|der|des|von|aufgrund)
(copyright|©) (wdr|swr|ndr|zdf|ard|mdr)
(^|(?<=[.!?] ))(wdr|swr|zdf),? 20[012]\d\b
sous-titr(es|age) (par|réalisés?|faits?|société|st\W|mfp|fr\b)
soustitreur\.com
subt[ií]tul(os|ado) (por|realizados|creados|hechos)
sottotitoli (e revisione|creati|a cura)
legendas? (pela comunidade|por|adriana)
ondertitel(s|d|ing) (ingediend|door)
tv gelderland 20\d\d
napisy (stworzone|wykonane|robione|by)
titulky vytvořil
(undertekster|teksting|tekstet|undertexter) (av|af|från)
altyaz[ıi] m\.k
субтитры (сделал|создавал|делал|добавил|подогнал|подготов|предоставл)
редактор субтитров
субтитрувальниця
dimatorzok
ترجمة نانسي
字幕 ?(由|by|志愿者|志願者|製作|制作|提供)
자막 ?제공
mbc 뉴스 \S+입니다
www\.(mooji\.org|alimmenta\.com|multi-moto\.eu|feyyaz\.tv|zeoranger\.co\.uk)
"""
_THANKS_FOR_WATCHING = r"""
thanks? (you )?((so|very) much )?for watching
(vielen )?danke? f(ü|u)rs zuschauen
merci d['’]avoir regardé (cette|la) vidéo
(muchas )?gracias por ver (el|este) v[ií]deo
grazie per (la visione|aver guardato)
obrigad[oa] por assistir
bedankt voor het kijken
dzięk(uję|i) za (oglądanie|obejrzenie)
izlediğiniz için teşekkür
terima kasih (telah|sudah) menonton
kiitos kun katsoit
спасибо за просмотр
дякую за перегляд
продолжение следует
[谢謝感][谢謝](大家|您的)?(观看|觀看|收看)
ご視聴(いただき)?ありがとう
시청해 ?주셔서
"""
_SUBSCRIBE = r"""
please subscribe
like,? (share,? )?and subscribe
subscribe to (my|our) channel
don['’]t forget to subscribe
see you in the next video
abonnez-vous à (la|ma|notre) chaîne
suscr[ií]bete al canal
iscriviti al canale
inscreva(-se)? no canal
abone olmayı unutmayın
подписывайтесь на (мой |наш )?канал
اشتركوا في القناة
hãy (subscribe cho|đăng ký) kênh
[请請]不吝
明[镜鏡][与與][点點]{2}
チャンネル登録を?(よろしく)?お願い
次の動画でお会いしましょう
구독과 좋아요
다음 영상에서 만나요
"""
_LINES = f"{_CREDITS}{_THANKS_FOR_WATCHING}{_SUBSCRIBE}".splitlines()
_STOCK = re.compile(f"(?<![a-z])(?:{'|'.join(filter(None, _LINES))})")
_LOWER = CharacterTable(lambda character: character.lower()[0])  # "İ".lower() has two


def stock_phrases(text: str) -> list[tuple[int, int]]:
    """Where each one starts and ends. A name that follows a credit is not part of it."""
    return [found.span() for found in _STOCK.finditer(text.translate(_LOWER))]
