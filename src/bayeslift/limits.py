"""The stated limits. Input past one is refused."""

MAX_VARIANTS = 200
MAX_EXPERIMENTS = 100_000
MAX_METRICS = 100
MAX_INCLUDED_FILES = 100
MAX_DAYS = 2_000
MAX_SEGMENTS = 200
MAX_SEGMENTATIONS = 5
MAX_COVARIATES = 10
MAX_SIMULATED = 100_000_000  # simulated rows, or runs x days x variants
MAX_UNITS = 1e12
MAX_MAGNITUDE = 1e100  # of one value, so that its square is finite
MAX_STRATIFIED_CELLS = 10_000_000  # days x variants x variants, where the split changes
MAX_HISTOGRAM_CELLS = 20_000_000  # days x variants x bins of one percentile
