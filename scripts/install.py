"""Installs streamgen from this clone into the environment that runs this. `make install` calls it.

It compiles llama.cpp while pip fetches the other packages, and shows how far the compile is.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
import tomllib
import zipfile
from importlib import metadata, util
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent.parent
PIP = [sys.executable, "-m", "pip"]
ENGINE = "llama-cpp-python"
PICTURE_LIBRARY = "*mtmd*"
BUILT_FOR = Path(sys.prefix, "llama-built-for")
SECONDS_BETWEEN_LINES = 20  # where there is no terminal to redraw a line on
SHOWN_LOG_LINES = 30


class Device(NamedTuple):
    """What a build for one kind of device takes."""

    cmake_option: str = ""
    compiler: str = ""
    compiler_source: str = ""
    extras: tuple[str, ...] = ()


DEVICES = {
    "none": Device(),
    "cuda": Device("GGML_CUDA=ON", "nvcc", "NVIDIA's CUDA toolkit", ("cuda",)),
    "vulkan": Device("GGML_VULKAN=ON", "glslc", "a recent Vulkan SDK"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("extras", help="such as mic,serve")
    parser.add_argument("--gpu", default="", help="without it, the present build is kept")
    options = parser.parse_args()
    present = BUILT_FOR.read_text() if BUILT_FOR.exists() else "none"
    gpu = options.gpu or present
    device = usable_device(gpu, is_built=gpu == present)

    packages = requirements([*options.extras.split(","), *device.extras])
    engine = next(each for each in packages if each.startswith(ENGINE))
    packages.remove(engine)
    print("Installing the Python packages.", flush=True)
    with tempfile.TemporaryDirectory() as wheels:
        with subprocess.Popen([*PIP, "install", "--quiet", *packages]) as fetching:
            if gpu != present or not is_installed(engine) or not has_picture_library():
                build_wheel(engine, device, wheels)
                if lacks_picture_library(wheels):  # pip's cache held a wheel from before that
                    build_wheel(engine, device, wheels, may_use_cache=False)
        if fetching.returncode:
            sys.exit(fetching.returncode)
        for wheel in Path(wheels).glob("*.whl"):
            pip_install("--force-reinstall", "--no-deps", str(wheel))
    BUILT_FOR.write_text(gpu)
    pip_install("--editable", f"{ROOT}[{options.extras}]")


def usable_device(gpu: str, is_built: bool) -> Device:
    if gpu not in DEVICES:
        sys.exit(f"GPU takes cuda, vulkan or none, not {gpu!r}. A Mac gets Metal without it.")
    device = DEVICES[gpu]
    if device.compiler and not is_built and not shutil.which(device.compiler):
        sys.exit(
            f"GPU={gpu} needs {device.compiler} on your PATH. Install {device.compiler_source}."
        )
    return device


def requirements(extras: list[str]) -> list[str]:
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    optional = [each for extra in extras for each in project["optional-dependencies"][extra]]
    return project["dependencies"] + optional


def is_installed(pinned: str) -> bool:
    name, _, version = pinned.partition("==")
    try:
        return metadata.version(name) == version
    except metadata.PackageNotFoundError:
        return False


def has_picture_library() -> bool:
    package = Path(util.find_spec("llama_cpp").origin).parent
    return any(package.glob(f"lib/{PICTURE_LIBRARY}"))


def lacks_picture_library(folder: str) -> bool:
    (wheel,) = Path(folder).glob("*.whl")
    with zipfile.ZipFile(wheel) as files:
        return not any(Path(name).match(f"lib/{PICTURE_LIBRARY}") for name in files.namelist())


def build_command(
    engine: str, device: Device, folder: str, may_use_cache: bool = True
) -> list[str]:
    command = [*PIP, "wheel", "--verbose", "--no-deps", "--wheel-dir", folder, engine]
    for definition in (f"CMAKE_PROJECT_INCLUDE={ROOT}/scripts/llama.cmake", device.cmake_option):
        if definition:
            command.append(f"--config-settings=cmake.define.{definition}")
    # pip's cache does not know how a wheel was built, so it may hold only the ordinary one.
    if device.cmake_option or os.environ.get("CMAKE_ARGS") or not may_use_cache:
        command.append("--no-cache-dir")
    return command


def build_wheel(engine: str, device: Device, folder: str, may_use_cache: bool = True) -> None:
    print("Compiling llama.cpp, this once. It takes a few minutes, or more for a GPU.", flush=True)
    progress = Progress()
    log = []
    command = build_command(engine, device, folder, may_use_cache)
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace"
    ) as building:
        for line in building.stdout:
            log.append(line)
            progress.read(line)
    progress.finish()
    if building.returncode:
        sys.stderr.writelines(log[-SHOWN_LOG_LINES:])
        sys.exit("llama.cpp did not compile. See the lines above, and docs/install.md.")


class Progress:
    """Shows the count that the build tool puts before each step, as `[12/86]` or `[ 14%]`."""

    def __init__(self) -> None:
        self._started = time.monotonic()
        self._shown_at = None

    def read(self, line: str) -> None:
        step = re.match(r"\s*\[ *(\d+/\d+|\d+%)\]", line)
        if not step:
            return
        now = time.monotonic()
        minutes, seconds = divmod(int(now - self._started), 60)
        text = f"  {step[1].replace('/', ' of ')} compiled, after {minutes}:{seconds:02}"
        if sys.stdout.isatty():
            print(f"\r{text}", end="", flush=True)
            self._shown_at = now
        elif self._shown_at is None or now - self._shown_at > SECONDS_BETWEEN_LINES:
            print(text, flush=True)
            self._shown_at = now

    def finish(self) -> None:
        if self._shown_at is not None and sys.stdout.isatty():
            print()


def pip_install(*arguments: str) -> None:
    if status := subprocess.call([*PIP, "install", "--quiet", *arguments]):
        sys.exit(status)


if __name__ == "__main__":
    main()
