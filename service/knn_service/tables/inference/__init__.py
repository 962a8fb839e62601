"""The typing rules, which turn an untyped table into a typed one."""
