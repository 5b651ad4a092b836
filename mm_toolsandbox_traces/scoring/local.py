"""A model that runs in this process, with `transformers`: its replies, and how likely it finds the recorded ones."""

import inspect
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, timezone
from itertools import groupby
from pathlib import Path
from typing import Any

from ..images.image_file import upright_image
from ..images.paths import ImagePaths
from ..jsontext import Json, loads
from ..problems import UsageError
from ..steps.plan import PlannedRun
from ..templates.sequences import ChatRenderer
from ..training.collator import Collator
from ..training.examples import training_row
from ..training.labels import IGNORED
from .predictions import Likelihood

DEFAULT_REPLY_TOKENS = 2048
"""A model in a loop would otherwise write until its context is full."""

_HOW_TO_INSTALL = "Run `pip install transformers torch torchvision peft accelerate` (the extra `local`), or give --url."
_POSITIONS_AT_ONCE = 256
"""Of these, the logits are held in float32."""


class LocalModel:
    """A repo id, a checkpoint or a LoRA adapter, on a GPU if there is one."""

    def __init__(self, name: str, token: str | bool | None, image_paths: ImagePaths) -> None:
        try:
            import torch  # optional
        except ImportError:
            raise UsageError(f"Without --url, replay runs the model itself. {_HOW_TO_INSTALL}") from None
        self._torch = torch
        self._processor, self._model = _load(name, token, has_gpu=torch.cuda.is_available())
        self._tokenizer = getattr(self._processor, "tokenizer", self._processor)
        self._collator = Collator(self._processor)
        self._renderer = ChatRenderer(self._processor)
        self._image_paths = image_paths
        self._stop_ids = self._find_stop_ids()

    def likelihoods(self, planned: PlannedRun, numbers: Sequence[int]) -> dict[int, Likelihood]:
        """Return the likelihood of each of these steps. Steps that share a training row are read in one pass."""
        found: dict[int, Likelihood] = {}
        for group in planned.contexts.step_groups(numbers):
            context = planned.contexts.of(group[-1])
            row = training_row(planned, context, group) | {"images": self._images(context.images)}
            for sequence in self._renderer.render(context.chat(group)):
                batch = self._collator([row | {"loss": sequence.steps}])
                found |= zip(sequence.steps, self._likelihoods_in(batch), strict=True)
        return found

    def reply(self, planned: PlannedRun, number: int, options: Json, sampling: Mapping[str, Any]) -> Json:
        """Generate one reply, and return the keys of its line. `options` are those of the chat template."""
        chat = planned.contexts.of(number).chat([number])
        images = self._images(chat.images)
        inputs = self._processor(
            text=[self._renderer.prompt(chat, options)],
            **({"images": [images]} if images else {}),
            add_special_tokens=False,
            return_tensors="pt",
        )
        if "seed" in sampling:
            self._torch.manual_seed(sampling["seed"])
        with self._torch.inference_mode():
            output = self._model.generate(**self._on_device(inputs), **self._generation_options(sampling))
        prompt_tokens = inputs["input_ids"].shape[1]
        tokens = output[0, prompt_tokens:].tolist()
        has_stopped = tokens[-1] in self._stop_ids
        return {
            "text": self._tokenizer.decode(tokens[:-1] if has_stopped else tokens),
            "finish_reason": "stop" if has_stopped else "length",
            "usage": {"prompt_tokens": prompt_tokens, "completion_tokens": len(tokens)},
        }

    def _likelihoods_in(self, batch: Any) -> Iterator[Likelihood]:
        """Yield the likelihood of each stretch with loss. Logits are made only for the positions that predict one."""
        labels = batch.pop("labels")[0].to(self._model.device)
        places = (labels != IGNORED).nonzero()[:, 0]
        cross_entropy = self._torch.nn.functional.cross_entropy
        losses: list[float] = []
        with self._torch.inference_mode():
            logits = self._logits_at(self._on_device(batch), places - 1)
            wanted = labels[places].to(logits.device)
            for start in range(0, len(places), _POSITIONS_AT_ONCE):
                part = slice(start, start + _POSITIONS_AT_ONCE)
                losses += cross_entropy(logits[part].float(), wanted[part], reduction="none").tolist()
        # Within a stretch, a place less its count is constant.
        stretches = groupby(enumerate(places.tolist()), lambda pair: pair[1] - pair[0])
        for _, stretch in stretches:
            own = [losses[count] for count, _ in stretch]
            yield Likelihood(sum(own), len(own))

    def _logits_at(self, inputs: Any, places: Any) -> Any:
        if "logits_to_keep" in inspect.signature(self._model.forward).parameters:
            return self._model(**inputs, use_cache=False, logits_to_keep=places).logits[0]
        return self._model(**inputs, use_cache=False).logits[0, places]

    def _generation_options(self, sampling: Mapping[str, Any]) -> Json:
        """Translate a request's keys for `generate`. What is left out is as the model's own settings have it."""
        options = {key: value for key, value in sampling.items() if key not in ("seed", "max_tokens")}
        options["max_new_tokens"] = sampling.get("max_tokens", DEFAULT_REPLY_TOKENS)
        if options.get("temperature") == 0:
            options |= {"do_sample": False, "temperature": None, "top_p": None}
        elif "temperature" in options or "top_p" in options:
            options = {"do_sample": True} | options
        return {"eos_token_id": self._stop_ids, "pad_token_id": self._stop_ids[0]} | options

    def _find_stop_ids(self) -> list[int]:
        stated = self._model.generation_config.eos_token_id
        ids = [*(stated if isinstance(stated, list) else [stated]), self._tokenizer.eos_token_id]
        return [each for each in dict.fromkeys(ids) if each is not None]

    def _images(self, paths: list[str]) -> list[Any]:
        if paths and not self._renderer.image_token:
            raise UsageError("A step has images, and this model takes text only. Name a vision-language model.")
        return [upright_image(Path(file)) for file in self._image_paths.of(paths)]

    def _on_device(self, inputs: Any) -> Json:
        return {
            name: value.to(self._model.device, self._model.dtype if value.is_floating_point() else None)
            for name, value in inputs.items()
        }


