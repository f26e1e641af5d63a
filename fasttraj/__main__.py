from fasttraj.cli import main

raise SystemExit(main())
