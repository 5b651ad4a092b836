"""The public names. Each is imported on first use, so that `mmts --help` does not wait for `datasets`."""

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
from .training.to_messages import to_messages as to_messages
from .training.training_set import training_set as training_set
from .validation.validate import Validation as Validation
from .validation.validate import validate as validate

__version__: str
