"""The parts of both modules' panels. They are written for PythonQt, where properties are attributes."""
