"""Ask an OpenAI-compatible server for one reply, and say what each kind of failure means."""

import os
import re
from http import HTTPStatus
from typing import Any
from urllib.parse import urlsplit

from ..problems import TraceError, UsageError

KEY_VARIABLE = "OPENAI_API_KEY"
RETRIES = 5

_ENDPOINT = "/chat/completions"
_LONGEST_COMPLAINT = 1000
_CONNECT_SECONDS = 10
_TRY_AGAIN = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.CONFLICT, HTTPStatus.TOO_MANY_REQUESTS)
_BAD_REQUEST = (HTTPStatus.BAD_REQUEST, HTTPStatus.REQUEST_ENTITY_TOO_LARGE, HTTPStatus.UNPROCESSABLE_ENTITY)
_BAD_KEY = (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN)
# A complaint that names a missing option of the server: `"auto" tool choice requires --enable-auto-tool-choice`.
_WRONG_SETUP = re.compile("enable-auto-tool-choice|tool-call-parser|--jinja|chat_template_kwargs")
# A complaint about the model's name: `Unknown model`, or `The model qwen does not exist`.
_WRONG_MODEL = re.compile(
    r"model_not_found|pinned to|(invalid|unknown|no such) model|model:? (\S+ )?(was |is |does )?not (found|exist)",
    re.IGNORECASE,
)


class ServerFailed(TraceError):
    """The server gave no reply for one step, and may answer others."""


