"""Checks a folder on a two-node Ray cluster, killing a worker midway, and prints the output."""

import subprocess
import sys
import time

import psutil
from ray.cluster_utils import Cluster

node = {"num_cpus": 1, "object_store_memory": 10**8}
cluster = Cluster(initialize_head=True, head_node_args={**node, "include_dashboard": False})
try:
    cluster.add_node(**node)
    command = [
        sys.executable,
        "-m",
        "batchviz",
        "check",
        sys.argv[1],
        "--json",
        "--ray",
        cluster.address,
    ]
    checking, killed = subprocess.Popen(command), False
    while checking.poll() is None and not killed:
        for process in psutil.Process().children(recursive=True):
            try:
                if not killed and "ray::<lambda>" in " ".join(process.cmdline()):
                    process.kill()
                    killed = True
            except psutil.Error:
                continue
        time.sleep(0.02)
    print("killed a worker:", killed, file=sys.stderr)
    status = checking.wait()
finally:
    cluster.shutdown()
sys.exit(status)
