"""Real servers on loopback, without a container engine, for the demo, tests and benchmarks."""

from devstack.console import StackError
from devstack.sandbox import Sandbox
from devstack.stack import Stack, shared_stack

__all__ = ["Sandbox", "Stack", "StackError", "shared_stack"]