class Server:
    """A client of one server. The key never appears in its errors."""

    def __init__(self, url: str, timeout: float) -> None:
        try:
            import openai  # optional
        except ImportError:
            raise UsageError("replay needs the OpenAI client. Run `pip install openai` (the extra `replay`).") from None
        _check_url(url)
        self.url = url.rstrip("/")
        self._key = _read_key()
        self._openai = openai
        self._client = openai.OpenAI(
            base_url=self.url,
            api_key=self._key or "none",
            max_retries=0,
            timeout=openai.Timeout(timeout, connect=_CONNECT_SECONDS),
        )
        self._timeout = timeout
        self._was_reached = False
        self._has_replied = False

    def ask(self, body: dict[str, Any]) -> dict[str, Any]:
        """Send one request, and return the keys of its line of predictions: `message` with its figures, or `error`.

        Raise `ServerFailed` if asking again later may help, and another `TraceError` if no step can get a reply.
        """
        try:
            answer = self._post(body)
        except self._openai.APIStatusError as error:
            complaint = self._without_key(str(error.body or error.message))
            return self._refusal(error.status_code, complaint[:_LONGEST_COMPLAINT])
        except self._openai.APIConnectionError as error:
            raise self._no_answer(error) from None
        except (ValueError, RecursionError):  # it is not JSON
            answer = None
        return self._read_completion(answer)

    def _post(self, body: dict[str, Any]) -> Any:
        """Post the request once, and with the client's retries if the failure may pass.

        A reply that took too long would do so again, and a server that was never reached has a wrong URL. The typed
        method of the client is not used: it walks every message, which takes longer than a quick reply.
        """
        try:
            return self._client.post(_ENDPOINT, body=body, cast_to=object)
        except self._openai.APIConnectionError as error:
            is_wrong_url = _could_not_connect(error) and not self._was_reached
            if is_wrong_url or self._took_too_long(error):
                raise
        except self._openai.APIStatusError as error:
            if not _is_temporary(error.status_code):
                raise
        self._was_reached = True
        return self._client.post(_ENDPOINT, body=body, cast_to=object, options={"max_retries": RETRIES - 1})

    def _read_completion(self, answer: Any) -> dict[str, Any]:
        self._was_reached = True
        try:
            choice = answer["choices"][0]
            message = dict(choice["message"])
        except (TypeError, LookupError, ValueError):
            return self._without_reply(answer)
        self._has_replied = True
        return {"message": message, "finish_reason": choice.get("finish_reason"), "usage": answer.get("usage")}

    def _without_reply(self, answer: Any) -> dict[str, Any]:
        """Return the `error` of a completion without a choice, as a content filter gives. Raise for anything else."""
        if isinstance(answer, dict) and "choices" in answer:
            complaint = self._without_key(str(answer.get("error") or ""))
            return {"error": f"The answer has no choice. {complaint[:_LONGEST_COMPLAINT]}".strip()}
        message = f"{self.url} does not answer with a chat completion."
        if self._has_replied:
            raise ServerFailed(message)
        raise UsageError(f"{message} Check --url: most end in /v1.")

    def _no_answer(self, error: Exception) -> TraceError:
        """Explain a failed connection. If the server has never answered, the call is likely at fault."""
        cause = self._without_key(str(error.__cause__ or error))
        if self._took_too_long(error):
            return ServerFailed(
                f"A reply took over {self._timeout:g} seconds. Raise --timeout, or set --max-reply-tokens."
            )
        if not _could_not_connect(error):
            return ServerFailed(f"{self.url} still drops the connection after {RETRIES} retries: {cause}.")
        if self._was_reached:
            return TraceError(f"{self.url} no longer answers: {cause}. Start it, and run the same command again.")
        return UsageError(f"No answer from {self.url}: {cause}. Check --url, and that the server runs.")

    def _took_too_long(self, error: Exception) -> bool:
        return isinstance(error, self._openai.APITimeoutError) and not _could_not_connect(error)

    def _refusal(self, status: int, complaint: str) -> dict[str, Any]:
        """Return the `error` of a line if the server refuses only this step. For any other status, raise."""
        self._was_reached = True
        if status in _BAD_REQUEST and _WRONG_SETUP.search(complaint):
            advice = "Start the server with a tool parser. If it refuses chat_template_kwargs, add --thinking server."
            raise UsageError(f"{self.url} answers {status}: {complaint} {advice}") from None
        if status in _BAD_REQUEST and not _WRONG_MODEL.search(complaint):
            return {"error": f"{status}: {complaint}"}
        if status in _BAD_KEY:
            raise UsageError(f"{self.url} refuses the key ({status}): {complaint} Set {KEY_VARIABLE}.") from None
        if _is_temporary(status):
            raise ServerFailed(
                f"{self.url} still answers {status} after up to {RETRIES} retries: {complaint}"
            ) from None
        advice = "Check --model, and --url: most end in /v1."
        raise UsageError(f"{self.url} answers {status}: {complaint} {advice}") from None

    def _without_key(self, text: str) -> str:
        if not self._key:
            return text
        return text.replace(self._key, "...")


def _check_url(url: str) -> None:
    if not _is_plain_web_address(url):
        raise UsageError(
            f"--url must look like http://localhost:8000/v1, with no password or query. Keys go in {KEY_VARIABLE}."
        )


def _is_plain_web_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        has_host = parts.hostname and parts.port != 0  # reading the port checks it
    except ValueError:
        return False
    may_hold_a_secret = "@" in parts.netloc or parts.query
    return parts.scheme in ("http", "https") and bool(has_host) and url.isprintable() and not may_hold_a_secret


def _read_key() -> str:
    """Return the key from the environment, or an empty string if there is none."""
    key = os.environ.get(KEY_VARIABLE, "").strip()
    if not (key.isascii() and key.isprintable()):
        raise UsageError(f"{KEY_VARIABLE} holds a character that no key has. Set it again.")
    return key


def _could_not_connect(error: Exception) -> bool:
    """Tell whether no connection was made at all: the cause is then a `ConnectError` or a `ConnectTimeout`."""
    return type(error.__cause__).__name__.startswith("Connect")


def _is_temporary(status: int) -> bool:
    """Tell whether the status says that the server is busy or has failed, so that a retry may help."""
    return status in _TRY_AGAIN or status >= HTTPStatus.INTERNAL_SERVER_ERROR
