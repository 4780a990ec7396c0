import sys

from harmonium._cli import main

sys.exit(main())
