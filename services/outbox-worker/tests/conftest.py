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
    """Running, and also allowed a view, and a versioned, a locked and a missing bucket."""
    with closing(Rig(module_sandbox)) as rig:
        rig.versioned, rig.missing = module_sandbox.bucket().bucket, module_sandbox.name()
        rig.locked = module_sandbox.bucket().bucket
        rig.s3.put_bucket_versioning(
            Bucket=rig.locked, VersioningConfiguration={"Status": "Enabled"}
        )
        rig.s3.put_object_lock_configuration(
            Bucket=rig.locked, ObjectLockConfiguration={"ObjectLockEnabled": "Enabled"}
        )
        rig.env["S3_ALLOW"] += [rig.versioned, rig.locked, rig.missing]
        rig.env["MONGO_ALLOW"] += [f"{rig.mongo.name}.view"]
        rig.service = rig.start()
        yield rig
