"""The help of the commands, and what they print by default."""

import json
import shlex

import pytest
import typer

from mm_toolsandbox_traces.cli.app import make_app
from mm_toolsandbox_traces.cli.help import EXAMPLES
from tests import surface

FLAGS = {name: [each for each in words if each.startswith("--")] for name, words in surface.commands().items()}
COMMANDS = typer.main.get_command(make_app()).commands


def test_no_line_of_the_list_of_commands_is_cut(cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    listed = cli("--help").stdout.partition("Commands:\n")[2].splitlines()
    assert [line.split(maxsplit=1) for line in listed] == [
        [name, command.help.splitlines()[0]] for name, command in COMMANDS.items()
    ]


@pytest.mark.parametrize("name", FLAGS)
def test_the_help_has_every_flag_and_an_example_that_parses(cli, name):
    options, _, example = cli(name, "--help").stdout.partition("\nExample:\n")
    assert set(FLAGS[name]) <= set(options.replace(",", " ").split())
    assert example.strip() == EXAMPLES[name]
    COMMANDS[name].make_context(name, shlex.split(example.removeprefix(f"  mmts {name}")))


def test_stats_fits_one_screen_and_all_adds_the_rest(cli):
    short = cli("stats", "sample").stdout.splitlines()
    long = cli("stats", "sample", "--all").stdout.splitlines()
    assert len(short) <= 40
    assert long[: len(short) - 1] == short[:-1]
    assert any(line.startswith("FAILURE SIGNALS") for line in long[len(short) :])


def test_a_repeated_skip_adds_to_the_list(cli, tmp_path):
    flags = ["--skip", "none,errors", "--skip", "nulls", "--json"]
    printed = cli("export", "sample", "--to", "trl", "--out", tmp_path, *flags).stdout
    assert json.loads(printed)["options"]["skip"] == ["errors", "nulls"]
