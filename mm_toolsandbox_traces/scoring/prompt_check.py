"""Notice a server that drops much of each prompt, as it does when its chat template cannot express tools."""

from ..jsontext import Json, dumps
from ..problems import counted, warn

_MOST_CHARACTERS_PER_TOKEN = 7
"""Without spaces, English has about 4 characters for each token, and JSON has fewer."""


class PromptCheck:
    """Compares the length of each prompt that is sent with the `prompt_tokens` that the server reports."""

    def __init__(self) -> None:
        self._characters: dict[str, int] = {}
        self._too_short: dict[str, int] = {}

    def sent(self, step: str, body: Json) -> None:
        """Note a request. Its images and its earlier reasoning, which some servers leave out, do not count."""
        texts = [dumps(body["tools"])] if "tools" in body else []
        for message in body["messages"]:
            content = message["content"]
            texts += [content] if isinstance(content, str) else [part.get("text", "") for part in content]
            texts += [call["function"]["arguments"] for call in message.get("tool_calls", ())]
        self._characters[step] = sum(len(text) - text.count(" ") for text in texts)

    def answered(self, line: Json) -> None:
        usage = line.get("usage")
        tokens = usage.get("prompt_tokens") if isinstance(usage, dict) else None
        if isinstance(tokens, int) and 0 < tokens * _MOST_CHARACTERS_PER_TOKEN < self._characters[line["id"]]:
            self._too_short[line["id"]] = tokens

    def announce(self) -> None:
        if self._too_short:
            step, tokens = next(iter(self._too_short.items()))
            steps = counted(len(self._too_short), "step")
            warn(
                f"The server counts far fewer prompt_tokens than were sent, in {steps}. For {step} it counts "
                f"{tokens:,}, for {self._characters[step]:,} characters. Its chat template may drop tools, calls and "
                "results, or it may cut long prompts. Serve the model with Collator.chat_template, which the TRL "
                "recipe saves with the checkpoint."
            )
