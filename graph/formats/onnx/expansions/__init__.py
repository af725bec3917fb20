"""What each ONNX op means, in core ops or as a kernel. Importing a family registers it."""

from ...registering import import_families

import_families(__name__)
