"""What each operation of the standard and of tract's registries is in core ops.

Importing any part of this package registers them all.
"""

from ...registering import import_families

import_families(__name__)
