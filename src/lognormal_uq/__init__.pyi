from .core.threads import threads as threads

__version__: str
from .chaos import HermiteChaos as HermiteChaos
from .chaos import OutputMap as OutputMap
from .chaos import SobolIndices as SobolIndices
from .chaos import analytic_set as analytic_set
from .chaos import hermite as hermite
from .chaos import weighted_set as weighted_set
from .fields import KLModes as KLModes
from .meshes.profiles import Plane as Plane
from .meshes.profiles import Polyline as Polyline
from .meshes.read import read_mesh as read_mesh
