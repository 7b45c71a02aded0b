"""`python -m kubestrata`."""

from kubestrata.cli import main

main()
