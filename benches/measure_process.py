"""Prints the seconds and the peak megabytes of a command held to some cores: CORES COMMAND...

A child's peak starts from its parent's size, so the parent must be as small as this.
"""

import os
import resource
import subprocess
import sys
import time

if __name__ == "__main__":
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: int(sys.argv[1])])
    started = time.perf_counter()
    subprocess.run(sys.argv[2:], check=True, capture_output=True)
    elapsed = time.perf_counter() - started
    print(elapsed, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e3)
