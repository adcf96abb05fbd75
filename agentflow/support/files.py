"""Writing a file so that a crash leaves its old self or its new one."""

import os
import shutil
from pathlib import Path


def write_atomically(target: Path, data: bytes, temporary: Path) -> None:
    try:
        with temporary.open("wb") as file:
            if target.exists():
                shutil.copymode(target, temporary)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)
