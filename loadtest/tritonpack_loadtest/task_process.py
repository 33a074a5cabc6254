"""Asks for a model's task from a child process: the client runs an asyncio thread, which gevent's patches break."""

import json
import subprocess
import sys

from tritonpack_client import ClientError
from tritonpack_loadtest.settings import LoadTest
from tritonpack_loadtest.workload import ServerDown, ask_task


def ask_task_apart(test: LoadTest) -> str:
    command = [sys.executable, "-P", "-m", __name__]
    child = subprocess.run(command, input=test.model_dump_json().encode(), stdout=subprocess.PIPE, check=True)
    reply = json.loads(child.stdout.splitlines()[-1])  # Imports may have printed before it.
    if "task" in reply:
        return reply["task"]
    raise (ServerDown if reply["down"] else ClientError)(reply["error"])


if __name__ == "__main__":
    try:
        print(json.dumps({"task": ask_task(LoadTest.model_validate_json(sys.stdin.buffer.read()))}))
    except (ServerDown, ClientError) as error:
        print(json.dumps({"error": str(error), "down": isinstance(error, ServerDown)}))
