import sys

from wmrs.cli import main

sys.exit(main())
