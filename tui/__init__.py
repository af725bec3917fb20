"""What people see: the command line, the debugger and the drawings."""
