from .methods import method_names as method_names
from .methods import register as register
from .methods import solve as solve
from .problem import Problem as Problem
from .problem import Reconstructor as Reconstructor
