"""HTTP to an OpenAI-compatible server: time-outs, bounded retries, and errors that say why."""

from __future__ import annotations

import email.utils
import json
import os
import re
import time
from collections.abc import Mapping
from typing import Any

import httpx

from workbench.backends import stopwatch
from workbench.errors import EngineError, InputError
from workbench.plugins.vllm.protocol import KEY_VARIABLE
from workbench.progress import pulse

_PASSING = (408, 429, 500, 502, 503, 504)  # statuses that another try can cure
_FIRST_WAIT, _LONGEST_WAIT = 0.5, 30.0
_MOST_BYTES = 4 << 20  # a window's answer takes a few thousand


class ErrorStatus(EngineError):
    """The server answered with an error. `complaint` holds its own words."""

    def __init__(self, message: str, status: int = 0, complaint: str = "") -> None:
        super().__init__(message)
        self.status, self.complaint = status, complaint

    @property
    def is_refusal(self) -> bool:
        """Whether it understood and said no, so that another try would not help."""
        return self.status not in _PASSING


class Client:
    def __init__(self, root: str, timeout: float = 120, retries: int = 2) -> None:
        self.root, self.timeout, self.retries = root, timeout, retries
        self.last_seconds = 0.0  # of the latest answer, without the tries that failed
        self._key = os.environ.get(KEY_VARIABLE, "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise InputError(f"{KEY_VARIABLE} has characters that an HTTP header cannot carry.")
        try:
            local = httpx.URL(root).host in ("localhost", "127.0.0.1", "::1")
        except httpx.InvalidURL as error:
            raise InputError(f"The server's URL cannot be used: {error}.") from None
        # Redirects are not followed: the audio and the key go only where the user said.
        self._http = httpx.Client(
            headers={"Authorization": f"Bearer {self._key}"} if self._key else {},
            timeout=httpx.Timeout(timeout, connect=min(timeout, 10)),
            trust_env=not local,
        )

    def close(self) -> None:
        self._http.close()

    def about(self, path: str) -> Mapping[str, Any]:
        """What the server says of itself, or nothing: these pages are optional."""
        try:
            return self._ask("GET", path, tries=1)
        except EngineError:
            return {}

    def post(self, path: str, fields: Mapping[str, Any], wav: bytes) -> Mapping[str, Any]:
        files = {"file": ("window.wav", wav, "audio/wav")}
        return self._ask("POST", path, self.retries + 1, data=fields, files=files)

    def quoted(self, text: object) -> str:
        """The server's words, short and without the key, which some repeat in their errors."""
        shown = str(text).replace(self._key, "<key>") if self._key else str(text)
        shown = " ".join(shown.split())
        return shown if len(shown) <= 200 else f"{shown[:200]}…"

    def _ask(self, method: str, path: str, tries: int, **body: Any) -> Mapping[str, Any]:
        url, wait = self.root + path, 0.0
        for number in range(tries):
            _pause(wait)
            status, complaint = None, ""
            wait = min(_FIRST_WAIT * 2**number, _LONGEST_WAIT)
            start = stopwatch.now()
            try:
                response, text = self._fetch(method, url, body)
            except httpx.TimeoutException:
                trouble = f"did not answer within {self.timeout:g} s (the option timeout)"
                continue
            except httpx.HTTPError as error:
                trouble = f"cannot be reached: {self.quoted(error) or type(error).__name__}"
                continue
            if response.is_success:
                self.last_seconds = stopwatch.now() - start
                return self._parsed(url, text)
            status, complaint = response.status_code, self._complaint(response, text)
            trouble = f"answered {status}: {complaint}"
            if status not in _PASSING:
                break
            if (asked := _retry_after(response.headers.get("retry-after", ""))) is not None:
                wait = min(asked, _LONGEST_WAIT)
        message = f"The server {url} {trouble.rstrip('.')}."
        if tries > 1 and status in (None, *_PASSING):
            message += f" Tried {tries} times."
        raise EngineError(message) if status is None else ErrorStatus(message, status, complaint)

    def _fetch(self, method: str, url: str, body: dict[str, Any]) -> tuple[httpx.Response, str]:
        """httpx's time-out is for each read, so a trickle needs a deadline of its own."""
        deadline, data = time.monotonic() + self.timeout, bytearray()
        with self._http.stream(method, url, **body) as response:
            for part in response.iter_bytes():
                data += part
                if time.monotonic() > deadline:
                    raise httpx.ReadTimeout("deadline")
                if len(data) > _MOST_BYTES:
                    raise EngineError(f"The server {url} sent over 4 MB, which is no transcript.")
        return response, data.decode(errors="replace")

    def _parsed(self, url: str, text: str) -> Mapping[str, Any]:
        if (answer := _object(text)) is None:
            shown = self.quoted(text) or "nothing"
            raise EngineError(f"The server {url} did not answer with a JSON object, but: {shown}")
        return answer

    def _complaint(self, response: httpx.Response, text: str) -> str:
        if response.status_code in (401, 403):
            problem = "it refused the key in" if self._key else "it wants an API key; set"
            return f"{problem} {KEY_VARIABLE}"
        if response.is_redirect:
            return f"a redirect to {self.quoted(response.headers.get('location'))}, not followed"
        answer = _object(text) or {}
        error = answer.get("error") or answer.get("detail") or answer.get("message") or text
        error = error.get("message", error) if isinstance(error, dict) else error
        return self.quoted(error) or response.reason_phrase


def _retry_after(header: str) -> float | None:
    """Seconds to wait. The header holds a number, which may be a fraction, or a date."""
    if re.fullmatch(r"\d+(\.\d+)?", header):
        return float(header)
    try:
        date = email.utils.parsedate_tz(header)
        return date and max(0.0, email.utils.mktime_tz(date) - time.time())
    except (ValueError, OverflowError):
        return None


def _object(text: str) -> dict[str, Any] | None:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def _pause(seconds: float) -> None:
    end = time.monotonic() + seconds
    pulse()
    while (left := end - time.monotonic()) > 0:
        time.sleep(min(left, 0.1))
        pulse()
