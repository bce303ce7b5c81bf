"""What the terminal, the app, the report and the notebook all build on."""

from batchviz.api.diagnosis import Diagnosis, diagnose
from batchviz.api.opening import assert_healthy, check, load
from batchviz.api.result import Result
from batchviz.checks import Settings

__all__ = ["Diagnosis", "Result", "Settings", "assert_healthy", "check", "diagnose", "load"]
