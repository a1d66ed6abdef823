"""The ground floor: operators, grids, threads, metrics, errors and safe file writes."""
