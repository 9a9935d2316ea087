import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
os.environ["MPLBACKEND"] = "Agg"


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(params=["auto", "kd_tree", "brute"])
def algorithm(request):
    return request.param


@pytest.fixture
def run_python(tmp_path):
    """Run code in a new interpreter, outside the checkout, and return what it printed."""

    def run(code, **environment):
        script = "import numpy as np, fastknn, pytest\n" + textwrap.dedent(code)
        path = os.pathsep.join(filter(None, [str(Path(__file__).parent), os.environ.get("PYTHONPATH")]))
        done = subprocess.run(
            [sys.executable, "-c", script],
            cwd=tmp_path,
            env=os.environ | {"PYTHONPATH": path} | environment,
            capture_output=True,
            text=True,
            timeout=3000,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout.strip()

    return run
