"""Running a pipeline: iterators, saved places, and shares for a loader's workers."""
