"""Speed, memory and accuracy targets, each measured beside its peer."""
