"""The `stagewise` command: the native program, run inside this interpreter for Python functions."""

import ctypes
import os
import signal
import sys
from pathlib import Path

from . import _imports, _lifetime, _native


def main() -> None:
    # The program sets up its own signals, and expects to find them as a new process has them.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    # What a function prints must not end up among the results.
    sys.stdout = sys.stderr
    _imports.enter_command()
    _lifetime.require_runtime()

    program = ctypes.CDLL(str(Path(_native.__file__).parent / "lib" / "libstagewise_program.so"))
    words = [b"stagewise", *map(os.fsencode, sys.argv[1:])]
    arguments = (ctypes.c_char_p * (len(words) + 1))(*words)
    # ctypes lets go of the interpreter's lock for as long as the call lasts.
    sys.exit(program.stagewise_main(len(words), arguments))


if __name__ == "__main__":
    main()
