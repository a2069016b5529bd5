"""Loads a network into ONNX Runtime, set up to share the cores with the rest of the work."""

from pathlib import Path
from typing import Any


def onnx_session(path: Path, threads: int = 1, *, spins: bool = True) -> Any:
    """`threads` counts the one that calls it. The others sleep between its runs.

    Without `spins`, they also sleep whenever they wait for work during a run.
    """
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.inter_op_num_threads = 1
    options.intra_op_num_threads = threads
    options.log_severity_level = 4
    options.enable_mem_pattern = False  # it would keep a plan for every length of input
    options.add_session_config_entry("session.prepack.enable_parallel", "1")  # it loads sooner
    if spins:
        options.add_session_config_entry("session.force_spinning_stop", "1")
    else:
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return onnxruntime.InferenceSession(str(path), options, ["CPUExecutionProvider"])
