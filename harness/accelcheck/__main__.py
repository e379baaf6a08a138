from accelcheck.cli import main

raise SystemExit(main())
