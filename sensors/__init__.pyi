from .colour import ColourFilter as ColourFilter
from .sensor import Sensor as Sensor
