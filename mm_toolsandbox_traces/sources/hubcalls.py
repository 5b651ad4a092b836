"""Call the Hub: retry what may pass, and explain what will not.

As in `hub.py`, each function imports what it uses of the Hub client, so that this module is cheap to import.
"""

import json
import re
import time
from collections.abc import Callable
from http import HTTPStatus
from typing import TypeVar

from ..problems import TraceError, UsageError, warn

Result = TypeVar("Result")

_PAUSES = (0.5, 1.0, 2.0)
"""The seconds before each retry, on top of what the Hub asks for."""
_LONGEST_SILENT_WAIT = 5
_LONGEST_WAIT = 300  # the Hub counts requests in windows of five minutes
_LONGEST_REASON = 500
_HTTP_LIBRARIES = ("requests", "urllib3", "httpx", "httpcore")  # which one depends on the client's version
_LOG_IN = "Log in with `hf auth login`, or set HF_TOKEN."

# What the errors of Xet's client say, such as "Data processing error: CAS service error".
_XET_FAILURE = r"Request error|Reqwest|CAS (?:Client|service) [Ee]rror|Data processing error|File reconstruction error"
_XET_STATUS = r"HTTP status \w+ error \((\d{3})"  # "HTTP status server error (503 Service Unavailable)"
_XET_DISK_FULL = "os error 28"
_OUT_OF_SPACE = "(?i)storage|quota|limit|billing"  # "Private repository storage limit reached"
_TOKEN = r"hf_\w+"
_SECONDS_TO_RESET = r";\s*t\s*=\s*(\d+)"  # the 55 in the header `RateLimit: "api";r=0;t=55`


class HubUnreachable(TraceError):
    """The Hub gave no answer, or only that it is busy."""


class RepoNotFound(UsageError):
    """The repo does not exist, or the token may not see it."""


def call_hub(call: Callable[[], Result], repo_id: str, revision: str | None = None) -> Result:
    """Return what `call` returns, and try it a few more times while the Hub is out of reach.

    Raises only `TraceError` for what the Hub or the network does. No message holds the client's own text, which may
    quote the token.
    """
    pauses = iter(_PAUSES)
    while True:
        try:
            return call()
        except Exception as error:
            failure = _explain(error, repo_id, revision)
            if failure is None:
                raise
            pause = next(pauses, None)
            asked_wait = _asked_wait(error)
            may_pass = isinstance(failure, HubUnreachable) and not is_offline()
            if not may_pass or pause is None or asked_wait > _LONGEST_WAIT:
                raise failure from None
            if asked_wait > _LONGEST_SILENT_WAIT:
                warn(f"The Hub asks us to wait {asked_wait} seconds before the next request for {repo_id}. Waiting.")
            time.sleep(asked_wait + pause)


def is_offline() -> bool:
    """Tell whether the user has set HF_HUB_OFFLINE."""
    from huggingface_hub import constants  # slow to import

    return bool(constants.HF_HUB_OFFLINE)


def _explain(error: BaseException, repo_id: str, revision: str | None) -> TraceError | None:
    """Return our own error for one of the client, or None if neither the Hub nor the network caused it."""
    from huggingface_hub import errors  # slow to import

    if isinstance(error, errors.LocalEntryNotFoundError) and error.__cause__:
        # After a failed request, the client looked in its cache. The request is what needs explaining.
        return _explain(error.__cause__, repo_id, revision) or _no_answer(repo_id)
    return (
        _explain_unavailable_repo(error, repo_id, revision)
        or _explain_refusal(error, repo_id)
        or _explain_other_status(error, repo_id)
        or _explain_broken_transfer(error, repo_id)
    )


def _explain_unavailable_repo(error: BaseException, repo_id: str, revision: str | None) -> TraceError | None:
    """Explain a repo or a revision that is gated, missing or misspelled."""
    from huggingface_hub import errors  # slow to import

    if isinstance(error, errors.GatedRepoError):
        return UsageError(f"The Hub repo {repo_id} is gated. Accept its terms on its page. {_LOG_IN}")
    if isinstance(error, errors.RepositoryNotFoundError):
        return RepoNotFound(
            f"There is no folder {repo_id} here, and no such dataset on the Hub that you may see. Check the name. "
            f"Is it private? {_LOG_IN}"
        )
    if isinstance(error, errors.RevisionNotFoundError):
        return UsageError(f"The Hub repo {repo_id} has no revision {revision!r}. Name a branch, a tag or a commit.")
    if isinstance(error, errors.HFValidationError):
        return UsageError(f"{repo_id!r} is neither a folder here nor a valid Hub repo id. Write it as ORG/NAME.")
    return None


