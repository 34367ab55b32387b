from contextlib import closing

import pytest

from .rig import Rig


@pytest.fixture
def rig(sandbox):
    """Not started, so that a test can change its settings."""
    with closing(Rig(sandbox)) as rig:
        yield rig


@pytest.fixture(scope="module")
def worker(module_sandbox):
    """Running, and also allowed the whole of a versioned bucket and of a missing one."""
    with closing(Rig(module_sandbox)) as rig:
        rig.versioned, rig.missing = module_sandbox.bucket().bucket, module_sandbox.name()
        rig.env["S3_ALLOW"] += [rig.versioned, rig.missing]
        rig.service = rig.start()
        yield rig
