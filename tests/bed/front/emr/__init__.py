"""Amazon EMR, whose state is held here and not in moto."""
