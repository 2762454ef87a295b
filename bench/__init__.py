"""Evidence: gates against outside references, and timings beside peers. Run `python -m bench`."""

__all__: list[str] = []
