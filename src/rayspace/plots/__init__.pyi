from .animation import save_parallax as save_parallax
from .demonstration import demo as demo
from .integral import save_integral as save_integral
from .layout import layout_figure as layout_figure
from .overview import overview_figure as overview_figure
from .pictures import save_figure as save_figure
