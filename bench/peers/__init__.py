"""A module a feature. Each has `rows() -> Iterator[Row]`, which times Wasserflow beside its peers."""
