"""Writing a file so that a crash leaves its old self or its new one."""

import os
import shutil
from pathlib import Path

from agentflow.support.ids import new_id


def write_atomically(target: Path, data: bytes) -> None:
    temporary = target.with_name(f".{new_id()}.tmp")
    try:
        with temporary.open("xb") as file:
            if target.exists():
                shutil.copymode(target, temporary)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)
