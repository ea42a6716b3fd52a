"""Checks an installed base package: run it with the Python of a new environment."""

import json
import shutil
import subprocess
import sysconfig
import tempfile
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
EXAMPLES, FORMATS = ROOT / "examples", ROOT / "tests" / "formats"
DATA = "py.typed _core.pyi zero/background.txt zero/boilerplate.txt zero/calibration.json"
PAGE = "service/page/index.html service/page/page.css service/page/page.js"


def wmrs(*arguments: str | Path, status: int = 0) -> str:
    program = shutil.which("wmrs", path=sysconfig.get_path("scripts"))
    assert program, "the wmrs command is not installed"
    done = subprocess.run([program, *arguments], capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    return done.stderr if status else done.stdout


def main() -> None:
    assert find_spec("torch") is None, "the base install has torch"
    for name in [*DATA.split(), *PAGE.split()]:
        assert files("wmrs").joinpath(name).is_file(), f"the package lacks {name}"

    verdict = wmrs("detect", "-k", FORMATS / "key-1.toml", FORMATS / "marked-1.txt", "--json")
    assert json.loads(verdict)["status"] == "watermarked", verdict
    assert ".[service]" in wmrs("serve", "-k", FORMATS / "key-1.toml", status=1)

    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "results.jsonl")
        wmrs("scan", "-k", EXAMPLES / "key.toml", EXAMPLES / "corpus.jsonl", "-o", output)
        rows = [json.loads(line) for line in output.read_bytes().splitlines()]
    found = {row["id"] for row in rows if row["status"] == "watermarked"}
    marked = {row["id"] for row in rows if row["id"].startswith("marked-")}
    assert marked and found == marked, (found, marked)
    print(f"{wmrs('--version').strip()} found {len(found)} marked texts in {len(rows)}")


if __name__ == "__main__":
    main()
