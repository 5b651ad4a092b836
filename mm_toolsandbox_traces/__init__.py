"""Load, validate, publish, compare, train on and score the MM-ToolSandbox Agent Traces."""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.4.0"

if TYPE_CHECKING:
    from .analysis.stats import stats as stats
    from .corpus import read_traces as read_traces
    from .exporting.export import export as export
    from .exporting.manifest import ConfigManifest as ConfigManifest
    from .exporting.manifest import Cost as Cost
    from .exporting.manifest import Manifest as Manifest
    from .exporting.manifest import Steps as Steps
    from .importing.import_runs import Imported as Imported
    from .importing.import_runs import import_runs as import_runs
    from .importing.writing import Counts as Counts
    from .load import load_dataset as load_dataset
    from .loader.attach import attach_images as attach_images
    from .problems import Problem as Problem
    from .problems import TraceError as TraceError
    from .problems import TraceWarning as TraceWarning
    from .problems import UsageError as UsageError
    from .publishing.build import Build as Build
    from .publishing.build import build as build
    from .publishing.push import Push as Push
    from .publishing.push import push as push
    from .reading.parsing import parse_reply as parse_reply
    from .records.opening import get_config_names as get_config_names
    from .reporting.notebook import show as show
    from .reporting.report import report as report
    from .scoring.progress import Replay as Replay
    from .scoring.replay import replay as replay
    from .scoring.reward import graded_reward as graded_reward
    from .scoring.reward import reward as reward
    from .scoring.score import score as score
    from .sources.sample import SAMPLE as SAMPLE
    from .sources.sample import SAMPLE_IMAGES as SAMPLE_IMAGES
    from .steps.lineage import record_training as record_training
    from .trace import Trace as Trace
    from .trace_builder import TraceBuilder as TraceBuilder
    from .training.collator import Collator as Collator
    from .training.prompts import Prompt as Prompt
    from .training.prompts import read_prompts as read_prompts
    from .training.training_set import training_set as training_set
    from .turns import Call as Call
    from .turns import Step as Step
    from .turns import UserTurn as UserTurn
    from .validation.validate import Validation as Validation
    from .validation.validate import validate as validate

# Each name is imported on first use, so that `mmts --help` does not wait for `datasets`.
_HOMES = {
    "Build": "publishing.build",
    "Call": "turns",
    "Collator": "training.collator",
    "ConfigManifest": "exporting.manifest",
    "Cost": "exporting.manifest",
    "Counts": "importing.writing",
    "Imported": "importing.import_runs",
    "Manifest": "exporting.manifest",
    "Problem": "problems",
    "Prompt": "training.prompts",
    "Push": "publishing.push",
    "Replay": "scoring.progress",
    "SAMPLE": "sources.sample",
    "SAMPLE_IMAGES": "sources.sample",
    "Step": "turns",
    "Steps": "exporting.manifest",
    "Trace": "trace",
    "TraceBuilder": "trace_builder",
    "TraceError": "problems",
    "TraceWarning": "problems",
    "UsageError": "problems",
    "UserTurn": "turns",
    "Validation": "validation.validate",
    "attach_images": "loader.attach",
    "build": "publishing.build",
    "export": "exporting.export",
    "get_config_names": "records.opening",
    "graded_reward": "scoring.reward",
    "import_runs": "importing.import_runs",
    "load_dataset": "load",
    "parse_reply": "reading.parsing",
    "push": "publishing.push",
    "read_prompts": "training.prompts",
    "read_traces": "corpus",
    "record_training": "steps.lineage",
    "replay": "scoring.replay",
    "report": "reporting.report",
    "reward": "scoring.reward",
    "score": "scoring.score",
    "show": "reporting.notebook",
    "stats": "analysis.stats",
    "training_set": "training.training_set",
    "validate": "validation.validate",
}
__all__ = list(_HOMES)

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f".{_HOMES[name]}", __name__), name)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
