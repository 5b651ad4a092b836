"""`--tool-definitions`: the tools of runs whose harness does not save them."""

from pathlib import Path

from ..trace.problems import RecordFault, TraceError
from ..trace.turns import Tool, tool_names, wrapped
from .imported_run import ImportedRun
from .input_files import InputReader, as_type


class ToolDefinitions:
    """A file with one list of tools for all runs, or with a list for each scenario."""

    def __init__(self, file: Path | None, reader: InputReader) -> None:
        self._reader = reader
        self._tools: list[Tool] | dict[str, list[Tool]] = []
        if file is None:
            return
        advice = "Write a JSON list of tools, each with a name, or an object with such a list for each scenario."
        try:
            tools = reader.load(file)
            lists = as_type(list(tools.values()) if isinstance(tools, dict) else [tools], list[list[Tool]])
        except RecordFault as fault:
            raise TraceError(f"{file} has no tool definitions: {fault.message.partition('. ')[0]}. {advice}") from None
        if not any(lists) or any(len(tool_names(each)) < len(each) for each in lists):
            raise TraceError(f"{file} has no tool definitions, or one without a name. {advice}")
        self._tools = tools

    def add_to(self, run: ImportedRun) -> None:
        """Give the run its tools, unless it states its own."""
        if run.trace is None or run.trace.tools:
            return
        tools = self._tools if isinstance(self._tools, list) else self._tools.get(run.scenario)
        if tools is None:
            message = f"The tool definitions lack the scenario {run.scenario}, so its runs list no tool. Add it."
            self._reader.report("warning", message, cause="no tool definitions")
        run.trace.tools = list(map(wrapped, tools or ()))
