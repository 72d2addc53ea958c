"""The CPU back end: from a loop program to machine code, through LLVM."""
