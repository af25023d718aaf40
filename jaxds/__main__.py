"""`python -m jaxds`."""

from jaxds.cli import main

raise SystemExit(main())
