"""The repo that a build is pushed to: what it holds, and the calls that change it."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import huggingface_hub as hub
from huggingface_hub.utils import build_hf_headers, hf_raise_for_status  # type: ignore[attr-defined,unused-ignore]

from ..problems import TraceError
from ..sources.hub import TIMEOUT, HubFile
from ..sources.hubcalls import HubUnreachable, call_hub
from .gating import Gate

Uploads = Mapping[str, Path | bytes]
"""By name in the repo: the path of a data file, or the bytes of a text file."""
_COMMIT_MESSAGE = "Upload a build of the traces"


@dataclass(frozen=True)
class RepoState:
    """The repo at its newest commit."""

    commit: str
    private: bool
    gated: bool
    files: dict[str, HubFile]


@dataclass(frozen=True)
class Remote:
    """A dataset repo on the Hub, which need not exist yet."""

    repo_id: str
    token: str | bool | None = field(repr=False)

    @property
    def _api(self) -> hub.HfApi:
        return hub.HfApi(token=self.token)

    def state(self) -> RepoState:
        """Ask the Hub for the repo's settings and files. The sizes of the files are not asked for, and are 0."""
        info = call_hub(lambda: self._api.dataset_info(self.repo_id, timeout=TIMEOUT), self.repo_id)
        commit = str(info.sha)
        files = {}
        for sibling in info.siblings or ():
            name = sibling.rfilename
            files[name] = HubFile(name, size=0, repo_id=self.repo_id, commit=commit, cache_dir=None, token=self.token)
        return RepoState(commit, bool(info.private), bool(info.gated), files)

    def create(self, *, private: bool) -> None:
        """Create the repo, unless it exists."""
        call_hub(
            lambda: self._api.create_repo(self.repo_id, repo_type="dataset", private=private, exist_ok=True),
            self.repo_id,
        )

    def set_gate(self, gate: Gate) -> None:
        """Make people ask for access to the repo."""
        call_hub(lambda: self._api.update_repo_settings(self.repo_id, gated=gate, repo_type="dataset"), self.repo_id)

    def commit(self, parent: str, uploads: Uploads, removed: Sequence[str]) -> str:
        """Make one commit on top of `parent`, and return its hash.

        If the reply to a commit is lost, the retry is refused, and only the repo shows that it arrived.
        """
        try:
            return call_hub(lambda: self._send_commit(parent, uploads, removed), self.repo_id)
        except TraceError as error:
            with suppress(TraceError):
                repo = self.state()
                if repo.commit != parent and _has_arrived(repo, uploads, removed):
                    return repo.commit
            if isinstance(error, HubUnreachable):
                raise HubUnreachable(f"{error} It is safe to push again, even if the upload arrived.") from None
            raise

    def _send_commit(self, parent: str, uploads: Uploads, removed: Sequence[str]) -> str:
        operations: list[hub.CommitOperation] = [hub.CommitOperationAdd(name, data) for name, data in uploads.items()]
        operations += [hub.CommitOperationDelete(name) for name in removed]
        try:
            commit = self._api.create_commit(
                self.repo_id, operations, commit_message=_COMMIT_MESSAGE, repo_type="dataset", parent_commit=parent
            )
        except ValueError as error:
            if "README.md" not in str(error):
                raise
            raise TraceError(f"The Hub refuses the card. {error}\nFix README.md, and push again.") from None
        except (ConnectionError, RuntimeError) as error:
            if "/xet-write-token/" in str(error):
                self._raise_if_xet_token_is_refused()
            raise
        return str(commit.oid)

    def _raise_if_xet_token_is_refused(self) -> None:
        """Ask for the token ourselves, because Xet's client drops the Hub's reason and its time to wait."""
        url = f"{self._api.endpoint}/api/datasets/{self.repo_id}/xet-write-token/main"
        headers = build_hf_headers(token=self.token)
        hf_raise_for_status(hub.get_session().get(url, headers=headers, timeout=TIMEOUT))


def _has_arrived(repo: RepoState, uploads: Uploads, removed: Sequence[str]) -> bool:
    """Tell whether the repo is as the commit would leave it.

    Only the text files are compared. One of them is the stamp, which has the hashes of the data.
    """
    has_every_upload = repo.files.keys() >= uploads.keys()
    has_no_removed_file = repo.files.keys().isdisjoint(removed)
    if not (has_every_upload and has_no_removed_file):
        return False
    texts = {name: data for name, data in uploads.items() if isinstance(data, bytes)}
    return all(repo.files[name].fetch().path.read_bytes() == data for name, data in texts.items())
