"""Builds the wheel and runs it. It needs only Python and Rust, and installs all else in .venv*."""

import argparse
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
FUZZ = "rust/fuzz/Cargo.toml"
PINS = "constraints.txt"
SCRIPTS = "Scripts" if os.name == "nt" else "bin"


def run(*command: str | Path) -> None:
    print("+", *command, file=sys.stderr, flush=True)
    if status := subprocess.run(command, cwd=ROOT).returncode:
        sys.exit(status)


def environment(name: str) -> Path:
    """Makes the environment `name` if need be, and returns the folder of its programs."""
    programs = ROOT / name / SCRIPTS
    if not shutil.which("uv", path=programs) or not shutil.which("maturin", path=programs):
        venv.create(ROOT / name, with_pip=True)
        run(programs / "python", "-m", "pip", "install", "--quiet", "-c", PINS, "uv", "maturin")
    return programs


def install(name: str, *, everything: bool) -> Path:
    """Puts a new wheel into the environment `name`, and returns the folder of its programs."""
    programs = environment(name)
    os.environ["PYO3_PYTHON"] = str(programs / "python")
    shutil.rmtree(ROOT / "dist", ignore_errors=True)
    run(programs / "maturin", "build", "--release", "--locked", "--out", "dist")
    [wheel] = (ROOT / "dist").glob("*.whl")
    wanted = (
        [f"{wheel}[torch,registry,service,ray,datatrove]", "--group", "dev"]
        if everything
        else [str(wheel)]
    )
    options = ["--quiet", "-c", PINS, "--compile-bytecode", "--reinstall-package", "wmrs"]
    run(programs / "uv", "pip", "install", "--python", programs / "python", *options, *wanted)
    return programs


def demo(_: list[str]) -> None:
    """Scans the example corpus with the base install, which has no torch."""
    wmrs = install(".venv-base", everything=False) / "wmrs"
    outputs = ["-o", "out/results.jsonl", "--report", "out/report.html", "--overwrite"]
    run(wmrs, "scan", "-k", "examples/key.toml", "examples/corpus.jsonl", *outputs)
    print("The rows are in out/results.jsonl, and the report is out/report.html.")


def test(arguments: list[str]) -> None:
    """Runs the Rust and Python tests. Further arguments go to pytest."""
    programs = install(".venv", everything=True)
    run("cargo", "test", "--locked")
    # One process for each core, up to four, is quicker than torch's threads on these small models.
    os.environ["OMP_NUM_THREADS"] = "1"
    run(programs / "pytest", "-n=logical", "--maxprocesses=4", "--dist=loadfile", *arguments)


def lint(_: list[str]) -> None:
    """Runs rustfmt, clippy, ruff and mypy."""
    programs = install(".venv", everything=True)
    run("cargo", "fmt", "--all", "--check")
    run("cargo", "clippy", "--locked", "--workspace", "--all-targets", "--", "-D", "warnings")
    run("cargo", "fmt", "--check", "--manifest-path", FUZZ)
    # With the same versions and settings, it shares what has just been checked.
    shutil.copy(ROOT / "Cargo.lock", (ROOT / FUZZ).parent)
    shared = ("--target-dir=target", "--config=profile.dev.opt-level=1")
    run("cargo", "clippy", "--manifest-path", FUZZ, *shared, "--", "-D", "warnings")
    run(programs / "ruff", "format", "--check")
    run(programs / "ruff", "check")
    run(programs / "mypy")


def bench(arguments: list[str]) -> None:
    """Runs a script of benches/ by name, as in: bench speed prose.jsonl"""
    name, *rest = arguments or ["speed"]
    paths = [str(Path(it).resolve()) if Path(it).exists() else it for it in rest]
    run(install(".venv", everything=True) / "python", f"benches/{name}.py", *paths)


def pin(arguments: list[str]) -> None:
    """Writes constraints.txt again. With --upgrade, it takes the newest releases."""
    wanted = ("pyproject.toml", "--all-extras", "--group=dev", "--python-version=3.11")
    form = ("--universal", "--no-header", "--no-annotate", "--quiet", "-o", PINS)
    run(environment(".venv") / "uv", "pip", "compile", *wanted, *form, *arguments)


def main() -> None:
    tasks = {task.__name__: task for task in (demo, test, lint, bench, pin)}
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog="\n".join(f"{name:6} {task.__doc__}" for name, task in tasks.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("task", choices=tasks)
    parser.add_argument("arguments", nargs=argparse.REMAINDER)
    given = parser.parse_args()
    tasks[given.task](given.arguments)


if __name__ == "__main__":
    main()
