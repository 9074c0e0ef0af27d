"""A contender in a process of its own, which stays warm between rounds. It needs no package."""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager

_ANSWER = "answer: "


def serve(function):
    """In the child: call `function` with each line of standard input as its keywords."""
    print(_ANSWER + "null", flush=True)
    for line in sys.stdin:
        print("\n" + _ANSWER + json.dumps(function(**json.loads(line))), flush=True)


@contextmanager
def served(command, environment):
    """In the parent: start a script that calls `serve`. The function that calls it also has `stop`."""
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(
            list(map(str, command)),
            env=os.environ | environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
        ) as child,
    ):

        def answer():
            for line in child.stdout:
                if line.startswith(_ANSWER):
                    return json.loads(line.removeprefix(_ANSWER))
            log.seek(0)
            raise RuntimeError(f"{command[-1]} ended:\n{log.read()[-3000:]}")

        def call(**keywords):
            print(json.dumps(keywords, default=str), file=child.stdin, flush=True)
            return answer()

        call.stop = child.terminate
        answer()
        try:
            yield call
        finally:
            child.communicate()
