"""Ask a Kubernetes GPU cluster whether everything fits, why not, and what to change."""

import lazy_loader

# The public names are listed in __init__.pyi, and each is imported on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
