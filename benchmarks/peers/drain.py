"""Drain3 with its defaults, on the messages of a file that are one to a line. It prints JSON."""

import json
import sys
import time
from pathlib import Path

from drain3 import TemplateMiner
from drain3.template_miner_config import TemplateMinerConfig

miner, messages = TemplateMiner(config=TemplateMinerConfig()), Path(sys.argv[1]).read_text().splitlines()
started = time.process_time()
groups = [miner.add_log_message(message)["cluster_id"] for message in messages]
print(json.dumps({"speed": len(messages) / (time.process_time() - started), "groups": groups}))