def _explain_refusal(error: BaseException, repo_id: str) -> TraceError | None:
    """Explain a request that the token or the account does not allow."""
    from huggingface_hub import errors  # slow to import

    status = _status_of(error)
    if status == HTTPStatus.FORBIDDEN:
        reason = _servers_reason(error)
        if re.search(_OUT_OF_SPACE, reason):
            advice = "Free some space on the Hub, or use an account or plan that allows more."
        else:
            advice = "Check that your token may do this (HF_TOKEN, or `hf auth login`)."
        return UsageError(f"The Hub refuses this for {repo_id}: {reason}. {advice}")
    cannot_send_token = isinstance(error, errors.LocalTokenNotFoundError | UnicodeEncodeError)
    if status == HTTPStatus.UNAUTHORIZED or cannot_send_token:
        return UsageError(f"The Hub refuses this for {repo_id}: the token is missing or wrong. {_LOG_IN}")
    return None


def _explain_other_status(error: BaseException, repo_id: str) -> TraceError | None:
    status = _status_of(error)
    if not status:
        return None
    if status == HTTPStatus.PRECONDITION_FAILED:
        return TraceError(f"{repo_id} got another commit during the upload. Look at that commit, then push again.")
    if status == HTTPStatus.TOO_MANY_REQUESTS:
        return HubUnreachable(f"The Hub's rate limit was reached for {repo_id}. Wait a few minutes. {_LOG_IN}")
    if status >= HTTPStatus.INTERNAL_SERVER_ERROR:
        return HubUnreachable(f"The Hub failed with status {status} for {repo_id}. Try again later.")
    return TraceError(f"The Hub answered {status} for {repo_id}: {_servers_reason(error)}. Fix that, and try again.")


def _explain_broken_transfer(error: BaseException, repo_id: str) -> TraceError | None:
    """Explain an error that comes without an HTTP status."""
    from huggingface_hub import errors  # slow to import

    if isinstance(error, json.JSONDecodeError):  # the client reads some replies before it looks at their status
        return HubUnreachable(f"The Hub sent an error page in place of an answer for {repo_id}. Try again later.")
    if isinstance(error, RuntimeError | ConnectionError) and re.search(_XET_FAILURE, str(error)):
        return _explain_xet_failure(str(error), repo_id)
    is_network_error = isinstance(error, ConnectionError | TimeoutError | errors.LocalEntryNotFoundError)
    is_from_http_library = type(error).__module__.startswith(_HTTP_LIBRARIES)
    if is_network_error or is_from_http_library:
        return _no_answer(repo_id)
    if "Consistency check" in str(error):  # a download was cut short
        return _no_answer(repo_id)
    return None


def _explain_xet_failure(text: str, repo_id: str) -> TraceError:
    """Explain an error of Xet's client, which gives only text.

    Its 403 is worth a retry too, since its links to the storage expire.
    """
    if _XET_DISK_FULL in text:
        return TraceError(f"The disk filled up during the transfer of {repo_id}. Free some space, and try again.")
    status = re.search(_XET_STATUS, text)
    with_status = f" with status {status.group(1)}" if status else ""
    return HubUnreachable(
        f"The Hub's file storage (Xet) failed{with_status} for {repo_id}. "
        "Try again later, or set HF_HUB_DISABLE_XET=1 to work without Xet."
    )


def _no_answer(repo_id: str) -> HubUnreachable:
    if is_offline():
        return HubUnreachable(f"HF_HUB_OFFLINE is set, and the cache lacks what is needed of {repo_id}. Unset it.")
    return HubUnreachable(f"The connection to the Hub failed for {repo_id}. Check the network, and try again.")


def _status_of(error: BaseException) -> int | None:
    """Return the HTTP status of the response that caused the error, if one did."""
    response = getattr(error, "response", None)
    return getattr(response, "status_code", None)


def _servers_reason(error: BaseException) -> str:
    """Return the reason that the Hub gave, shortened, and without any token that it quotes."""
    reason = str(getattr(error, "server_message", None) or "no reason given")
    without_tokens = re.sub(_TOKEN, "hf_...", reason)
    return without_tokens[:_LONGEST_REASON].rstrip(".")


def _asked_wait(error: BaseException) -> int:
    """Return the seconds that the Hub asks us to wait before the next request."""
    response = getattr(error, "response", None)
    if response is None:
        if error.__cause__:
            return _asked_wait(error.__cause__)
        return 0
    asked = [response.headers.get("Retry-After", "")]
    # Any reply may have a `RateLimit` header, and only in a 429 is it a request to wait.
    if response.status_code == HTTPStatus.TOO_MANY_REQUESTS:
        asked += re.findall(_SECONDS_TO_RESET, response.headers.get("RateLimit", ""))
    return max((int(seconds) for seconds in asked if seconds.isdecimal()), default=0)
