from .compression import compression_experiments as compression_experiments
from .convolution import convolution_experiments as convolution_experiments
from .report import Report as Report
from .thesis import thesis_experiments as thesis_experiments
