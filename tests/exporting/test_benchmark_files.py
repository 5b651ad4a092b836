"""The agent and the commands that an export writes for MM-ToolSandbox. The benchmark itself is a stand-in."""

import os
import shlex
import subprocess

import pytest

import mm_toolsandbox_traces as mmts
from tests.invented import record, write_dataset
from tests.stand_in_agent import request_of_agent


@pytest.mark.parametrize(
    ("options", "thinks", "sends_reasoning"),
    [
        ({}, False, False),
        ({"configs": "full_kimi"}, True, False),
        ({"configs": "full_kimi", "reasoning": "served"}, True, True),
    ],
)
def test_the_agent_asks_as_the_model_was_trained(tmp_path, options, thinks, sends_reasoning):
    mmts.export(mmts.SAMPLE, to="trl", out=tmp_path, **options)
    request = request_of_agent(tmp_path)
    assert (request["model"], request["chat_template_kwargs"]) == ("student", {"enable_thinking": thinks})
    assert "reasoning_effort" not in request and ("reasoning_content" in request["messages"][1]) == sends_reasoning


def commands_of(export, *arguments):
    """Run the script with programs that only print their arguments."""
    programs = export.parent / "bin"
    programs.mkdir(exist_ok=True)
    for name in ("mmtoolsandbox", "mmts"):
        (programs / name).write_text('#!/usr/bin/env bash\nprintf "%q " "$@"; echo\n')
        (programs / name).chmod(0o755)
    path = {"PATH": f"{programs}:{os.environ['PATH']}"}
    printed = subprocess.check_output(["bash", export / "run_benchmark.sh", *arguments], env=path, text=True)
    return list(map(shlex.split, printed.splitlines()))


@pytest.mark.parametrize("system", ["Be brief.", "You are ALREADY logged in to all apps."])
def test_the_script_runs_the_held_out_scenarios_and_imports_them(tmp_path, system):
    odd = "a b; $(false) 'c'"
    source = write_dataset(tmp_path / "in", [record(name, "big", system=system) for name in ("s", odd)])
    export = tmp_path / "an 'export'"
    mmts.export(source, to="trl", out=export, harness="mm-toolsandbox", holdout=[odd], skip="none")
    run, imported = commands_of(export, "tuned")
    assert run[run.index("--scenarios") + 1 :][:2] == [odd, "--repeats"]
    assert ('{"auto_login": true}' in run) == ("ALREADY" in system)
    assert imported[:6] == ["import", "runs/tuned", "--model", "tuned", "--like", str(export)]
    run, imported = commands_of(export, "base", "all")
    assert "--scenarios" not in run and "--like" not in imported


def test_other_runs_get_no_such_files(tmp_path):
    mmts.export(mmts.SAMPLE, to="trl", out=tmp_path, harness="none")
    assert not list(tmp_path.glob("*benchmark*"))
