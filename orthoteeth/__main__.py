"""`python -m orthoteeth` is the `orthoteeth` command."""

from orthoteeth.cli.main import main

raise SystemExit(main())
