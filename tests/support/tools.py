"""Programs that some tests need and a laptop may lack."""

import os
import shutil

import pytest


def require(name):
    """The program's path. Without it a test is skipped, or fails in CI, which installs them all."""
    return shutil.which(name) or unavailable(f"{name} is not on PATH")


def unavailable(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
