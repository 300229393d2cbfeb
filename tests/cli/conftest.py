import subprocess
import sys
from types import SimpleNamespace

import pytest

from knotwork.cli import main


@pytest.fixture
def run(capsys, monkeypatch, tmp_path):
    """Run a command in an empty folder. It must end with `status`, and a failure with one line of error."""
    monkeypatch.chdir(tmp_path)

    def run(line, status=0):
        ended = main(line)
        out, err = capsys.readouterr()
        assert ended == status, err
        assert status == 0 or (err.splitlines()[-1].startswith("error: ") and err.count("error: ") == 1)
        return SimpleNamespace(out=out, err=err)

    return run


@pytest.fixture
def imported_by():
    """The modules that a fresh process holds after some commands."""

    def imported_by(*lines):
        script = (
            "import sys; from knotwork.cli import main; assert not any(map(main, sys.argv[1:])); print(*sys.modules)"
        )
        ran = subprocess.run([sys.executable, "-c", script, *lines], check=True, capture_output=True, text=True)
        return set(ran.stdout.splitlines()[-1].split())

    return imported_by
