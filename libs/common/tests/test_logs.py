import json
import subprocess
import sys

ABANDON_TWO_CALLS = """
import asyncio
from aiokafka.errors import RequestTimedOutError
from aftercommit_common import logs

async def main():
    for error in RequestTimedOutError(), RuntimeError("bug"):
        asyncio.get_running_loop().create_future().set_exception(error)

logs.configure("test", "INFO")
asyncio.run(main())
"""


def test_abandoned_kafka_call_logs_no_error_and_any_other_does():
    done = subprocess.run([sys.executable, "-c", ABANDON_TWO_CALLS], capture_output=True)
    (line,) = map(json.loads, done.stderr.splitlines())
    assert line["level"] == "error"
    assert "RuntimeError: bug" in line["exception"]
