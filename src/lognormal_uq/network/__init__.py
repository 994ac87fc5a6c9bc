"""Networks as in eq. 1.1: the paper's blocks, and a compiler from a chaos to a small network.

The public names are listed in `__init__.pyi`. Only `Network` and `compile_network`
load torch.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