def local_name(name: str) -> str:
    """Name a model in a replay's settings. A folder's name has the time of its weights, which training may replace."""
    folder = Path(name).expanduser()
    weights = [*folder.glob("*.safetensors"), *folder.glob("*.bin")]
    if not weights:
        return name
    written = datetime.fromtimestamp(max(file.stat().st_mtime for file in weights), timezone.utc)
    return f"{folder.resolve()} of {written:%Y-%m-%d %H:%M:%S}"


def _load(name: str, token: str | bool | None, *, has_gpu: bool) -> tuple[Any, Any]:
    """Return the processor and the model. An adapter is merged into its base model."""
    try:
        import transformers  # optional

        access = {"token": token, "trust_remote_code": False}
        base = _base_of_adapter(name, token) or name
        has_own_processor = base == name or transformers.utils.has_file(name, "tokenizer_config.json", token=token)
        processor = transformers.AutoProcessor.from_pretrained(name if has_own_processor else base, **access)
        takes_images = hasattr(processor, "tokenizer")
        loader = transformers.AutoModelForImageTextToText if takes_images else transformers.AutoModelForCausalLM
        placing = {"dtype": "auto", "device_map": "auto"} if has_gpu else {"dtype": "float32"}
        model = loader.from_pretrained(base, **placing, **access)
        if base != name:
            import peft  # optional

            model = peft.PeftModel.from_pretrained(model, name, token=token).merge_and_unload()
    except ImportError as error:
        raise UsageError(f"Cannot load {name}: {_first_words(error)} {_HOW_TO_INSTALL}") from None
    except (OSError, ValueError) as error:
        advice = "Give a model's repo id or folder, or --url for a model that a server runs."
        raise UsageError(f"Cannot load {name}: {_first_words(error)} {advice}") from None
    return processor, model.eval()


def _base_of_adapter(name: str, token: str | bool | None) -> str | None:
    from transformers.utils import find_adapter_config_file  # optional

    file = find_adapter_config_file(name, token=token)
    return None if file is None else str(loads(Path(file).read_bytes())["base_model_name_or_path"])


def _first_words(error: Exception) -> str:
    return " ".join(str(error).split())[:400]
