"""Find Qwen3.5's own instructions on tools, for a trainer whose rows must hold them. This package has no copy."""

from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

from jinja2.sandbox import ImmutableSandboxedEnvironment

from ..trace import qwen35
from ..trace.jsontext import dumps
from ..trace.problems import UsageError
from ..trace.qwen35 import ToolPrompt

_TEMPLATE_FILE = "chat_template.jinja"


class StudentToolPrompt:
    """Looks for the instructions when a row first needs them: on this machine, and then on the Hub."""

    def __init__(self, nearer: Callable[[], ToolPrompt | None], token: str | bool | None) -> None:
        self._nearer = nearer
        self._token = token
        self._cause = "it does not have them"

    @cached_property
    def found(self) -> ToolPrompt | None:
        return self._nearer() or self._from_hub()

    def required(self) -> ToolPrompt:
        """Return the instructions, or raise `UsageError` with the cause."""
        if self.found is None:
            raise UsageError(
                f"The rows need the model's own instructions on tools, and the {_TEMPLATE_FILE} of {qwen35.MODEL} "
                f"on the Hub gave none: {self._cause}. Check the network, export where the trainer is installed, or "
                "give --tokenizer the folder of a Qwen3.5 model."
            )
        return self.found

    def _from_hub(self) -> ToolPrompt | None:
        from huggingface_hub import hf_hub_download  # slow to import

        try:
            file = hf_hub_download(qwen35.MODEL, _TEMPLATE_FILE, token=self._token)
        except Exception as error:  # its kind depends on the client's HTTP library, and its text may quote the token
            self._cause = f"it cannot be fetched ({type(error).__name__})"
            return None
        source = Path(file).read_text(encoding="utf-8")

        def apply_chat_template(messages: Any, **variables: Any) -> str:
            """Render as `transformers` does, which need not be installed."""
            environment = ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True)
            environment.filters["tojson"] = dumps
            return environment.from_string(source).render(messages=messages, **variables)

        return qwen35.tool_prompt_of(apply_chat_template)
