import sys

from ufsecp.cli import main

sys.exit(main())
