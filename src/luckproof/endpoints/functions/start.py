"""Starts host.py in a Python that need not have luckproof."""

import importlib
import sys
from pathlib import Path
from types import ModuleType

if __name__ == "__main__":
    # Under a package's name, no module of this folder hides one of the user's.
    package = sys.modules["luckproof_host"] = ModuleType("luckproof_host")
    package.__path__ = [str(Path(__file__).resolve().parent)]
    importlib.import_module("luckproof_host.host").serve(sys.argv[1])
