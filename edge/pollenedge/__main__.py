from pollenedge.cli import main

raise SystemExit(main())
