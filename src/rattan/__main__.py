"""`python -m rattan` is the `rattan` command."""

from rattan.cli.main import main

raise SystemExit(main())
