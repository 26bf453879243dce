import json
import os
import subprocess

import pytest
from arrays import Place


@pytest.fixture(params=["cpu", "emulator"])
def place(request):
    return Place(request.param)


@pytest.fixture(scope="session")
def oracle():
    """Gives the oracle's replies to some requests, under a profile."""

    def replies(requests, profile="reference"):
        lines = "".join(json.dumps({"id": str(index), **it}) + "\n" for index, it in enumerate(requests))
        command = [
            os.environ.get("LOGITMUS_BIN", "logitmus"),
            "serve",
            "--backend",
            "oracle",
            "--profile",
            profile,
        ]
        done = subprocess.run(command, input=lines, capture_output=True, text=True, check=True, timeout=60)
        return [json.loads(line) for line in done.stdout.splitlines()]

    return replies
