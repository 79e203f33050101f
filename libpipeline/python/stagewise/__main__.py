"""The `stagewise` command, which is the native program that lies in this package."""

import os
import signal
import sys
from pathlib import Path

from . import _native


def main() -> None:
    # Python ignores these, and a program would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    program = Path(_native.__file__).parent / "bin" / "stagewise"
    os.execv(program, ["stagewise", *sys.argv[1:]])


if __name__ == "__main__":
    main()
