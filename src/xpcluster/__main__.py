from xpcluster.cli import main

raise SystemExit(main())
