"""Run a command, and print its seconds, its peak resident bytes and its output as JSON.

On Linux a child's peak starts from its parent's, so the parent has to be as small as this program.
"""

import json
import resource
import subprocess
import sys
import time

start = time.perf_counter()
output = subprocess.check_output(sys.argv[1:], text=True)
seconds = time.perf_counter() - start
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
print(json.dumps([seconds, peak, output]))
