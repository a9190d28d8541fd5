"""The entry point of `python -m autograd_core`."""

import sys

from .cli.command import main

if __name__ == "__main__":
    main(sys.argv[1:])
