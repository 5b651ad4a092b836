"""Load, validate, publish, compare, train on and score the MM-ToolSandbox Agent Traces."""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.4.0"

if TYPE_CHECKING:
    from .analysis.report.notebook import show as show
    from .analysis.report.report import report as report
    from .analysis.stats import stats as stats
    from .chats.parsing import parse_reply as parse_reply
    from .exporting.export import export as export
    from .exporting.manifest import ConfigManifest as ConfigManifest
    from .exporting.manifest import Cost as Cost
    from .exporting.manifest import Manifest as Manifest
    from .exporting.manifest import Steps as Steps
    from .importing.import_runs import Imported as Imported
    from .importing.import_runs import import_runs as import_runs
    from .importing.writing import Counts as Counts
    from .load import load_dataset as load_dataset
    from .loader.images.attach import attach_images as attach_images
    from .loader.opening import get_config_names as get_config_names
    from .loader.sources.sample import SAMPLE as SAMPLE
    from .loader.sources.sample import SAMPLE_IMAGES as SAMPLE_IMAGES
    from .loader.tables.corpus import read_traces as read_traces
    from .publishing.build import Build as Build
    from .publishing.build import build as build
    from .publishing.push import Push as Push
    from .publishing.push import push as push
    from .scoring.progress import Replay as Replay
    from .scoring.replay import replay as replay
    from .scoring.reward import graded_reward as graded_reward
    from .scoring.reward import reward as reward
    from .scoring.score import score as score
    from .trace.problems import Problem as Problem
    from .trace.problems import TraceError as TraceError
    from .trace.problems import TraceWarning as TraceWarning
    from .trace.problems import UsageError as UsageError
    from .trace.trace import Trace as Trace
    from .trace.turns import Call as Call
    from .trace.turns import Step as Step
    from .trace.turns import UserTurn as UserTurn
    from .trace_builder import TraceBuilder as TraceBuilder
    from .training.collator import Collator as Collator
    from .training.prompts import Prompt as Prompt
    from .training.prompts import read_prompts as read_prompts
    from .training.steps.lineage import record_training as record_training
    from .training.training_set import training_set as training_set
    from .validation.validate import Validation as Validation
    from .validation.validate import validate as validate

# Each name is imported on first use, so that `mmts --help` does not wait for `datasets`.
_HOMES = {
    "Build": "publishing.build",
    "Call": "trace.turns",
    "Collator": "training.collator",
    "ConfigManifest": "exporting.manifest",
    "Cost": "exporting.manifest",
    "Counts": "importing.writing",
    "Imported": "importing.import_runs",
    "Manifest": "exporting.manifest",
    "Problem": "trace.problems",
    "Prompt": "training.prompts",
    "Push": "publishing.push",
    "Replay": "scoring.progress",
    "SAMPLE": "loader.sources.sample",
    "SAMPLE_IMAGES": "loader.sources.sample",
    "Step": "trace.turns",
    "Steps": "exporting.manifest",
    "Trace": "trace.trace",
    "TraceBuilder": "trace_builder",
    "TraceError": "trace.problems",
    "TraceWarning": "trace.problems",
    "UsageError": "trace.problems",
    "UserTurn": "trace.turns",
    "Validation": "validation.validate",
    "attach_images": "loader.images.attach",
    "build": "publishing.build",
    "export": "exporting.export",
    "get_config_names": "loader.opening",
    "graded_reward": "scoring.reward",
    "import_runs": "importing.import_runs",
    "load_dataset": "load",
    "parse_reply": "chats.parsing",
    "push": "publishing.push",
    "read_prompts": "training.prompts",
    "read_traces": "loader.tables.corpus",
    "record_training": "training.steps.lineage",
    "replay": "scoring.replay",
    "report": "analysis.report.report",
    "reward": "scoring.reward",
    "score": "scoring.score",
    "show": "analysis.report.notebook",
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
