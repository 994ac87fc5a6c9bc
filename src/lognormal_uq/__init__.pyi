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
from .inversion import LogPosterior as LogPosterior
from .inversion import Posterior as Posterior
from .inversion import invert as invert
from .loading import load as load
from .parallel import UMBridgeFunction as UMBridgeFunction
from .remote import Server as Server
from .remote import UMBridgeModel as UMBridgeModel
from .remote import serve as serve
from .datasets import Dataset as Dataset
from .datasets import write_dataset as write_dataset
from .fields import Boreholes as Boreholes
from .fields import Exponential as Exponential
from .fields import Gaussian as Gaussian
from .fields import Matern as Matern
from .fields import karhunen_loeve as karhunen_loeve
