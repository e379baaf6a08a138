# FINN must not clone its dependencies: the RTL flow needs none of them.
automatic_dependency_updates: false
