from .catalogue import preset_names as preset_names
from .catalogue import preset_text as preset_text
from .figures import describe as describe
from .figures import open_any as open_any
from .figures import open_shot as open_shot
from .integral import open_integral as open_integral
from .settings import Exposure as Exposure
from .settings import Sampling as Sampling
