"""Stop at a server that drops most of each prompt, as it does when its chat template cannot express tools."""

from functools import lru_cache

from ..analysis.wording import words
from ..trace.jsontext import Json, dumps
from ..trace.problems import UsageError

_FEWEST_TOKENS_PER_WORD = 0.7
"""A word is one token at least, and the marks between words add about half as many again."""
_SCHEMA_WORDS = {"description", "function", "name", "object", "parameters", "properties", "required", "type"}
"""Some APIs write a tool in a shorter form than JSON, without these."""


class PromptCheck:
    """Compares the length of each prompt that is sent with the `prompt_tokens` that the server reports."""

    def __init__(self) -> None:
        self._words: dict[str, int] = {}
        self._words_in = lru_cache(maxsize=4096)(_count_words)  # a run's prompts repeat its history

    def sent(self, step: str, body: Json) -> None:
        """Note a request. Its images and its earlier reasoning, which some servers leave out, do not count."""
        texts = [dumps(body["tools"])] if "tools" in body else []
        for message in body["messages"]:
            content = message["content"]
            texts += [content] if isinstance(content, str) else [part.get("text", "") for part in content]
            texts += [call["function"]["arguments"] for call in message.get("tool_calls", ())]
        self._words[step] = sum(map(self._words_in, texts))

    def answered(self, line: Json) -> None:
        """Raise `UsageError` if the reply is to a much shorter prompt than was sent."""
        usage = line.get("usage")
        tokens = usage.get("prompt_tokens") if isinstance(usage, dict) else None
        sent = self._words[line["id"]]
        if isinstance(tokens, int) and 0 < tokens < sent * _FEWEST_TOKENS_PER_WORD:
            raise UsageError(
                f"The server counts {tokens:,} prompt_tokens for {line['id']}, whose prompt has {sent:,} words. Its "
                "chat template may drop tools, calls and results, or it may cut long prompts. Give it a longer "
                "context, and the template in Collator.chat_template, which the TRL recipe saves with the checkpoint."
            )


def _count_words(text: str) -> int:
    return sum(word not in _SCHEMA_WORDS for word in words(text))
