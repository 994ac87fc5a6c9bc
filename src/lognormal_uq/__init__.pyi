from .core.threads import threads as threads

__version__: str
from .fields import KLModes as KLModes
