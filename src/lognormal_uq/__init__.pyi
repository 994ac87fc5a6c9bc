from .core.threads import threads as threads

__version__: str
