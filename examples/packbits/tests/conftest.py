from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def lib(mcu):
    """Loaded once a board, and again after a crash."""
    return mcu.load_module(Path(__file__).parent.parent / "src" / "packbits.c")
