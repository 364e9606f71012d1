"""A package, so that its Prometheus and servers stop when its tests are done."""
