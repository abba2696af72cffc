"""A server's URL, as an option that is safe to save."""

from typing import Any
from urllib.parse import urlsplit

from workbench.errors import InputError
from workbench.settings.kinds import Text

KEY_VARIABLE = "VLLM_API_KEY"


class Address(Text):
    """Takes the root, the `/v1` base or the endpoint, and keeps the root."""

    expects = "a URL such as http://localhost:8000"

    def coerce(self, value: Any) -> str:
        text = super().coerce(value).strip()
        if "@" in text or "?" in text:  # never repeat it: it may hold a secret
            raise InputError(
                "The server's URL is saved in the trace, so it can have no user, password or "
                f"query. Put the API key in the environment variable {KEY_VARIABLE}."
            )
        try:
            parts = urlsplit(text)
            usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            usable = False
        if not usable or not text.isprintable() or " " in text:
            raise TypeError
        path = parts.path.rstrip("/").removesuffix("/audio/transcriptions").removesuffix("/v1")
        return f"{parts.scheme}://{parts.netloc}{path}"
