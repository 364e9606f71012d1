"""Programs that some tests need and a laptop may lack."""

import os
import shutil

import pytest


def require(name):
    """The program's path. Without it a test is skipped, or fails in CI, which installs them all."""
    if path := shutil.which(name):
        return path
    reason = f"{name} is not on PATH"
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)
