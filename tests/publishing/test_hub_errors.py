"""What the Hub and its storage do wrong, through the real client. `client` also fails on a traceback or a token."""

import pytest

from .standin import TOKEN, Reply

FULL = Reply(403, "Private repository storage limit reached, please upgrade your plan")
COMMIT = "POST .*/commit/"


@pytest.fixture
def push(client, sample_build):
    return lambda *options: client.mmts("push", sample_build, "org/traces", *options)


def test_a_failing_xet_download_is_an_error_without_a_traceback(hub, client, sample_build):
    hub.add("org/traces", sample_build)
    hub.has_xet, hub.faults = True, [("GET /xet/", 503)] * 50
    done = client.mmts("validate", "org/traces")
    assert done.returncode == 1 and "failed for org/traces" in done.stderr


@pytest.mark.parametrize("request_", ["objects/batch", COMMIT])
def test_a_full_quota_gives_the_hubs_reason(hub, push, request_):
    hub.faults = [(request_, FULL)] * 50
    done = push()
    assert done.returncode == 2 and FULL.body in done.stderr


def test_a_weak_token_gives_the_hubs_reason_without_the_token(hub, push):
    hub.faults = [("repos/create", Reply(403, f"{TOKEN} has no right to create a dataset"))]
    done = push()
    assert done.returncode == 2 and "has no right to create" in done.stderr and "HF_TOKEN" in done.stderr


def test_the_commit_of_someone_else_is_not_taken_for_ours(hub, push, sample_build):
    repo = hub.add("org/traces", sample_build)
    hub.after_listing = lambda: repo.commit(repo.files | {"README.md": b"Theirs."})
    done = push()
    assert done.returncode == 1 and "another commit" in done.stderr and repo.files["README.md"] == b"Theirs."


@pytest.mark.parametrize("fault", [503, "drop"])
def test_after_a_failed_commit_it_is_safe_to_push_again(hub, push, fault):
    hub.faults = [(COMMIT, fault)] * 20
    done = push()
    assert done.returncode == 1 and ("safe to try again" in done.stderr or "another commit" in done.stderr)
    hub.faults = []
    assert push().returncode == 0 and "README.md" in hub.repos["org/traces"].files
