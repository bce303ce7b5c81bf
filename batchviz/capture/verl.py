"""Streams an unedited verl job's batches: `VERL_USE_EXTERNAL_MODULES=batchviz.capture.verl`.

verl imports this in each of its processes, and the driver's then records. `BATCHVIZ_TARGET` names
a folder or the app's link; by default the captures go to your workspace.
"""

import os
import sys
from contextlib import AbstractContextManager

from batchviz.probe.job_folder import JOB_FOLDER_VARIABLE
from batchviz.probe.recorder import Recorder
from batchviz.probe.watch.patching import ImportHooks
from batchviz.probe.watch.verl import VerlWatch


def _install() -> None:
    recorder = Recorder(os.environ.get("BATCHVIZ_TARGET") or None)

    def dropping_on_failure(task: str) -> AbstractContextManager[None]:
        return recorder.suppress_errors()

    hooks = ImportHooks(dropping_on_failure)
    VerlWatch(recorder, dropping_on_failure).attach(hooks)
    sys.meta_path.insert(0, hooks)


if JOB_FOLDER_VARIABLE not in os.environ:  # `batchviz run` has the same hooks in place already.
    _install()
