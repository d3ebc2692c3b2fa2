import os
import subprocess
import sys

KERNEL = """
from morphora.numerics.compiled import compiled

@compiled
def double(value):
    return 2 * value

print(double(21))
"""


def test_a_kernel_runs_where_no_cache_can_be_written(tmp_path):
    # A file in place of each folder stops root too, which permissions would not.
    (tmp_path / "__pycache__").touch()
    (tmp_path / "script.py").write_text(KERNEL)
    places = dict.fromkeys(
        ("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), str(tmp_path / "script.py")
    )
    command = [sys.executable, tmp_path / "script.py"]
    assert subprocess.check_output(command, env=os.environ | places, text=True) == "42\n"
