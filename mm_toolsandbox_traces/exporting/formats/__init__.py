"""One file for each target, with its rows and its recipe. None knows another."""

from . import atif, hub_traces, llamafactory, mmdu, swift, trl
from .target import Target

TARGETS: dict[str, Target] = {
    "llamafactory": llamafactory.TARGET,
    "trl": trl.TARGET,
    "swift": swift.TARGET,
    "mmdu": mmdu.TARGET,
    "atif": atif.TARGET,
    "hub-traces": hub_traces.TARGET,
}
