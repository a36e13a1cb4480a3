"""An OpenAI-compatible server, through the official client, which does the waiting and retrying.

By default that client sends OpenAI's credentials to any server, and follows redirects to others.
"""

import os
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from oada_jax.errors import OadaError
from oada_jax.settings import IclSettings

_OPENAI = ("https", "api.openai.com")
_THIS_MACHINE = ("localhost", "127.0.0.1", "::1")

type Messages = list[dict[str, str]]


class Reply(NamedTuple):
    text: str
    is_whole: bool


def check_endpoint(endpoint: str) -> None:
    """Its messages leave the address out, since a wrong one may hold a secret."""
    if any(mark in endpoint for mark in "@?#"):
        raise OadaError(
            "The endpoint must have no user, password or query, since a run records it. "
            "Put the key in OADA_API_KEY."
        )
    try:
        parts = urlsplit(endpoint)
        is_url = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_url = False
    if not is_url or not endpoint.isprintable():
        raise OadaError("The endpoint must be a base URL, such as http://127.0.0.1:8080/v1.")


def key_for(endpoint: str) -> str:
    names = ["OADA_API_KEY", "OPENAI_API_KEY"] if _is_openai(endpoint) else ["OADA_API_KEY"]
    key = next(filter(None, map(os.environ.get, names)), "").strip()
    if not (key.isascii() and key.isprintable()):
        raise OadaError("The API key has characters that a request's header cannot hold.")
    return key


class Client:
    def __init__(self, model: str, settings: IclSettings) -> None:
        check_endpoint(settings.endpoint)
        self._openai = _import_openai()
        self._model, self._endpoint = model, settings.endpoint
        self._key = key_for(settings.endpoint)
        withheld = [] if _is_openai(settings.endpoint) else _openai_headers()
        self._headers = dict.fromkeys(withheld, self._openai.omit)
        self._headers["Authorization"] = f"Bearer {self._key}" if self._key else self._openai.omit
        self._client = self._openai.OpenAI(
            base_url=settings.endpoint,
            api_key="unused",  # Without one, it would take OPENAI_API_KEY.
            timeout=settings.timeout,
            max_retries=settings.retries,
            http_client=self._openai.DefaultHttpxClient(
                follow_redirects=False,
                # Or a proxy in the environment would get text that was to stay on this machine.
                trust_env=urlsplit(settings.endpoint).hostname not in _THIS_MACHINE,
            ),
        )

    def complete(self, messages: Messages, most_tokens: int) -> Reply:
        try:
            completion = self._client.chat.completions.create(
                model=self._model,
                messages=messages,
                temperature=0,
                max_tokens=most_tokens,
                extra_headers=self._headers,
            )
        except (self._openai.OpenAIError, ValueError) as error:  # The second is broken JSON.
            raise self._failure(error) from None  # The cause may quote the key.
        try:
            choice = completion.choices[0]
            text = (choice.message.content or "").strip()
        except AttributeError, LookupError, TypeError:  # The client checks no reply's shape.
            raise OadaError(f"{self._endpoint} did not reply with a chat completion.") from None
        return Reply(text, choice.finish_reason in ("stop", "eos", "eos_token"))

    def _failure(self, error: Exception) -> OadaError:
        reason = str(error).replace(self._key, "[key]") if self._key else str(error)
        status = getattr(error, "status_code", None)
        heading = f"answered with status {status}" if status else "failed"
        advice = " Its key goes in OADA_API_KEY." if status in (401, 403) else ""
        return OadaError(f"{self._endpoint} {heading}: {reason[:300]!r}.{advice}")


def _is_openai(endpoint: str) -> bool:
    return urlsplit(endpoint)[:2] == _OPENAI


def _openai_headers() -> list[str]:
    """Those that the client fills from the environment."""
    custom = os.environ.get("OPENAI_CUSTOM_HEADERS", "").split("\n")
    names = (line.partition(":")[0].strip() for line in custom)
    own = (name for name in names if name.lower() != "authorization")
    return ["OpenAI-Organization", "OpenAI-Project", *own]


def _import_openai() -> Any:
    try:
        import openai
    except ImportError as error:
        raise OadaError(
            "An endpoint needs the openai package: pip install 'oada-jax[openai]'"
        ) from error
    return openai
