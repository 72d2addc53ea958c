"""`python -m autograph` is the `autograph` command."""

import sys

from autograph.cli import main

if __name__ == "__main__":
    sys.exit(main())
