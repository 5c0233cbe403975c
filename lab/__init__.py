"""Disposable systemd hosts on one machine, for the demo, the scenarios and the benchmark."""
