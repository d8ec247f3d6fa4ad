"""Results as plain values, ready for strict JSON."""
