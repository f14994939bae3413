"""Where the C sources, the boards and the cache are."""

import os
from pathlib import Path

import platformdirs

_PACKAGE = Path(__file__).resolve().parent
# A wheel carries the two folders inside the package; a checkout has them beside it.
_ROOT = _PACKAGE / "bundled" if (_PACKAGE / "bundled").is_dir() else _PACKAGE.parent

FIRMWARE = _ROOT / "firmware"
BOARDS = _ROOT / "boards"


def cache_folder() -> Path:
    chosen = os.environ.get("MICRORPC_CACHE")
    return Path(chosen).absolute() if chosen else platformdirs.user_cache_path("microrpc", False)
