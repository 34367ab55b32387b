"""An application that uses all four services, and writes down what it did and what it saw."""
