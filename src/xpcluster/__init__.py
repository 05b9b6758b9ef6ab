"""Exact, repeatable, fast clustering of sensor data on NumPy and CuPy."""

import lazy_loader

__version__ = "0.3.0"

# The public names are listed in __init__.pyi. Each loads on first use, as scikit-learn alone takes a second to import.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
