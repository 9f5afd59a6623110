"""Spectral-siren cosmology: the Hubble constant from the masses of merging black holes."""

import lazy_loader
import wrapt

__version__ = "0.1.0"

# JAX is slow to import, so it gets double precision now if it is loaded, and otherwise as it loads.
wrapt.register_post_import_hook(lambda jax: jax.config.update("jax_enable_x64", True), "jax")

# The public names are listed in __init__.pyi, and each is imported when first used.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
