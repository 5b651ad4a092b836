import json

import mm_toolsandbox_traces as mmts
from tests.invented import record, write_dataset
from tests.publishing.conftest import client, hub  # noqa: F401


def test_a_repo_at_a_revision_combines_with_a_local_source(hub, client, tmp_path):  # noqa: F811
    revision = hub.add("org/traces", mmts.SAMPLE).head
    mine = write_dataset(tmp_path / "mine", [record("sample_hours", "mine")])
    sources = ("org/traces", str(mine), "--revision", revision)
    assert json.loads(client.mmts("stats", *sources, "--json").stdout)["models"]["opus55"]["source"] == "org/traces"
    assert client.mmts("report", *sources, "--out", str(tmp_path / "report")).returncode == 0
    assert "$57.05 is right" in (tmp_path / "report/scenarios/sample_receipts.html").read_text("utf-8")
