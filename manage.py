#!/usr/bin/env python3
"""The same commands as `ctxdash`."""

from ctxdash.cli.main import main

if __name__ == "__main__":
    main()
