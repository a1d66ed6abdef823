"""`python -m rayspace` is the command line."""

from rayspace.cli.main import main

main()
