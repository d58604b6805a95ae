from importlib.metadata import PackageNotFoundError, version

try:
    __version__ = version("gritformer")
except PackageNotFoundError:  # imported from a source tree
    __version__ = "0+unknown"
