"""Drawing with Matplotlib, on figures of its own or of the caller, without global state."""
