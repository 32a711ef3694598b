"""Board descriptions, firmware images, footprints, flashing, emulators and the serial link.

`__init__.pyi` lists the public names. Each is imported lazily, on first use.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
