"""`python -m streamts` is the `streamts` command."""

import sys

from streamts.cli import main

if __name__ == "__main__":
    sys.exit(main())
